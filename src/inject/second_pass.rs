//! Keeps what others have done to a graft that is still current: defaults, token mounts, a
//! rewritten registry, containers and variables added after ours. Nothing that stays is moved.

use std::collections::BTreeMap;

use serde_json::Value;

use super::draft::{Draft, mount_path, name};
use super::env::EnvVar;
use super::graft::Pod;
use super::injector::Injector;
use super::marker::{Marker, Record};
use super::names::CAPTURE_PREFIX;
use super::resources;
use crate::api::keys::{MOUNT_ROOT, NAME_PREFIX};
use crate::api::spec::items;

/// `draft` has the grafts freshly applied; `before` is the pod as it came, with its markers and
/// the names of the parts that no marker listed.
pub fn keep_changes(
    pod: &Pod,
    before: &Draft,
    (markers, leftovers): (&[(usize, Marker)], &[String]),
    applied: &[&Injector],
    draft: &mut Draft,
) -> serde_json::Result<()> {
    let is_current = |marker: &Marker| {
        applied
            .iter()
            .any(|now| now.name == marker.injector && now.fingerprint == marker.fingerprint)
    };
    let outdated = |field: fn(&Record) -> &Vec<String>| -> Vec<&str> {
        let markers = markers.iter().filter(|(_, marker)| !is_current(marker));
        markers
            .flat_map(|(_, marker)| field(&marker.record))
            .chain(leftovers)
            .map(String::as_str)
            .collect()
    };

    let fresh = draft.init_containers.clone();
    merge(
        &before.init_containers,
        &mut draft.init_containers,
        name,
        &outdated(|r| &r.init_containers),
    );
    // Kept resources were taken from the application's, which may have changed since.
    let (ours, others): (Vec<_>, Vec<_>) =
        draft.init_containers.iter().cloned().partition(|kept| name(kept).starts_with(NAME_PREFIX));
    let misfit =
        resources::objection(&pod.view.spec.resources.read()?, &pod.resources, &others, &ours)
            .is_some();
    for kept in draft.init_containers.iter_mut().filter(|kept| name(kept).starts_with(NAME_PREFIX))
    {
        let Some(fresh) = fresh.iter().find(|fresh| name(fresh) == name(kept)) else { continue };
        if misfit {
            refresh(kept, fresh, &["resources"]);
        }
        // A container that reads the application's environment must go on mirroring it.
        if name(kept).starts_with(CAPTURE_PREFIX) {
            refresh(kept, fresh, &["image", "env", "envFrom"]);
        }
    }
    merge(&before.volumes, &mut draft.volumes, name, &outdated(|r| &r.volumes));
    merge(&before.pull_secrets, &mut draft.pull_secrets, name, &[]);
    keep_values(
        &before.labels,
        &mut draft.labels,
        markers.iter().filter(|(_, m)| is_current(m)).flat_map(|(_, m)| &m.record.labels),
    );
    let annotations =
        markers.iter().filter(|(_, m)| is_current(m)).flat_map(|(_, m)| &m.record.annotations);
    keep_values(&before.annotations, &mut draft.annotations, annotations);
    for (before, container) in before.containers.iter().zip(&mut draft.containers) {
        merge(&before.mounts, &mut container.mounts, mount_path, &outdated(|r| &r.mounts));
        if outline(&before.env) == outline(&container.env)
            && before.env_from.len() == container.env_from.len()
        {
            container.env.clone_from(&before.env);
            container.env_from.clone_from(&before.env_from);
        }
    }

    // Another's container may have come to mount a volume that a removed graft brought.
    let init_mounts =
        draft.init_containers.iter().flat_map(|container| items(&container["volumeMounts"]));
    for mount in draft.containers.iter().flat_map(|container| &container.mounts).chain(init_mounts)
    {
        if draft.volumes.iter().all(|volume| name(volume) != name(mount)) {
            draft
                .volumes
                .extend(before.volumes.iter().find(|volume| name(volume) == name(mount)).cloned());
        }
    }
    Ok(())
}

/// Makes `wanted` hold the items of `before` that it has keys for, as and where they were. Its
/// other items go before whatever they precede in it, since a later container may need them.
fn merge(before: &[Value], wanted: &mut Vec<Value>, key: fn(&Value) -> &str, outdated: &[&str]) {
    let stays = |item: &&Value| {
        !outdated.contains(&key(item)) && wanted.iter().any(|other| key(other) == key(item))
    };
    let mut merged: Vec<Value> = before.iter().filter(stays).cloned().collect();
    let mut next = merged.len();
    for item in std::mem::take(wanted).into_iter().rev() {
        match merged.iter().position(|kept| key(kept) == key(&item)) {
            Some(at) => next = next.min(at),
            None => merged.insert(next, item),
        }
    }
    *wanted = merged;
}

fn keep_values<'a>(
    before: &BTreeMap<String, String>,
    now: &mut BTreeMap<String, String>,
    keys: impl Iterator<Item = &'a String>,
) {
    for key in keys {
        if let (Some(before), Some(now)) = (before.get(key), now.get_mut(key)) {
            now.clone_from(before);
        }
    }
}

fn refresh(kept: &mut Value, fresh: &Value, fields: &[&str]) {
    let Value::Object(kept) = kept else { return };
    for &field in fields {
        match fresh.get(field) {
            Some(value) => kept.insert(field.to_owned(), value.clone()),
            None => kept.shift_remove(field),
        };
    }
}

/// What must be equal for an `env` to count as intact: for each variable, where its entries come
/// from, and which of podgraft's paths, variables and fingerprints they hold.
fn outline(env: &[EnvVar]) -> Vec<(&str, Option<&String>, usize, Option<String>)> {
    let mut outline: Vec<_> = env
        .iter()
        .map(|entry| {
            let source =
                entry.value_from.as_ref().and_then(|source| source.as_object()?.keys().next());
            let ours = entry.value.matches(MOUNT_ROOT).count()
                + entry.value.matches("$(PODGRAFT_").count();
            (
                entry.name.as_str(),
                source,
                ours,
                Marker::from_env(entry).map(|marker| marker.fingerprint),
            )
        })
        .collect();
    outline.sort_by_key(|&(name, ..)| name);
    outline
}
