//! An injector in force: a usable spec, and what the cluster has learnt about it.

use serde_json::Value;

use crate::api::fingerprint;
use crate::api::selector::Selector;
use crate::api::spec::{ContainerChoice, Kind, Spec};
use crate::api::status::Trial;
use crate::api::validation::{self, Problem};

#[derive(Debug, Clone)]
pub struct Injector {
    pub name: String,
    /// Empty for a cluster injector.
    pub namespace: String,
    pub spec: Spec,
    pub fingerprint: String,
    /// Whether joins read the image's `ENV` through an env file.
    pub keeps_image_env: bool,
    pub trial: Option<Trial>,
}

impl Injector {
    pub fn new(namespace: &str, name: &str, written: &Value) -> Result<Self, Problem> {
        Ok(Self {
            name: name.to_owned(),
            namespace: namespace.to_owned(),
            spec: validation::parse(Kind::of_namespace(namespace), name, written)?,
            fingerprint: fingerprint::of(written),
            keeps_image_env: false,
            trial: None,
        })
    }

    pub fn kind(&self) -> Kind {
        Kind::of_namespace(&self.namespace)
    }

    /// The same graft, for every container of every pod.
    pub fn selecting_all(self) -> Self {
        let spec = Spec {
            selector: Selector::default(),
            annotation_selector: Selector::default(),
            namespace_selector: Selector::default(),
            containers: ContainerChoice::default(),
            ..self.spec
        };
        Self { spec, ..self }
    }

    pub fn is_halted_in(&self, namespace: &str) -> bool {
        self.trial
            .as_ref()
            .is_some_and(|trial| trial.fingerprint == self.fingerprint && trial.halts(namespace))
    }

    /// Puts the injectors that reach one namespace in the order in which they apply, and drops a
    /// namespaced one that has a cluster injector's name.
    pub fn arrange(injectors: &mut Vec<impl AsRef<Self>>) {
        injectors.sort_by(|a, b| {
            let (a, b) = (a.as_ref(), b.as_ref());
            (&a.name, a.kind()).cmp(&(&b.name, b.kind()))
        });
        injectors.dedup_by(|later, first| later.as_ref().name == first.as_ref().name);
        injectors.sort_by_key(|injector| injector.as_ref().kind());
    }
}
