//! The cluster as the reading commands see it: the operator's own records, listed with the user's
//! rights. So they answer by the same functions as the operator, and also while it is down.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::Client;

use crate::api::spec::Kind;
use crate::api::status::READY;
use crate::assess::condition::Setting;
use crate::assess::entries::Role;
use crate::assess::restart::{Drivers, Policy};
use crate::assess::state::{InjectorState, NamespaceState};
use crate::assess::survey::Survey;
use crate::cluster::caches::{Catalog, Circumstances, Inventory};
use crate::cluster::resource::NODES;
use crate::cluster::watch::Source;
use crate::inject::namespace::Namespace;
use crate::verdict::Verdict;

/// The operator's, with the chart's defaults.
pub const AUTOMATIC: Policy =
    Policy { drivers: Drivers::Automatic, timeout: SignedDuration::from_mins(10) };

#[derive(Default)]
pub struct Snapshot {
    pub catalog: Catalog,
    pub inventory: Inventory,
    /// The one namespace that it holds, or `""` for all.
    scope: String,
}

impl Snapshot {
    pub async fn load(client: &Client, scope: &str) -> anyhow::Result<Self> {
        let snapshot = Self { scope: scope.to_owned(), ..Self::default() };
        let (unreadable, inventory) = tokio::join!(
            snapshot.catalog.load(client, scope),
            snapshot.inventory.load(client, scope)
        );
        let unreadable = match unreadable {
            Err(error) if error.is_gone() => anyhow::bail!(
                "podgraft is not installed in this cluster: it has no AgentInjector resource"
            ),
            other => other?,
        };
        inventory?;
        // Nodes matter only to injectors that copy their labels.
        let mut unreadable = unreadable;
        if snapshot
            .injectors()
            .iter()
            .filter_map(|state| state.in_force.as_ref())
            .any(|injector| !injector.spec.node_labels.is_empty())
        {
            unreadable
                .extend(Source::new(client, NODES, "").load(&snapshot.catalog.nodes).await.err());
        }
        for error in &unreadable {
            eprintln!("warning: the answer may be incomplete: {error}");
        }
        if snapshot.catalog.configurations(Role::Main).is_synced()
            && snapshot.catalog.registration().is_none()
        {
            eprintln!(
                "warning: podgraft's webhook is not registered, so no pod is injected; run podgraft diagnose"
            );
        }
        Ok(snapshot)
    }

    pub fn injectors(&self) -> Vec<Arc<InjectorState>> {
        Kind::ALL.iter().flat_map(|&kind| self.catalog.injectors(kind).all()).collect()
    }

    pub fn with_setting<R>(&self, namespace: &str, using: impl FnOnce(&Setting) -> R) -> R {
        let unread = || {
            Arc::new(NamespaceState {
                namespace: Namespace::named(namespace),
                terminating: false,
                changed: None,
            })
        };
        let state = self.catalog.namespaces.get("", namespace).unwrap_or_else(unread);
        let injectors = self.catalog.reaching(namespace);
        // The operator's probe shows in `Ready`.
        let fault = injectors
            .iter()
            .find_map(|injector| Verdict::parse(&injector.condition(READY)?.reason));
        let circumstances = Circumstances {
            registration: &self.catalog.registration().unwrap_or_default(),
            fault,
            now: Timestamp::now(),
            nodes: &self.catalog.nodes,
        };
        self.inventory.with_setting(&state, &injectors, &circumstances, using)
    }

    pub fn namespaces(&self) -> Vec<String> {
        if self.scope.is_empty() {
            self.catalog.namespaces.all().iter().map(|state| state.namespace.name.clone()).collect()
        } else {
            vec![self.scope.clone()]
        }
    }

    pub fn surveys(&self, policy: &Policy) -> BTreeMap<String, Survey> {
        let survey = |namespace: String| {
            let survey =
                self.with_setting(&namespace, |setting| self.inventory.survey(setting, policy));
            (namespace, survey)
        };
        self.namespaces().into_iter().map(survey).collect()
    }
}

/// The namespaces that an injector reaches: `""` for a cluster injector, else the client's.
pub async fn scope_of(client: &Client, injector: &str) -> anyhow::Result<String> {
    let namespace = client.default_namespace();
    let catalog = Catalog::default();
    catalog.load(client, namespace).await?;
    let found = catalog.reaching(namespace).into_iter().find(|found| found.name == injector);
    let missing = || {
        anyhow::anyhow!(
            "there is no ClusterAgentInjector {injector}, and no AgentInjector of that name in namespace {namespace}"
        )
    };
    Ok(found.ok_or_else(missing)?.namespace.clone())
}
