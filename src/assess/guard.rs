//! A last look before a restart: new pods that clash with a `Required` injector would be refused,
//! and a StatefulSet or DaemonSet deletes its old pod first. It needs the whole template, which no cache holds.

use std::sync::Arc;

use serde_json::Value;

use super::condition::Setting;
use crate::inject::namespace::Namespace;
use crate::inject::{Call, Injector, Site, graft};

#[derive(Debug, Clone)]
pub struct Guard {
    namespace: Namespace,
    injectors: Vec<Arc<Injector>>,
}

impl Guard {
    /// `None` where nothing could refuse a pod that makes these calls.
    pub fn of(calls: &[Call], setting: &Setting) -> Option<Self> {
        calls.iter().any(|call| call.base.spec.is_required()).then(|| Self {
            namespace: setting.namespace.namespace.clone(),
            injectors: setting
                .injectors
                .iter()
                .filter_map(|found| found.state.in_force.clone())
                .collect(),
        })
    }

    /// Why pods of this template would be refused.
    pub fn refusal(&self, template: &Value) -> Option<String> {
        let json = template.to_string();
        let site =
            Site { namespace: &self.namespace, helper_image: "", workload: None, suspended: false };
        let outcome = graft(&serde_json::from_str(&json).ok()?, site, &self.injectors).ok()?;
        outcome.lacks_required.then(|| outcome.warnings().collect::<Vec<_>>().join("; "))
    }
}
