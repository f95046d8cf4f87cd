//! Python: the directory of the agent's `sitecustomize.py` comes first on the path, and the
//! agent's libraries last. Python runs only the first `sitecustomize.py`, so there is room for one agent.

use super::{Layout, Loaded};
use crate::api::spec::Runtime;
use crate::inject::env_file::{Join, Side};

/// Where well-known agents keep their `sitecustomize.py`.
const BOOTSTRAPS: [&str; 6] = [
    "opentelemetry/instrumentation/auto_instrumentation",
    "/otel-auto-instrumentation",
    "/datadog-lib",
    "ddtrace/bootstrap",
    "newrelic/bootstrap",
    "contrast/loader",
];

pub fn activation(variable: &str, layout: &Layout) -> Vec<Join> {
    let first = match layout.entry.rsplit_once('/') {
        Some((directory, _)) if layout.entry != layout.root => directory,
        _ => &layout.root,
    };
    vec![
        Join::new(variable, Side::Prepend, ":", first.to_owned()),
        Join::new(variable, Side::Append, ":", layout.root.clone()),
    ]
}

pub fn rival(loaded: &Loaded) -> Option<String> {
    let paths = loaded
        .env
        .iter()
        .filter(|(name, _)| *name == "PYTHONPATH")
        .flat_map(|(_, value)| value.split(':'));
    let mut foreign = paths.filter(|path| !path.starts_with(crate::api::keys::MOUNT_ROOT));
    let has_one = loaded.grafted.iter().any(|(runtime, _)| *runtime == Runtime::Python)
        || foreign.any(|path| BOOTSTRAPS.iter().any(|bootstrap| path.contains(bootstrap)));
    has_one.then(|| "another Python agent".to_owned())
}
