//! The JSON patch from a pod to its draft. It names only the keys and list items that differ, so
//! every other field survives, known to this build or not.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::draft::Draft;
use super::view::PodView;

#[derive(Debug, Serialize)]
pub struct Operation {
    op: &'static str,
    path: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    value: Value,
}

#[derive(Default)]
struct Patch(Vec<Operation>);

pub fn between(pod: &PodView, before: &Draft, after: Draft) -> serde_json::Result<Vec<Operation>> {
    let mut patch = Patch::default();
    if pod.metadata.is_none() {
        patch.push("add", "/metadata".to_owned(), json!({}));
    }
    patch.map("/metadata/labels", &before.labels, after.labels);
    patch.map("/metadata/annotations", &before.annotations, after.annotations);
    patch.list("/spec/initContainers", &before.init_containers, &after.init_containers)?;
    patch.list("/spec/volumes", &before.volumes, &after.volumes)?;
    patch.list("/spec/imagePullSecrets", &before.pull_secrets, &after.pull_secrets)?;
    for (index, (before, after)) in before.containers.iter().zip(after.containers).enumerate() {
        patch.list(&format!("/spec/containers/{index}/env"), &before.env, &after.env)?;
        patch.list(
            &format!("/spec/containers/{index}/envFrom"),
            &before.env_from,
            &after.env_from,
        )?;
        patch.list(
            &format!("/spec/containers/{index}/volumeMounts"),
            &before.mounts,
            &after.mounts,
        )?;
    }
    Ok(patch.0)
}

/// Applies a patch to the pod that it was made for.
pub fn apply(patch: &[Operation], pod: &mut Value) -> serde_json::Result<()> {
    let patch: json_patch::Patch = serde_json::from_value(serde_json::to_value(patch)?)?;
    json_patch::patch(pod, &patch).map_err(serde::de::Error::custom)
}

impl Patch {
    fn push(&mut self, op: &'static str, path: String, value: Value) {
        self.0.push(Operation { op, path, value });
    }

    fn map(
        &mut self,
        path: &str,
        before: &BTreeMap<String, String>,
        after: BTreeMap<String, String>,
    ) {
        let at = |key: &str| format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
        match (before.is_empty(), after.is_empty()) {
            (true, true) => {}
            // An empty map may be absent or null, and `add` replaces either.
            (true, false) => self.push("add", path.to_owned(), json!(after)),
            (false, true) => self.push("remove", path.to_owned(), Value::Null),
            (false, false) => {
                for key in before.keys().filter(|key| !after.contains_key(*key)) {
                    self.push("remove", at(key), Value::Null);
                }
                for (key, value) in
                    after.into_iter().filter(|(key, value)| before.get(key) != Some(value))
                {
                    self.push("add", at(&key), Value::String(value));
                }
            }
        }
    }

    fn list<T: PartialEq + Serialize>(
        &mut self,
        path: &str,
        before: &[T],
        after: &[T],
    ) -> serde_json::Result<()> {
        match (before.is_empty(), after.is_empty()) {
            (true, true) => {}
            (true, false) => self.push("add", path.to_owned(), serde_json::to_value(after)?),
            (false, true) => self.push("remove", path.to_owned(), Value::Null),
            (false, false) => {
                // The list is `after[..index]` followed by `rest`.
                let mut rest = before;
                for (index, item) in after.iter().enumerate() {
                    let op = match rest.split_first() {
                        Some((first, tail)) if first == item => {
                            rest = tail;
                            continue;
                        }
                        Some((first, tail)) if !after[index..].contains(first) => {
                            rest = tail;
                            "replace"
                        }
                        _ => "add",
                    };
                    self.push(op, format!("{path}/{index}"), serde_json::to_value(item)?);
                }
                for _ in rest {
                    self.push("remove", format!("{path}/{}", after.len()), Value::Null);
                }
            }
        }
        Ok(())
    }
}
