# Lets a GKE control plane call an admission webhook: one firewall rule, from the control plane's
# range to the tagged nodes, and nothing wider.

locals {
  ports = var.ports != null ? var.ports : toset([var.host_network ? 10270 : 10250])
}

resource "google_compute_firewall" "webhook" {
  name          = var.name
  description   = "API server to admission webhook"
  project       = var.project
  network       = var.network
  direction     = "INGRESS"
  source_ranges = [var.control_plane_cidr]
  target_tags   = var.node_tags

  allow {
    protocol = "tcp"
    ports    = [for port in local.ports : tostring(port)]
  }
}
