mock_provider "google" {}

variables {
  network            = "shop"
  control_plane_cidr = "172.16.0.0/28"
  node_tags          = ["gke-shop-node"]
}

run "opens_one_port_from_the_control_plane_to_the_nodes" {
  assert {
    condition     = [for allow in google_compute_firewall.webhook.allow : "${allow.protocol} ${join(",", allow.ports)}"] == ["tcp 10250"]
    error_message = "The rule does not allow exactly TCP 10250."
  }
  assert {
    condition     = google_compute_firewall.webhook.direction == "INGRESS" && google_compute_firewall.webhook.source_ranges == toset(["172.16.0.0/28"])
    error_message = "The source is not the control plane alone."
  }
  assert {
    condition     = google_compute_firewall.webhook.target_tags == toset(["gke-shop-node"])
    error_message = "The target is not the nodes alone."
  }
}

run "follows_host_network" {
  command = plan
  variables {
    host_network = true
  }
  assert {
    condition     = output.ports == toset([10270])
    error_message = "The port is not the chart's default with hostNetwork."
  }
}

run "opens_no_range_between_ports" {
  command = plan
  variables {
    ports = [8443, 9443]
  }
  assert {
    condition     = join(",", one(google_compute_firewall.webhook.allow).ports) == "8443,9443"
    error_message = "The rule does not list exactly those ports."
  }
}

# To GCP, no tags mean every machine and no ports mean every port.
run "refuses_what_would_open_everything" {
  command = plan
  variables {
    control_plane_cidr = "0.0.0.0/0"
    node_tags          = []
    ports              = []
  }
  expect_failures = [var.control_plane_cidr, var.node_tags, var.ports]
}

run "refuses_malformed_values" {
  command = plan
  variables {
    name               = "Webhook_1"
    network            = ""
    control_plane_cidr = "172.16.0.2"
    ports              = [94.43]
  }
  expect_failures = [var.name, var.network, var.control_plane_cidr, var.ports]
}
