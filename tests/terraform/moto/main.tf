# The AWS module between two new security groups, whose IDs are not known when it is planned.
# tests/terraform/run points the provider at moto.

provider "aws" {
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true
}

resource "aws_vpc" "this" {
  cidr_block = "10.0.0.0/16"
}

resource "aws_security_group" "this" {
  for_each = toset(["cluster", "nodes"])

  name   = each.key
  vpc_id = aws_vpc.this.id
}

module "webhook" {
  source = "../../../terraform/aws"

  cluster_security_group_id = aws_security_group.this["cluster"].id
  node_security_group_id    = aws_security_group.this["nodes"].id
  ports                     = [8443, 10270]
}

output "cluster_group" {
  value = aws_security_group.this["cluster"].id
}

output "node_group" {
  value = aws_security_group.this["nodes"].id
}

output "vpc" {
  value = aws_vpc.this.id
}
