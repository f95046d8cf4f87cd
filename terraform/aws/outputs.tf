output "ports" {
  description = "The ports that are open."
  value       = local.ports
}

output "rule_ids" {
  description = "The ID of each port's rule."
  value       = { for port, rule in aws_vpc_security_group_ingress_rule.webhook : port => rule.security_group_rule_id }
}
