//! Whether network policies let the API server in. Pure.
//!
//! Its source address depends on the cluster, so only a rule for any source is sure to admit it.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::networking::v1::{
    NetworkPolicy, NetworkPolicyIngressRule, NetworkPolicyPort,
};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;

use crate::diagnose::facts::{Backend, containers, has_node_address, selects};
use crate::diagnose::finding::{Check, Status, some_of};

const ID: &str = "network-policy";

/// Whether it is known that no policy restricts what reaches `pod`.
pub fn is_unguarded(backend: &Backend, pod: &Pod) -> bool {
    backend.policies.as_ref().is_ok_and(|policies| guarding(policies, pod).next().is_none())
}

pub fn check(backend: &Backend, blocked: bool) -> Check {
    let policies = match (&backend.policies, &backend.pods) {
        (Ok(policies), Ok(_)) => policies,
        (Err(gap), _) | (_, Err(gap)) => return Check::new(ID, Status::Skip, gap.to_string()),
    };
    let (mut names, mut for_some, mut shut_port) = (BTreeSet::new(), false, 0);
    for endpoint in backend.replicas.iter().map(|replica| &replica.endpoint) {
        let Some(pod) = backend.pod(&endpoint.pod) else { continue };
        let rules: Vec<_> = guarding(policies, pod)
            .flat_map(|policy| policy.spec.iter().flat_map(|spec| spec.ingress.iter().flatten()))
            .filter(|rule| covers_port(rule, pod, endpoint.port))
            .collect();
        if !rules.iter().copied().any(admits_anyone) {
            names.extend(guarding(policies, pod).map(ResourceExt::name_any));
            for_some |= !rules.is_empty();
            shut_port = endpoint.port;
        }
    }
    if names.is_empty() {
        return Check::new(ID, Status::Pass, "none shuts the port");
    }
    let names = some_of(&Vec::from_iter(names));
    let finding = if for_some {
        format!("{names}: port {shut_port} is open only to some sources")
    } else {
        format!("{names}: no rule opens port {shut_port}")
    };
    if blocked {
        Check::new(ID, Status::Fail, finding)
    } else {
        Check::new(
            ID,
            Status::Warn,
            format!("{finding}, which was not seen to stop the API server"),
        )
    }
}

/// The policies that isolate `pod` for incoming traffic.
fn guarding<'a>(
    policies: &'a [NetworkPolicy],
    pod: &'a Pod,
) -> impl Iterator<Item = &'a NetworkPolicy> {
    policies.iter().filter(|policy| {
        policy.spec.as_ref().is_some_and(|spec| {
            !has_node_address(pod)
                && spec
                    .policy_types
                    .as_ref()
                    .is_none_or(|types| types.iter().any(|t| t == "Ingress"))
                && selects(spec.pod_selector.as_ref(), &pod.metadata)
        })
    })
}

fn covers_port(rule: &NetworkPolicyIngressRule, pod: &Pod, port: u16) -> bool {
    let port = i32::from(port);
    let covers = |allowed: &NetworkPolicyPort| match &allowed.port {
        _ if allowed.protocol.as_deref().is_some_and(|protocol| protocol != "TCP") => false,
        None => true,
        Some(IntOrString::Int(first)) => {
            (*first..=allowed.end_port.unwrap_or(*first)).contains(&port)
        }
        Some(IntOrString::String(name)) => {
            containers(pod).flat_map(|container| container.ports.iter().flatten()).any(|declared| {
                declared.name.as_ref() == Some(name) && declared.container_port == port
            })
        }
    };
    rule.ports.as_ref().is_none_or(|ports| ports.is_empty() || ports.iter().any(covers))
}

fn admits_anyone(rule: &NetworkPolicyIngressRule) -> bool {
    let peers = rule.from.as_deref().unwrap_or_default();
    let mut blocks = peers.iter().filter_map(|peer| peer.ip_block.as_ref());
    peers.is_empty()
        || blocks.any(|block| {
            block.cidr.ends_with("/0") && block.except.as_ref().is_none_or(Vec::is_empty)
        })
}
