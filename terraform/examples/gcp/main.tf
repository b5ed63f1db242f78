# The least that lends a GCP project: sandlot runs on your own machine, and you may act as its service account.

variable "email" {
  description = "Your Google account in the organization. You are the first admin, and the first team."
  type        = string
}

variable "organization" {
  description = "The organization's number."
  type        = string
}

variable "billing_account" {
  description = "The billing account that pays for sandboxes, like 01A2B3-C4D5E6-F7A8B9."
  type        = string
}

variable "project" {
  description = "An unused id for sandlot's own project."
  type        = string
}

variable "regions" {
  description = "Where tenants may work."
  type        = list(string)
  default     = ["us-central1"]
}

# It signs in with application default credentials.
provider "google" {}

module "gcp" {
  source                  = "../../modules/gcp"
  organization            = var.organization
  billing_account         = var.billing_account
  project                 = var.project
  regions                 = var.regions
  runners                 = ["user:${var.email}"]
  lift_domain_restriction = true
}

output "service_account" {
  description = "What sandlot runs as."
  value       = module.gcp.service_account
}

output "config" {
  description = "A whole sandlot.toml."
  value       = <<-TOML
    admins = [${jsonencode(var.email)}]

    ${module.gcp.config}pool_size = 1

    [teams.platform]
    members = [${jsonencode(var.email)}]

    [templates.project]
    cloud = "gcp"
    description = "A GCP project to try something in"
    max_budget = 100
    max_duration = "3 days"
  TOML
}
