//! A pod, or a pod template, read in one pass. What selection needs is decoded; what only a graft
//! needs stays borrowed JSON; the rest is skipped. Any field may be absent or null, as in manifests.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::api::pairs::Pairs;

/// A field that is decoded only when it is needed.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
pub struct Lazy<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl Lazy<'_> {
    pub fn read<T: DeserializeOwned + Default>(self) -> serde_json::Result<T> {
        self.0.map_or_else(|| Ok(T::default()), |raw| serde_json::from_str(raw.get()))
    }

    /// Whether the JSON holds this text, which must need no escaping.
    pub fn mentions(self, text: &str) -> bool {
        self.0.is_some_and(|raw| raw.get().contains(text))
    }
}

pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodView<'a> {
    #[serde(borrow)]
    pub metadata: Option<MetaView<'a>>,
    #[serde(borrow, deserialize_with = "or_default")]
    pub spec: SpecView<'a>,
    /// Of a Binding.
    #[serde(borrow)]
    pub target: Lazy<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MetaView<'a> {
    #[serde(borrow)]
    pub name: Option<Cow<'a, str>>,
    pub labels: Pairs,
    pub annotations: Pairs,
    #[serde(borrow)]
    pub owner_references: Lazy<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct SpecView<'a> {
    #[serde(deserialize_with = "or_default")]
    pub containers: Vec<ContainerView<'a>>,
    pub init_containers: Lazy<'a>,
    pub volumes: Lazy<'a>,
    pub image_pull_secrets: Lazy<'a>,
    pub security_context: Lazy<'a>,
    pub resources: Lazy<'a>,
    pub os: Lazy<'a>,
    pub node_selector: Lazy<'a>,
    pub affinity: Lazy<'a>,
    pub node_name: Lazy<'a>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct ContainerView<'a> {
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    #[serde(deserialize_with = "or_default")]
    pub image: String,
    pub image_pull_policy: Lazy<'a>,
    pub command: Lazy<'a>,
    pub args: Lazy<'a>,
    pub env: Lazy<'a>,
    pub env_from: Lazy<'a>,
    pub volume_mounts: Lazy<'a>,
    pub volume_devices: Lazy<'a>,
    pub resources: Lazy<'a>,
    pub security_context: Lazy<'a>,
}

impl PodView<'_> {
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.metadata.iter().flat_map(|meta| meta.labels.iter())
    }

    pub fn annotations(&self) -> impl Iterator<Item = (&str, &str)> {
        self.metadata.iter().flat_map(|meta| meta.annotations.iter())
    }
}
