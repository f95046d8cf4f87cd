# Lets an EKS control plane call an admission webhook: one rule for each port, from the cluster's
# security group to the nodes', and nothing wider.

locals {
  ports = var.ports != null ? var.ports : toset([var.host_network ? 10270 : 10250])
}

resource "aws_vpc_security_group_ingress_rule" "webhook" {
  for_each = { for port in local.ports : tostring(port) => port }

  description                  = "API server to admission webhook"
  security_group_id            = var.node_security_group_id
  referenced_security_group_id = var.cluster_security_group_id
  ip_protocol                  = "tcp"
  from_port                    = each.value
  to_port                      = each.value
  tags                         = var.tags
}
