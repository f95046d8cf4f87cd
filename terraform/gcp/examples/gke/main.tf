# Opens port 9443 on an existing private GKE cluster, for podgraft installed with webhook.port=9443.

variable "cluster_name" {
  description = "The GKE cluster."
  type        = string
}

variable "location" {
  description = "Its region or zone."
  type        = string
}

variable "node_tag" {
  description = "A network tag of its nodes, such as the gke-NAME-HASH-node that GKE gives them."
  type        = string
}

data "google_container_cluster" "this" {
  name     = var.cluster_name
  location = var.location
}

module "webhook" {
  source = "../.."

  name               = "${var.cluster_name}-webhook"
  network            = data.google_container_cluster.this.network
  control_plane_cidr = data.google_container_cluster.this.private_cluster_config[0].master_ipv4_cidr_block
  node_tags          = [var.node_tag]
  ports              = [9443]
}

output "rule_id" {
  description = "The firewall rule's ID."
  value       = module.webhook.rule_id
}
