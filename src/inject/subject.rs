//! All that selection looks at. It is small enough to keep for every pod in a cluster.

use super::marker::Marker;
use super::node_labels::listed;
use super::view::PodView;
use crate::api::keys;
use crate::api::pairs::Pairs;
use crate::api::selector::LONGEST_VALUE;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Subject {
    /// Without those that a graft added.
    pub labels: Pairs,
    /// Without those that a graft added. Others' long values are cut, beyond what a selector can name.
    pub annotations: Pairs,
    /// Name and image.
    pub containers: Pairs,
    /// The copies of its node's labels, which the two maps above lack.
    pub node_labels: Pairs,
    pub node_annotations: Pairs,
    /// For each marker, the injector and `fingerprint container`.
    marks: Pairs,
}

impl Subject {
    pub fn new(pod: &PodView, markers: &[(usize, Marker)]) -> Self {
        let records = || markers.iter().map(|(_, marker)| &marker.record);
        let list = |list| pod.metadata.as_ref().and_then(|metadata| metadata.annotations.get(list));
        let (label_list, annotation_list) = (list(keys::NODE_LABELS), list(keys::NODE_ANNOTATIONS));
        let is_copy = |list, key: &str| listed(list).any(|copy| copy == key);
        let labels = pod.labels().filter(|(key, _)| {
            *key != keys::INJECTED
                && !is_copy(label_list, key)
                && !records().any(|r| r.labels.iter().any(|ours| ours == key))
        });
        let annotations = pod.annotations().filter(|(key, _)| {
            *key != keys::INJECTORS
                && !is_copy(annotation_list, key)
                && !records().any(|r| r.annotations.iter().any(|ours| ours == key))
        });
        let annotations = annotations.map(|(key, value)| match key {
            _ if key.starts_with(keys::GROUP) => (key, value),
            _ => (key, &value[..value.ceil_char_boundary(LONGEST_VALUE + 1)]),
        });
        let containers = &pod.spec.containers;
        let marks = markers
            .iter()
            .map(|(i, m)| (&m.injector, format!("{} {}", m.fingerprint, containers[*i].name)));
        Self {
            labels: labels.collect(),
            annotations: annotations.collect(),
            containers: containers.iter().map(|c| (&c.name, &c.image)).collect(),
            node_labels: label_list
                .iter()
                .flat_map(|_| pod.labels())
                .filter(|(key, _)| is_copy(label_list, key))
                .collect(),
            node_annotations: annotation_list
                .iter()
                .flat_map(|_| pod.annotations())
                .filter(|(key, _)| is_copy(annotation_list, key))
                .collect(),
            marks: marks.collect(),
        }
    }

    /// Each marker, as injector, fingerprint and container.
    pub fn marks(&self) -> impl Iterator<Item = (&str, &str, &str)> {
        self.marks.iter().filter_map(|(injector, mark)| {
            let (fingerprint, container) = mark.rsplit_once(' ')?;
            Some((injector, fingerprint, container))
        })
    }

    /// The fingerprint of the injector's graft, if the pod carries one.
    pub fn carried(&self, injector: &str) -> Option<&str> {
        self.marks().find_map(|(name, fingerprint, _)| (name == injector).then_some(fingerprint))
    }

    pub fn carries_any(&self) -> bool {
        !self.marks.is_empty()
    }
}
