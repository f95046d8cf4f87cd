variable "cluster_security_group_id" {
  description = "A security group of the control plane's network interfaces, usually the cluster's vpc_config[0].cluster_security_group_id."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^sg-[0-9a-f]{8,17}$", var.cluster_security_group_id))
    error_message = "Give a security group's ID, such as sg-0123456789abcdef0, not its name."
  }
}

variable "node_security_group_id" {
  description = "The security group of the nodes that run the webhook, or of its pods if they have their own."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^sg-[0-9a-f]{8,17}$", var.node_security_group_id))
    error_message = "Give a security group's ID, such as sg-0123456789abcdef0, not its name."
  }
}

variable "host_network" {
  description = "The chart's hostNetwork value, which decides its default port."
  type        = bool
  default     = false
  nullable    = false
}

variable "ports" {
  description = "The TCP ports that the webhook's pods listen on, not the Service's 443. Unset, the chart's default: 10250, or 10270 with host_network."
  type        = set(number)
  default     = null

  validation {
    condition     = var.ports == null ? true : length(var.ports) > 0 && alltrue([for port in var.ports : port >= 1 && port <= 65535 && floor(port) == port])
    error_message = "Give at least one port, each a whole number from 1 to 65535."
  }
}

variable "tags" {
  description = "Tags for the rules."
  type        = map(string)
  default     = null
}
