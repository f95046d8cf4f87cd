mock_provider "aws" {}

variables {
  cluster_security_group_id = "sg-0000000000000000c"
  node_security_group_id    = "sg-0000000000000000d"
}

run "opens_one_port_from_the_cluster_to_the_nodes" {
  assert {
    condition = [
      for rule in aws_vpc_security_group_ingress_rule.webhook :
      "${rule.referenced_security_group_id} to ${rule.security_group_id} ${rule.ip_protocol} ${rule.from_port}-${rule.to_port}"
    ] == ["sg-0000000000000000c to sg-0000000000000000d tcp 10250-10250"]
    error_message = "The rule is not exactly TCP 10250 from the cluster's group to the nodes'."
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
  variables {
    ports = [8443, 9443]
  }
  assert {
    condition     = [for rule in aws_vpc_security_group_ingress_rule.webhook : "${rule.from_port}-${rule.to_port}"] == ["8443-8443", "9443-9443"]
    error_message = "Each port needs a rule of its own."
  }
  assert {
    condition     = join(",", keys(output.rule_ids)) == "8443,9443"
    error_message = "The IDs are not keyed by port."
  }
}

run "refuses_names_and_bad_ports" {
  command = plan
  variables {
    cluster_security_group_id = "eks-cluster-sg"
    node_security_group_id    = "0.0.0.0/0"
    ports                     = [65536]
  }
  expect_failures = [var.cluster_security_group_id, var.node_security_group_id, var.ports]
}

run "refuses_no_ports" {
  command = plan
  variables {
    ports = []
  }
  expect_failures = [var.ports]
}
