//! For audits: whether a running pod has one injector's graft, and if not, why not.

use serde::Serialize;

use super::condition::{self, Setting};
use super::explanation::{Selection, selection};
use super::state::PodState;
use crate::api::reason::Reason;
use crate::inject::Injector;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Cover {
    Injected,
    Failed,
    Blocked,
    Missed,
    Pending,
    RemovalPending,
    OptedOut,
    Excluded,
    NotSelected,
}

pub fn of(injector: &Injector, pod: &PodState, setting: &Setting) -> (Cover, String) {
    let standings = condition::standings(pod, setting);
    if let Some(standing) =
        standings.into_iter().find(|standing| standing.parts().any(|name| *name == injector.name))
    {
        let cover = match standing.reason {
            Reason::Complete | Reason::InProgress => Cover::Injected,
            Reason::Failed => Cover::Failed,
            Reason::Blocked => Cover::Blocked,
            Reason::Missed => Cover::Missed,
            Reason::Pending => Cover::Pending,
            Reason::RemovalPending => Cover::RemovalPending,
        };
        return (
            cover,
            if cover == Cover::Injected {
                standing.wanted.unwrap_or_default()
            } else {
                standing.message
            },
        );
    }
    match selection(injector, &pod.subject, setting) {
        Selection::Missed { why, opted_out: true } => (Cover::OptedOut, why),
        Selection::Missed { why, .. } => (Cover::NotSelected, why),
        Selection::Excluded(why) => (Cover::Excluded, why),
        Selection::Selected(_) if setting.registration.suspended => {
            (Cover::Blocked, "podgraft is suspended".to_owned())
        }
        Selection::Selected(call)
            if condition::missing_node_labels(std::slice::from_ref(&call), pod, setting)
                .is_empty() =>
        {
            (Cover::Injected, "node labels".to_owned())
        }
        Selection::Selected(_) => {
            (Cover::Pending, "its node's labels are still to be copied".to_owned())
        }
    }
}
