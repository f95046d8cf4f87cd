//! The custom resource definitions. `chart/crds/` holds them as generated.

use serde_json::{Value, json};

use super::keys::GROUP;
use super::schema::structural;
use super::spec::{Kind, Spec};
use super::status::Status;

/// The annotation that orders the CRDs of different releases.
pub const REVISION_KEY: &str = "podgraft.dev/crd-revision";
/// Goes up with every change to the schemas, so that an upgrade can raise the CRDs and never lower them.
pub const REVISION: u32 = 1;

pub fn spec_schema(kind: Kind) -> Value {
    let mut schema = structural::<Spec>();
    let fields = &mut schema["properties"];
    for list in ["sidecars", "volumes"] {
        let item = &mut fields[list]["items"];
        item["properties"]["name"]["maxLength"] = json!(63);
        item["x-kubernetes-validations"] = json!([{
            "rule": "!self.name.startsWith('podgraft-')",
            "message": "names that start with podgraft- are reserved",
        }]);
        fields[list]["x-kubernetes-list-type"] = json!("map");
        fields[list]["x-kubernetes-list-map-keys"] = json!(["name"]);
    }
    let sidecar = &mut fields["sidecars"]["items"];
    sidecar["required"] = json!(["name", "image"]);
    sidecar["properties"]["restartPolicy"]["enum"] = json!(["Always"]);
    if let (Kind::Namespaced, Value::Object(fields)) = (kind, fields) {
        fields.shift_remove("namespaceSelector");
    }
    schema
}

pub fn definition(kind: Kind) -> Value {
    let (scope, short_name, description) = match kind {
        Kind::Cluster => {
            ("Cluster", "cinj", "Puts an agent or sidecars into matching pods of any namespace.")
        }
        Kind::Namespaced => {
            ("Namespaced", "inj", "Puts an agent or sidecars into matching pods of its namespace.")
        }
    };
    let condition =
        |type_: &str, field: &str| format!(".status.conditions[?(@.type==\"{type_}\")].{field}");
    let mut status = structural::<Status>();
    // So that tools which compare it with the generation wait for the first status.
    status["default"] = json!({"observedGeneration": 0});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{}.{GROUP}", kind.plural()),
            "annotations": {REVISION_KEY: REVISION.to_string()},
        },
        "spec": {
            "group": GROUP,
            "scope": scope,
            "names": {
                "kind": kind.name(),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
                "shortNames": [short_name],
                "categories": ["podgraft"],
            },
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    {"name": "Runtime", "type": "string", "jsonPath": ".spec.agent.runtime"},
                    {"name": "Accepted", "type": "string", "jsonPath": condition("Accepted", "status")},
                    {"name": "Ready", "type": "string", "jsonPath": condition("Ready", "status")},
                    {"name": "Reason", "type": "string", "jsonPath": condition("Ready", "reason")},
                    {"name": "Matched", "type": "integer", "jsonPath": ".status.pods.matched"},
                    {"name": "Converged", "type": "integer", "jsonPath": ".status.pods.converged"},
                    {"name": "Fingerprint", "type": "string", "jsonPath": ".status.accepted.fingerprint", "priority": 1},
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": description,
                    "required": ["spec"],
                    "x-kubernetes-validations": [{
                        "rule": "size(self.metadata.name) <= 63 && !self.metadata.name.contains('.')",
                        "message": "the name must be a DNS label: at most 63 characters, and no dot",
                    }],
                    "properties": {"spec": spec_schema(kind), "status": status},
                }},
            }],
        },
    })
}
