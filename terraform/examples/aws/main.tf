# The least that lends an AWS account: sandlot runs on your own machine, as whoever applies this.
# Apply it with credentials of the management account.

variable "email" {
  description = "Your address. You are the first admin, and the first team."
  type        = string
}

variable "account_email" {
  description = "Each new account's root address, like aws+{id}@example.com."
  type        = string
}

variable "regions" {
  description = "Where tenants may work."
  type        = list(string)
  default     = ["us-east-1", "us-west-2"]
}

provider "aws" {
  region = "us-east-1"
}

data "aws_caller_identity" "you" {}

data "aws_iam_session_context" "you" {
  arn = data.aws_caller_identity.you.arn
}

module "organization" {
  source        = "../../modules/aws-organization"
  runners       = [data.aws_iam_session_context.you.issuer_arn]
  account_email = var.account_email
  regions       = var.regions
}

output "config" {
  description = "A whole sandlot.toml."
  value       = <<-TOML
    admins = [${jsonencode(var.email)}]

    ${module.organization.config}pool_size = 1
    max_accounts = 3

    [teams.platform]
    members = [${jsonencode(var.email)}]

    [templates.quick]
    cloud = "aws"
    description = "An AWS account to try something in"
    max_budget = 100
    max_duration = "3 days"
  TOML
}
