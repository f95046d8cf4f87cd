output "ports" {
  description = "The ports that are open."
  value       = local.ports
}

output "rule_id" {
  description = "The firewall rule's ID."
  value       = google_compute_firewall.webhook.id
}
