# Opens port 9443 on an existing EKS cluster, for podgraft installed with webhook.port=9443.

variable "cluster_name" {
  description = "The EKS cluster."
  type        = string
}

variable "node_security_group_id" {
  description = "The security group of its nodes."
  type        = string
}

data "aws_eks_cluster" "this" {
  name = var.cluster_name
}

module "webhook" {
  source = "../.."

  cluster_security_group_id = data.aws_eks_cluster.this.vpc_config[0].cluster_security_group_id
  node_security_group_id    = var.node_security_group_id
  ports                     = [9443]
}

output "rule_ids" {
  description = "The ID of each port's rule."
  value       = module.webhook.rule_ids
}
