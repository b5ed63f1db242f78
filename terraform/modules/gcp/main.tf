# A folder for sandboxes, and beside it a project with the service account that sandlot runs as.

locals {
  # `sandlot doctor` checks against the same file.
  needs  = jsondecode(file("${path.module}/../../../policies/gcp/permissions.json"))
  roles  = { for grant in local.needs.grants : grant.on => grant.role... }
  member = "serviceAccount:${google_service_account.sandlot.email}"
}

resource "google_folder" "sandboxes" {
  display_name = var.name
  parent       = var.parent_folder == null ? "organizations/${var.organization}" : "folders/${var.parent_folder}"
}

resource "google_project" "sandlot" {
  project_id      = var.project
  name            = var.name
  org_id          = var.parent_folder == null ? var.organization : null
  folder_id       = var.parent_folder
  billing_account = var.billing_account

  # The default network opens SSH and RDP to the internet.
  auto_create_network = false
}

resource "google_project_service" "needed" {
  for_each = toset(local.needs.apis)
  project  = google_project.sandlot.project_id
  service  = each.key
}

resource "google_service_account" "sandlot" {
  project      = google_project.sandlot.project_id
  account_id   = "sandlot"
  display_name = "Lends and deletes the projects in the folder ${var.name}"
  depends_on   = [google_project_service.needed]
}

resource "google_organization_iam_member" "sandlot" {
  for_each = toset(local.roles.organization)
  org_id   = var.organization
  role     = each.key
  member   = local.member
}

resource "google_folder_iam_member" "sandlot" {
  for_each = toset(local.roles.folder)
  folder   = google_folder.sandboxes.name
  role     = each.key
  member   = local.member
}

resource "google_billing_account_iam_member" "sandlot" {
  for_each           = toset(local.roles.billing_account)
  billing_account_id = var.billing_account
  role               = each.key
  member             = local.member
}

# Among these is Pub/Sub's, with which sandlot makes the topic that budgets report to.
resource "google_project_iam_member" "sandlot" {
  for_each = toset(local.roles.project)
  project  = google_project.sandlot.project_id
  role     = each.key
  member   = local.member
}

resource "google_service_account_iam_member" "runners" {
  for_each           = var.runners
  service_account_id = google_service_account.sandlot.name
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = each.key
}

resource "google_project_organization_policy" "admit_budget_alerts" {
  count      = var.lift_domain_restriction ? 1 : 0
  project    = google_project.sandlot.project_id
  constraint = "iam.allowedPolicyMemberDomains"

  list_policy {
    allow {
      all = true
    }
  }
}
