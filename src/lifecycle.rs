//! A replica's readiness, and the stages of its shutdown.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use tokio_util::sync::CancellationToken;

/// What a replica needs before it can inject. The pod list is not among them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blocker {
    Injectors,
    Namespaces,
    Certificate,
    /// The leader counts only replicas that have reported what they serve.
    Report,
}

pub struct Lifecycle {
    blockers: Mutex<BTreeSet<Blocker>>,
    /// Set at SIGTERM. Calls are still accepted, and each answer closes its connection.
    pub draining: CancellationToken,
    /// Set after the grace period. Idle connections are closed.
    pub stopping: CancellationToken,
}

impl Default for Lifecycle {
    fn default() -> Self {
        Self {
            blockers: Mutex::new(
                [Blocker::Injectors, Blocker::Namespaces, Blocker::Certificate, Blocker::Report]
                    .into(),
            ),
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
        }
    }
}

impl Lifecycle {
    /// A blocker never comes back: a replica that is cut off still injects better than none.
    pub fn clear(&self, blocker: Blocker) {
        let mut blockers = self.blockers.lock().unwrap_or_else(PoisonError::into_inner);
        if blockers.remove(&blocker) && blockers.is_empty() {
            tracing::info!("ready to inject");
        }
    }

    /// An error says why not.
    pub fn readiness(&self) -> Result<(), String> {
        let blockers = self.blockers.lock().unwrap_or_else(PoisonError::into_inner);
        if self.draining.is_cancelled() {
            Err("shutting down".to_owned())
        } else if blockers.is_empty() {
            Ok(())
        } else {
            Err(format!("waiting for {blockers:?}"))
        }
    }
}
