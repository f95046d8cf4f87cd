//! One look at one namespace: the conditions to write, each injector's share of its pods, and the
//! workloads to restart. A change re-surveys only the namespaces that it touches.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::condition::{self, PodCondition, Setting, Standing};
use super::failure::STEADY;
use super::restart::{self, Active, Candidate, Policy, Step};
use super::state::{Life, PodState, WorkloadKind, WorkloadState};
use crate::api::reason::Reason;
use crate::api::status::{Counts, Straggler};
use crate::inject::owner::Owner;

/// So many failed pods in a namespace halt a fingerprint there.
const FAILURES_TO_HALT: usize = 3;

#[derive(Debug, Default)]
pub struct Survey {
    /// By the injector's name, also for injectors that are gone.
    pub tallies: BTreeMap<String, Tally>,
    /// Pods by the reason of their condition.
    pub totals: Counts,
    /// `None` removes the condition.
    pub writes: Vec<(Arc<PodState>, Option<PodCondition>)>,
    pub candidates: Vec<Candidate>,
    pub active: Vec<Active>,
    /// When the answers may change with no event.
    pub wake: Option<Timestamp>,
}

/// One injector's share of a namespace.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tally {
    pub counts: Counts,
    pub stragglers: Vec<Straggler>,
    /// Whether the fingerprint in force has worked in a pod here.
    pub worked: bool,
    /// The failure for which that fingerprint should be halted here.
    pub halting: Option<String>,
    failures: usize,
}

pub type Judged<'a> = (&'a PodState, Vec<Standing>);

impl Survey {
    pub fn of(
        setting: &Setting,
        pods: &[Arc<PodState>],
        workload: impl Fn(WorkloadKind, &str) -> Option<Arc<WorkloadState>>,
        policy: &Policy,
    ) -> Self {
        let mut survey = Self::default();
        if setting.namespace.terminating {
            return survey;
        }
        let mut by_workload: BTreeMap<Owner, Vec<Judged>> = BTreeMap::new();
        for pod in pods.iter().filter(|pod| pod.life != Life::Terminating) {
            if pod.life == Life::Failed {
                // It gets no condition, but a Job whose pods all die of the graft must halt it.
                for standing in condition::standings(pod, setting)
                    .iter()
                    .filter(|standing| standing.reason == Reason::Failed)
                {
                    survey.note_failure(pod, standing, None, setting, policy);
                }
                continue;
            }
            survey.note_success(pod, setting);
            if pod.life == Life::Active {
                let standings = condition::standings(pod, setting);
                survey.note_condition(pod, &standings, setting);
                if !standings.is_empty() || pod.owner.is_some() {
                    by_workload.entry(pod.workload()).or_default().push((pod, standings));
                }
            }
        }
        for (owner, pods) in by_workload {
            let state =
                WorkloadKind::parse(&owner.kind).and_then(|kind| workload(kind, &owner.name));
            survey.note_workload(&owner, state.as_ref(), &pods, setting, policy);
        }
        survey.writes.sort_by_key(|(_, condition)| {
            condition.as_ref().map_or(Reason::Complete, |condition| condition.reason)
        });
        survey
    }

    fn wake_at(&mut self, time: Option<Timestamp>) {
        self.wake = self.wake.into_iter().chain(time).min();
    }

    fn tally(&mut self, injector: &str) -> &mut Tally {
        self.tallies.entry(injector.to_owned()).or_default()
    }

    fn note_success(&mut self, pod: &PodState, setting: &Setting) {
        for graft in &pod.grafts {
            let on_trial = setting.injector(&graft.injector).is_some_and(|found| {
                found.injector.fingerprint == *graft.fingerprint
                    && !found.state.has_worked(&graft.fingerprint)
            });
            // A pod whose agent was left out says nothing about the agent.
            let ran_it = graft.refusal().is_none();
            let steady_at = graft.steady_since.map(|since| since + STEADY);
            if on_trial
                && ran_it
                && (pod.life == Life::Succeeded
                    || steady_at.is_some_and(|time| time <= setting.now))
            {
                self.tally(&graft.injector).worked = true;
            } else if on_trial && ran_it {
                self.wake_at(steady_at);
            }
        }
    }

    fn note_condition(&mut self, pod: &Arc<PodState>, standings: &[Standing], setting: &Setting) {
        for standing in standings {
            self.tally(&standing.injector).counts.add(standing.reason, 1);
            self.wake_at(standing.until);
        }
        if let Some(reason) = standings.iter().map(|standing| standing.reason).min() {
            self.totals.add(reason, 1);
        }
        let wanted = PodCondition::of(standings);
        if condition::differs(pod, wanted.as_ref(), setting.fault) {
            self.writes.push((Arc::clone(pod), wanted));
        }
    }

    fn note_workload(
        &mut self,
        owner: &Owner,
        state: Option<&Arc<WorkloadState>>,
        pods: &[Judged],
        setting: &Setting,
        policy: &Policy,
    ) {
        let mut worst: BTreeMap<&str, &Standing> = BTreeMap::new();
        for (pod, standing) in pods
            .iter()
            .flat_map(|(pod, standings)| standings.iter().map(move |standing| (pod, standing)))
        {
            if standing.reason != Reason::Complete
                && worst.get(&*standing.injector).is_none_or(|known| standing.reason < known.reason)
            {
                worst.insert(&standing.injector, standing);
            }
            if standing.reason == Reason::Failed {
                self.note_failure(pod, standing, state.map(AsRef::as_ref), setting, policy);
            }
        }
        let review = restart::review(owner, state, pods, setting, policy);
        self.wake_at(review.wake);
        self.active.extend(review.active);
        for (injector, standing) in worst {
            let about_restart = matches!(
                standing.reason,
                Reason::Pending | Reason::Missed | Reason::RemovalPending
            ) || review.outdated.contains(injector);
            let message = match &review.step {
                Step::Hold(why) if about_restart => format!("{why} {}", standing.message),
                _ => standing.message.clone(),
            };
            self.tally(injector).stragglers.push(Straggler {
                namespace: setting.name().to_owned(),
                kind: owner.kind.to_string(),
                name: owner.name.to_string(),
                reason: standing.reason.to_string(),
                message,
            });
        }
        if let Step::Restart(candidate) = review.step {
            self.candidates.push(*candidate);
        }
    }

    fn note_failure(
        &mut self,
        pod: &PodState,
        standing: &Standing,
        workload: Option<&WorkloadState>,
        setting: &Setting,
        policy: &Policy,
    ) {
        let (Some(found), Some(graft)) =
            (setting.injector(&standing.injector), pod.graft(&standing.injector))
        else {
            return;
        };
        let Some(trial) =
            found.injector.trial.as_ref().filter(|trial| trial.fingerprint == *graft.fingerprint)
        else {
            return;
        };
        if trial.since.is_none_or(|since| pod.created >= since) {
            let restarted =
                workload.is_some_and(|workload| restart::brought(workload, pod, graft, policy));
            let tally = self.tally(&standing.injector);
            tally.failures += 1;
            if restarted || tally.failures >= FAILURES_TO_HALT {
                tally.halting.get_or_insert_with(|| {
                    format!("Pod {}/{}: {}", setting.name(), pod.name, standing.message)
                });
            }
        }
    }
}
