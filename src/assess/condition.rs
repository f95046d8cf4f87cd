//! Where one pod stands with each injector, and the condition that follows.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::state::{Carried, InjectorState, NamespaceState, PodState, Registration, Written};
use super::{advice, failure};
use crate::api::reason::Reason;
use crate::inject::subject::Subject;
use crate::inject::{Block, BlockCause, Injector, select};
use crate::verdict::Verdict;

/// How long replicas may take to serve a generation, and a kubelet to deliver, before it is worth saying.
const GRACE: SignedDuration = SignedDuration::from_secs(10);

/// All that bears on the pods of one namespace.
pub struct Setting<'a> {
    pub namespace: &'a NamespaceState,
    pub registration: &'a Registration,
    /// The probe's verdict, while it fails.
    pub fault: Option<Verdict>,
    pub now: Timestamp,
    /// The injectors in force, in the order in which they apply.
    pub injectors: Vec<InForce<'a>>,
    /// The messages of `FailedMount` events, by the pod's UID.
    pub mount_failures: HashMap<&'a str, Vec<&'a str>>,
}

#[derive(Clone, Copy)]
pub struct InForce<'a> {
    pub state: &'a InjectorState,
    pub injector: &'a Injector,
}

impl AsRef<Injector> for InForce<'_> {
    fn as_ref(&self) -> &Injector {
        self.injector
    }
}

impl<'a> InForce<'a> {
    pub fn among(states: impl IntoIterator<Item = &'a Arc<InjectorState>>) -> Vec<Self> {
        let mut injectors = states
            .into_iter()
            .filter_map(|state| Some(Self { state, injector: state.in_force.as_deref()? }))
            .collect();
        Injector::arrange(&mut injectors);
        injectors
    }
}

impl<'a> Setting<'a> {
    pub fn name(&self) -> &'a str {
        &self.namespace.namespace.name
    }

    pub fn injector(&self, name: &str) -> Option<InForce<'a>> {
        self.injectors.iter().copied().find(|found| found.injector.name == name)
    }

    /// The injectors that call for such a pod.
    pub fn calls(&self, pod: &Subject) -> Vec<InForce<'a>> {
        let namespace = &self.namespace.namespace;
        let mut calls: Vec<_> = self
            .injectors
            .iter()
            .copied()
            .filter(|found| select(found.injector, pod, namespace).is_ok())
            .collect();
        if !calls.is_empty() && self.registration.excludes(pod, namespace).is_some() {
            calls.clear();
        }
        calls
    }
}

/// Where a pod stands with one injector.
#[derive(Debug, Clone, PartialEq)]
pub struct Standing {
    pub injector: String,
    pub reason: Reason,
    pub message: String,
    /// The fingerprint that is called for, if one is.
    pub wanted: Option<String>,
    /// When this may change with no event.
    pub until: Option<Timestamp>,
}

pub fn standings(pod: &PodState, setting: &Setting) -> Vec<Standing> {
    let calls = setting.calls(&pod.subject);
    let mut standings: Vec<_> = calls
        .iter()
        .map(|&call| Judge { pod, setting, name: &call.injector.name }.called_for(call))
        .collect();
    for graft in pod
        .grafts
        .iter()
        .filter(|graft| calls.iter().all(|call| call.injector.name != *graft.injector))
    {
        let judge = Judge { pod, setting, name: &graft.injector };
        let removal = || {
            judge.says(
                Reason::RemovalPending,
                &format!(
                    "no longer calls for the graft that this pod carries. To take it out, {}.",
                    judge.restart()
                ),
            )
        };
        standings.push(judge.failed(graft).unwrap_or_else(removal));
    }
    standings
}

struct Judge<'a> {
    pod: &'a PodState,
    setting: &'a Setting<'a>,
    name: &'a str,
}

