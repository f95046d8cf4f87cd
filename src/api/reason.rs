//! Why a pod has, or has not, converged.

use std::fmt;

/// In order of precedence: with several injectors, the least one is the pod's reason.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    Failed,
    Blocked,
    Missed,
    Pending,
    RemovalPending,
    InProgress,
    Complete,
}

impl Reason {
    pub const ALL: [Self; 7] = [
        Self::Failed,
        Self::Blocked,
        Self::Missed,
        Self::Pending,
        Self::RemovalPending,
        Self::InProgress,
        Self::Complete,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Failed => "InjectionFailed",
            Self::Blocked => "InjectionBlocked",
            Self::Missed => "InjectionMissed",
            Self::Pending => "InjectionPending",
            Self::RemovalPending => "RemovalPending",
            Self::InProgress => "InjectionInProgress",
            Self::Complete => "InjectionComplete",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|reason| reason.as_str() == text)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
