//! A working copy of the parts of a pod that a graft can change.

use std::collections::BTreeMap;

use serde_json::Value;

use super::env::{self, Editor, EnvVar, Step};
use super::injector::Injector;
use super::marker::{self, Marker};
use super::view::PodView;
use super::{names, runtime};
use crate::api::keys;
use crate::api::spec::{Runtime, items, text};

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
    /// Entries that others put after a graft and that read its variables, with those variables. They
    /// are set aside while grafts come and go, and stay last.
    dependants: (Vec<EnvVar>, Vec<String>),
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

impl ContainerDraft {
    fn set_aside_dependants<'a>(&mut self, variables: impl Iterator<Item = &'a str>) {
        let Some(marker) = self.env.iter().rposition(marker::is_marker) else { return };
        let later = &self.env[marker + 1..];
        let read: Vec<_> = variables
            .filter(|variable| later.iter().any(|entry| env::refers(&entry.value, variable)))
            .map(str::to_owned)
            .collect();
        if !read.is_empty() {
            self.dependants = (self.env.split_off(marker + 1), read);
        }
    }

    /// Whatever was done to its text since, an agent must not be loaded twice, or once it is gone.
    fn deactivate(&mut self, variable: &str, injector: &str) {
        for entry in self
            .env
            .iter_mut()
            .filter(|entry| entry.name == variable && entry.value.contains(keys::MOUNT_ROOT))
        {
            entry.value = runtime::without_agent(&entry.value, &names::agent_mount(injector));
        }
    }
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
                dependants: Default::default(),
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
        for (index, container) in self.containers.iter_mut().enumerate() {
            let steps = markers
                .iter()
                .filter(|(marked, _)| *marked == index)
                .flat_map(|(_, marker)| &marker.record.env);
            container.set_aside_dependants(steps.map(Step::variable));
        }
        for (index, Marker { injector, record, .. }) in markers.iter().rev() {
            let (container, marker) = (&mut self.containers[*index], marker::variable(injector));
            env::undo(&mut container.env, &record.env, &marker);
            container.env.retain(|entry| entry.name != marker);
            record.env.iter().for_each(|step| container.deactivate(step.variable(), injector));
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
                listed.retain(|volume| lacks(&record.volumes, volume));
            });
        }
        self.labels.remove(keys::INJECTED);
        self.annotations.remove(keys::INJECTORS);
        self.annotations.remove(keys::BLOCKED);
    }

    /// Takes out what is left of an injector's graft under reserved names, where no marker lists it.
    /// Returns the names of those containers and volumes.
    pub fn strip_unmarked(&mut self, injector: &Injector, pod: &PodView) -> Vec<String> {
        let agent = names::agent(&injector.name);
        let mut removed = Vec::new();
        let is_ours = |container: &Value| {
            items(&container["command"])
                .first()
                .is_some_and(|program| program == "cp" || program == names::HELPER_BINARY)
        };
        let has_leftovers = self.volumes.iter().any(|volume| {
            name(volume) == agent && (volume["emptyDir"].is_object() || volume["image"].is_object())
        });
        if has_leftovers {
            removed.extend(
                pod.spec
                    .containers
                    .iter()
                    .map(|container| names::capture(&injector.name, &container.name))
                    .chain([agent.clone()]),
            );
            self.init_containers.retain(|container| {
                !(is_ours(container) && removed.iter().any(|gone| gone == name(container)))
            });
            self.volumes.retain(|volume| name(volume) != agent);
        }
        let variable = injector
            .spec
            .agent
            .as_ref()
            .and_then(|agent| agent.variable.as_deref().or(agent.runtime.variable()));
        for container in &mut self.containers {
            container.env.retain(|entry| {
                entry.env_file().is_none_or(|file| removed.iter().all(|gone| gone != file))
            });
            if let Some(variable) = variable {
                container.deactivate(variable, &injector.name);
            }
        }
        removed
    }

    /// Puts back the entries that were set aside. What they read stays set, graft or no graft.
    pub fn restore_dependants(&mut self) {
        for container in &mut self.containers {
            let (entries, variables) = std::mem::take(&mut container.dependants);
            let mut editor = Editor::new(&mut container.env, None, std::iter::empty());
            for variable in variables {
                editor.default(EnvVar::literal(variable, ""), &container.env_from);
            }
            container.env.extend(entries);
        }
    }

    pub fn edit_safe_to_evict(&mut self, edit: impl FnOnce(&mut Vec<String>)) {
        let written = self.annotations.get(SAFE_TO_EVICT).map_or("", String::as_str);
        let before: Vec<_> =
            written.split(',').filter(|volume| !volume.is_empty()).map(str::to_owned).collect();
        let mut listed = before.clone();
        edit(&mut listed);
        if listed == before {
            return;
        }
        if listed.is_empty() {
            self.annotations.remove(SAFE_TO_EVICT);
        } else {
            self.annotations.insert(SAFE_TO_EVICT.to_owned(), listed.join(","));
        }
    }
}
