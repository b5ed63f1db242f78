output "service_account" {
  description = "The address of the service account for sandlot to run as."
  value       = google_service_account.sandlot.email
}

output "folder" {
  description = "The number of the folder that holds every sandbox."
  value       = google_folder.sandboxes.folder_id
}

output "config" {
  description = "The [gcp] table of sandlot.toml. More of its keys may follow it."
  value       = <<-TOML
    [gcp]
    organization = "${var.organization}"
    folder = "${google_folder.sandboxes.folder_id}"
    billing_account = ${jsonencode(var.billing_account)}
    project = "${google_project.sandlot.project_id}"
    service_account = "${google_service_account.sandlot.email}"
    regions = ${jsonencode(var.regions)}
  TOML
}
