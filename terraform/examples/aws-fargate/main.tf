# sandlot for a company: the role in the management account, and the service in a member account.
# Apply it with credentials of the management account. Teams, templates and sign-in are in sandlot.toml.

variable "member_role_arn" {
  description = "The ARN of an admin role in the member account that runs the service. That account is no sandbox."
  type        = string
}

variable "region" {
  description = "Where the service runs."
  type        = string
}

variable "image" {
  description = "An image built from sandlot's Dockerfile."
  type        = string
}

variable "account_email" {
  description = "Each new account's root address, like aws+{id}@example.com."
  type        = string
}

variable "oidc_secret_arn" {
  description = "A secret in that account and region, which holds the OpenID Connect client's secret."
  type        = string
}

variable "network" {
  description = "As the aws-service module's variables of the same names."
  type = object({
    domain           = string
    zone_id          = string
    vpc_id           = string
    private_subnets  = list(string)
    public_subnets   = optional(list(string), [])
    allowed_networks = set(string)
  })
}

provider "aws" {
  region = "us-east-1"
}

provider "aws" {
  alias  = "service"
  region = var.region

  assume_role {
    role_arn = var.member_role_arn
  }
}

module "organization" {
  source        = "../../modules/aws-organization"
  runners       = [module.service.task_role_arn]
  account_email = var.account_email
  regions       = distinct([var.region, "us-east-1"])
}

module "service" {
  source    = "../../modules/aws-service"
  providers = { aws = aws.service }

  image    = var.image
  role_arn = module.organization.role_arn
  config   = "${file("${path.module}/sandlot.toml")}\n${module.organization.config}"
  secrets  = { SANDLOT_OIDC_CLIENT_SECRET = var.oidc_secret_arn }

  domain           = var.network.domain
  zone_id          = var.network.zone_id
  vpc_id           = var.network.vpc_id
  private_subnets  = var.network.private_subnets
  public_subnets   = var.network.public_subnets
  allowed_networks = var.network.allowed_networks
}

output "url" {
  description = "Where people reach sandlot."
  value       = module.service.url
}

output "config" {
  description = "The whole sandlot.toml that the service runs with."
  value       = module.service.config
}
