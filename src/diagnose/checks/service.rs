//! The hops from the configuration to the pods: the Service and its endpoints. Pure.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use kube::core::Selector;

use crate::diagnose::facts::{Backend, Target, is_ready};
use crate::diagnose::finding::{Cause, Hop};

pub fn service(backend: &Backend) -> Hop {
    let Target { namespace, name, port } = &backend.target;
    let service = match &backend.service {
        Ok(Some(service)) => service,
        Ok(None) => {
            return Hop::Broken(Cause::NoService, format!("{namespace}/{name} does not exist"));
        }
        Err(gap) => return Hop::Unseen(gap.clone()),
    };
    if let Some(host) = service.spec.as_ref().and_then(|spec| spec.external_name.as_ref()) {
        return Hop::Broken(Cause::OutOfSight, format!("{namespace}/{name} is an alias of {host}"));
    }
    if backend.service_port().is_none() {
        return Hop::Broken(Cause::NoServicePort, format!("{namespace}/{name} has no port {port}"));
    }
    Hop::Passed(format!(
        "{namespace}/{name} port {port} leads to the pods' port {}",
        target_port(backend)
    ))
}

fn target_port(backend: &Backend) -> String {
    match backend.service_port().and_then(|port| port.target_port.as_ref()) {
        Some(IntOrString::Int(number)) => number.to_string(),
        Some(IntOrString::String(name)) => format!("{name:?}"),
        None => backend.target.port.to_string(),
    }
}

pub fn endpoints(backend: &Backend) -> Hop {
    let slices = match &backend.slices {
        Ok(slices) => slices,
        Err(gap) => return Hop::Unseen(gap.clone()),
    };
    let troubles: Vec<String> =
        backend.live_pods().filter(|pod| !is_ready(pod)).map(trouble).collect();
    let ready = format!("{} ready", backend.replicas.len());
    if !backend.replicas.is_empty() {
        let rolling = is_rolling(backend).then(|| "its Deployment is rolling out".to_owned());
        let lines: Vec<_> = [ready].into_iter().chain(rolling).chain(troubles).collect();
        return if lines.len() == 1 {
            Hop::Passed(lines.concat())
        } else {
            Hop::Strained(lines.join("\n"))
        };
    }
    let Some(selector) = backend.selector() else {
        return if slices.iter().all(|slice| slice.endpoints.is_empty()) {
            Hop::Broken(Cause::NoPods, "the Service has no selector and no endpoints".to_owned())
        } else {
            Hop::Broken(Cause::OutOfSight, "the Service's endpoints are not pods".to_owned())
        };
    };
    // The endpoints controller lists a pod with no port when it cannot resolve the port's name.
    let portless = slices.iter().any(|slice| !slice.endpoints.is_empty())
        && slices.iter().flat_map(|slice| slice.ports.iter().flatten()).all(|port| {
            let wanted = backend.service_port().and_then(|port| port.name.as_deref());
            port.name.as_deref().unwrap_or_default() != wanted.unwrap_or_default()
        });
    if portless {
        Hop::Broken(Cause::WrongPort, format!("no pod declares a port {}", target_port(backend)))
    } else if let Err(gap) = &backend.pods {
        Hop::Broken(Cause::NotReady, format!("{ready}; to tell why, this {gap}"))
    } else if backend.live_pods().next().is_none() {
        let selector = Selector::from_iter(selector.clone());
        Hop::Broken(Cause::NoPods, format!("no running pod has the labels {selector}"))
    } else {
        Hop::Broken(
            Cause::NotReady,
            [ready].into_iter().chain(troubles).collect::<Vec<_>>().join("\n"),
        )
    }
}

/// Whether the replicas of now are not those that will stay.
pub fn is_rolling(backend: &Backend) -> bool {
    backend.deployment.as_ref().is_some_and(|deployment| {
        let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
        let status = deployment.status.clone().unwrap_or_default();
        let counts = [status.replicas, status.updated_replicas, status.ready_replicas];
        status.observed_generation < deployment.metadata.generation
            || counts.iter().any(|count| count.unwrap_or(0) != wanted)
            || usize::try_from(wanted) != Ok(backend.replicas.len())
    })
}

/// Why a pod is not ready, in the kubelet's or the scheduler's words.
fn trouble(pod: &Pod) -> String {
    let status = pod.status.clone().unwrap_or_default();
    let mut containers =
        status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let stopped = containers.find_map(|container| {
        let state = container.state.as_ref()?;
        if let Some(waiting) = &state.waiting {
            let parts = [waiting.reason.as_deref(), waiting.message.as_deref()];
            return Some(parts.into_iter().flatten().collect::<Vec<_>>().join(": "));
        }
        let ended = state.terminated.as_ref().filter(|ended| ended.exit_code != 0)?;
        Some(format!("container {} exited with status {}", container.name, ended.exit_code))
    });
    let mut conditions = status.conditions.iter().flatten();
    let unscheduled = conditions.find(|c| c.type_ == "PodScheduled" && c.status == "False");
    let why = stopped.or_else(|| unscheduled?.message.clone()).unwrap_or_else(|| {
        let running = status.phase.as_deref() == Some("Running");
        if running { "its readiness probe does not pass" } else { "it has not started" }.to_owned()
    });
    format!("{}: {why}", pod.name_any())
}