impl Judge<'_> {
    fn says(&self, reason: Reason, rest: &str) -> Standing {
        Standing {
            injector: self.name.to_owned(),
            reason,
            message: format!("Injector {} {rest}", self.name),
            wanted: None,
            until: None,
        }
    }

    fn restart(&self) -> String {
        advice::restart(&self.pod.workload(), self.setting.name())
    }

    fn failed(&self, graft: &Carried) -> Option<Standing> {
        let mounts = self.setting.mount_failures.get(&*self.pod.uid).map_or(&[][..], Vec::as_slice);
        let failure = failure::find(
            graft,
            self.setting.injector(self.name).map(|found| found.state),
            mounts,
            self.setting.now,
        )?;
        Some(Standing {
            message: failure.message(self.name),
            until: failure.until,
            ..self.says(Reason::Failed, "")
        })
    }

    fn called_for(&self, call: InForce) -> Standing {
        let graft = self.pod.graft(self.name);
        let standing = graft.and_then(|graft| self.failed(graft)).unwrap_or_else(|| match graft {
            Some(graft) if *graft.fingerprint == call.injector.fingerprint => self.carrying(graft),
            _ => self.lacking(call, graft.is_some()),
        });
        Standing { wanted: Some(call.injector.fingerprint.clone()), ..standing }
    }

    fn carrying(&self, graft: &Carried) -> Standing {
        if let Some(message) = graft.refusal() {
            return self.says(Reason::Blocked, &format!("was left out: {message}."));
        }
        if graft.delivered {
            return self.says(Reason::Complete, "is applied.");
        }
        let describe = format!("kubectl describe pod {} -n {}", self.pod.name, self.setting.name());
        let until = Some(self.pod.created + GRACE).filter(|&until| self.setting.now < until);
        Standing { until, ..self.says(Reason::InProgress, &format!("is applied, but not yet delivered. To see what the pod waits for, run: {describe}")) }
    }

    fn lacking(&self, call: InForce, outdated: bool) -> Standing {
        let block = Block::recorded(&self.pod.subject, self.name);
        let current_block =
            block.as_ref().filter(|block| block.fingerprint == call.injector.fingerprint);
        let halted = call.injector.is_halted_in(self.setting.name());
        let lift = || {
            format!(
                "is halted, since pods failed with it. To see why, run: kubectl describe {}",
                call.state.kubectl_name()
            )
        };
        match current_block {
            Some(block) if block.cause != BlockCause::Halted => {
                self.says(Reason::Blocked, &format!("was left out: {}.", block.message))
            }
            Some(_) if halted => self.says(Reason::Blocked, &lift()),
            _ if halted => self.says(Reason::Pending, &lift()),
            _ if !outdated && block.is_none() && self.was_missed(call) => {
                let cause =
                    self.setting.fault.map(|verdict| format!(" ({verdict})")).unwrap_or_default();
                let advice = format!("Run podgraft diagnose; once it passes, {}", self.restart());
                self.says(Reason::Missed, &format!("matched this pod when it was created, but the API server did not reach the webhook{cause}. {advice}"))
            }
            _ if outdated => self.says(
                Reason::Pending,
                &format!(
                    "has changed since this pod was created. To apply the change, {}",
                    self.restart()
                ),
            ),
            _ => self.says(
                Reason::Pending,
                &format!(
                    "calls for this pod, which was created without it. To apply it, {}",
                    self.restart()
                ),
            ),
        }
    }

    /// Only where nothing else explains it. Once said, either answer stands.
    fn was_missed(&self, call: InForce) -> bool {
        let Self { pod, setting, .. } = self;
        let accepted =
            call.state.status.accepted.as_ref().map_or(Timestamp::MAX, |accepted| accepted.since);
        let webhook_saw_it = pod.subject.carries_any()
            || pod.subject.annotations.get(crate::api::keys::BLOCKED).is_some();
        if webhook_saw_it || pod.created.duration_since(accepted) < GRACE {
            return false;
        }
        match pod.condition.and_then(|written| written.reason) {
            Some(Reason::Missed) => true,
            Some(_) => false,
            None => {
                let changed_since =
                    setting.namespace.changed.max(Some(setting.registration.changed))
                        >= Some(pod.created);
                !(changed_since
                    || pod.relabelled
                    || pod.reannotated && !call.injector.spec.annotation_selector.is_empty())
            }
        }
    }
}

/// The condition `podgraft.dev/injection-converged`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PodCondition {
    pub reason: Reason,
    pub message: String,
}

impl PodCondition {
    /// `None` for a pod that no injector concerns, and for one that is just starting.
    pub fn of(standings: &[Standing]) -> Option<Self> {
        let worst =
            standings.iter().min_by_key(|standing| (standing.reason, standing.until.is_some()))?;
        let message = match (worst.reason, standings) {
            (Reason::InProgress, _) if worst.until.is_some() => return None,
            (Reason::Complete, [_, _, ..]) => {
                let names: Vec<_> =
                    standings.iter().map(|standing| standing.injector.as_str()).collect();
                format!("Injectors {} are applied.", names.join(", "))
            }
            _ => worst.message.clone(),
        };
        Some(Self { reason: worst.reason, message })
    }

    pub fn written(&self) -> Written {
        Written::new(Some(self.reason), &self.message)
    }
}

/// Whether the pod's condition must be written, or removed.
pub fn differs(pod: &PodState, wanted: Option<&PodCondition>, fault: Option<Verdict>) -> bool {
    let is_missed = |reason| reason == Some(Reason::Missed);
    // The verdict from the time of the miss is worth keeping after the fault has passed.
    let keeps_verdict = fault.is_none()
        && is_missed(wanted.map(|c| c.reason))
        && is_missed(pod.condition.and_then(|c| c.reason));
    !keeps_verdict && pod.condition != wanted.map(PodCondition::written)
}
