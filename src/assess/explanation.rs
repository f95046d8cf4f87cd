//! Why a pod has, or lacks, each injector's graft, in words.

use std::sync::Arc;

use super::condition::{Setting, Standing};
use super::state::InjectorState;
use crate::api::status::ACCEPTED;
use crate::inject::select;
use crate::inject::subject::Subject;

#[derive(Debug, PartialEq, Eq)]
pub struct Explanation {
    pub injector: String,
    pub verdict: String,
    pub notes: Vec<String>,
}

/// One entry for each injector that reaches the namespace, and for each graft whose injector is gone.
/// `standings` is empty for a template, of which only the selection can be told.
pub fn explain(
    pod: &Subject,
    standings: &[Standing],
    states: &[Arc<InjectorState>],
    setting: &Setting,
) -> Vec<Explanation> {
    let namespace = &setting.namespace.namespace;
    let of_standing = |name: &str| {
        standings
            .iter()
            .find(|s| s.injector == name)
            .map(|s| format!("{}: {}", s.reason, s.message))
    };
    let mut explanations = Vec::new();
    for state in states {
        let refusal = state.status.condition(ACCEPTED).filter(|accepted| !accepted.holds());
        let mut notes: Vec<_> = refusal
            .map(|refusal| format!("Its latest spec is not accepted: {}", refusal.message))
            .into_iter()
            .collect();
        let verdict =
            match setting.injector(&state.name).filter(|found| found.state.uid == state.uid) {
                None if notes.is_empty() => {
                    "not in force: podgraft has not accepted it yet; is podgraft running?"
                        .to_owned()
                }
                None => "not in force".to_owned(),
                Some(found) => match (
                    select(found.injector, pod, namespace),
                    setting.registration.excludes(pod, namespace),
                ) {
                    (Err(miss), _) => {
                        notes.extend(of_standing(&state.name));
                        format!("not selected: {miss}")
                    }
                    (Ok(_), Some(exclusion)) => format!("excluded: {exclusion}"),
                    (Ok(chosen), None) => {
                        let names: Vec<_> = pod
                            .containers
                            .iter()
                            .enumerate()
                            .filter(|(i, _)| chosen.contains(i))
                            .map(|(_, (name, _))| name)
                            .collect();
                        notes.push(format!("Containers: {}", names.join(", ")));
                        notes.extend(
                            state
                                .status
                                .image_env
                                .iter()
                                .filter(|env| !env.preserved)
                                .map(|env| env.message.clone()),
                        );
                        of_standing(&state.name)
                            .unwrap_or_else(|| "selected: new pods get it".to_owned())
                    }
                },
            };
        explanations.push(Explanation {
            injector: format!("{}/{}", state.kind().name(), state.name),
            verdict,
            notes,
        });
    }
    for standing in
        standings.iter().filter(|standing| setting.injector(&standing.injector).is_none())
    {
        let verdict = format!("{}: {}", standing.reason, standing.message);
        explanations.push(Explanation {
            injector: standing.injector.clone(),
            verdict,
            notes: vec!["No injector of that name is in force.".to_owned()],
        });
    }
    explanations
}
