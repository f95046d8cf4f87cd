//! A working copy of the parts of a pod that a graft can change.

use std::collections::BTreeMap;

use serde_json::Value;

use super::env::{self, EnvVar};
use super::marker::{self, Marker};
use super::view::PodView;
use crate::api::keys;
use crate::api::spec::{Runtime, text};

/// The cluster autoscaler does not evict a pod with an emptyDir that this list lacks.
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

#[derive(Debug, Clone)]
pub struct Draft {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub init_containers: Vec<Value>,
    pub volumes: Vec<Value>,
    pub pull_secrets: Vec<Value>,
    pub containers: Vec<ContainerDraft>,
}

#[derive(Debug, Clone)]
pub struct ContainerDraft {
    pub env: Vec<EnvVar>,
    pub env_from: Vec<Value>,
    pub mounts: Vec<Value>,
    /// How many of the first `env_from` sources are grafts'.
    pub grafted_sources: usize,
    /// The runtime and entry of each agent that it has been given.
    pub agents: Vec<(Runtime, String)>,
}

pub fn name(item: &Value) -> &str {
    text(item, "name")
}

pub fn mount_path(mount: &Value) -> &str {
    text(mount, "mountPath").trim_end_matches('/')
}

/// What tells one `envFrom` source from another.
pub fn source_key(source: &Value) -> String {
    format!(
        "{}/{}/{}",
        name(&source["configMapRef"]),
        name(&source["secretRef"]),
        text(source, "prefix")
    )
}

impl Draft {
    pub fn read(pod: &PodView) -> serde_json::Result<Self> {
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        let containers = pod.spec.containers.iter().map(|container| {
            Ok(ContainerDraft {
                env: container.env.read()?,
                env_from: container.env_from.read()?,
                mounts: container.volume_mounts.read()?,
                grafted_sources: 0,
                agents: Vec::new(),
            })
        });
        Ok(Self {
            labels: pod.labels().map(owned).collect(),
            annotations: pod.annotations().map(owned).collect(),
            init_containers: pod.spec.init_containers.read()?,
            volumes: pod.spec.volumes.read()?,
            pull_secrets: pod.spec.image_pull_secrets.read()?,
            containers: containers.collect::<serde_json::Result<_>>()?,
        })
    }

    /// Takes every graft out, which leaves the pod as its author and other webhooks made it.
    pub fn strip(&mut self, markers: &[(usize, Marker)]) {
        let lacks = |names: &[String], name: &str| names.iter().all(|listed| listed != name);
        for (index, Marker { record, .. }) in markers.iter().rev() {
            let container = &mut self.containers[*index];
            container.env.retain(|entry| !marker::is_marker(entry));
            env::undo(&mut container.env, &record.env);
            container.mounts.retain(|mount| lacks(&record.mounts, mount_path(mount)));
            for key in &record.env_from {
                if let Some(at) =
                    container.env_from.iter().position(|source| source_key(source) == *key)
                {
                    container.env_from.remove(at);
                }
            }
            self.init_containers.retain(|item| lacks(&record.init_containers, name(item)));
            self.volumes.retain(|item| lacks(&record.volumes, name(item)));
            self.pull_secrets.retain(|item| lacks(&record.pull_secrets, name(item)));
            self.labels.retain(|key, _| lacks(&record.labels, key));
            self.annotations.retain(|key, _| lacks(&record.annotations, key));
            self.edit_safe_to_evict(|listed| {
                listed.retain(|volume| lacks(&record.volumes, volume))
            });
        }
        self.labels.remove(keys::INJECTED);
        self.annotations.remove(keys::INJECTORS);
        self.annotations.remove(keys::BLOCKED);
    }

    pub fn edit_safe_to_evict(&mut self, edit: impl FnOnce(&mut Vec<String>)) {
        let written = self.annotations.get(SAFE_TO_EVICT).map_or("", String::as_str);
        let before: Vec<_> =
            written.split(',').filter(|volume| !volume.is_empty()).map(str::to_owned).collect();
        let mut listed = before.clone();
        edit(&mut listed);
        if listed == before {
        } else if listed.is_empty() {
            self.annotations.remove(SAFE_TO_EVICT);
        } else {
            self.annotations.insert(SAFE_TO_EVICT.to_owned(), listed.join(","));
        }
    }
}
