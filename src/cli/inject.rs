//! `podgraft inject`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use anyhow::Context;
use serde_json::{Value, json};

use crate::api::spec::text;
use crate::inject::Capabilities;
use crate::inject::capabilities::{is_recent, minor_version};
use crate::manifest::{self, Document};
use crate::preview::{Settings, preview};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  podgraft inject -f injector.yaml -f deploy/ -o diff
  helm template shop ./chart | podgraft inject -f injector.yaml -f - --kube-version 1.35")]
pub struct Args {
    /// Files of injectors, Namespaces, pods and workloads; directories of them; or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// Read directories' subdirectories too
    #[arg(short = 'R', long)]
    recursive: bool,
    /// What to print
    #[arg(short, long, value_enum, default_value_t = Output::Yaml)]
    output: Output,
    /// The namespace of documents that name none
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    namespace: String,
    /// The cluster's version, such as 1.35. Without it, only what every cluster has is used
    #[arg(long, value_name = "VERSION", value_parser = |version: &str| minor_version(version).ok_or("write it as 1.35"))]
    kube_version: Option<u32>,
    /// podgraft's image, for Helper delivery and for keeping an image's ENV
    #[arg(long, default_value = "podgraft:dev")]
    image: String,
    /// Namespaces whose pods never reach the webhook
    #[arg(
        long,
        value_name = "NAME,...",
        value_delimiter = ',',
        default_value = "kube-system,podgraft"
    )]
    excluded_namespaces: Vec<String>,
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Output {
    Yaml,
    /// One v1 List
    Json,
    /// Only what changes, as a unified diff
    Diff,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut documents = Vec::new();
    for path in &args.files {
        read(path, args.recursive, &mut documents)?;
    }
    let too_old =
        (!is_recent(args.kube_version)).then(|| "--kube-version is not 1.35 or later".to_owned());
    let settings = Settings {
        namespace: &args.namespace,
        excluded_namespaces: &args.excluded_namespaces,
        helper_image: &args.image,
        capabilities: Capabilities { no_env_files: too_old.clone(), no_image_volumes: too_old },
    };
    let preview = preview(documents, &settings)?;
    for warning in &preview.warnings {
        eprintln!("warning: {warning}");
    }
    let results = preview.objects.iter().map(|(read, injected)| injected.as_ref().unwrap_or(read));
    super::print(&match args.output {
        Output::Yaml => {
            results.map(manifest::to_yaml).collect::<Result<Vec<_>, _>>()?.join("---\n")
        }
        Output::Json => format!(
            "{:#}\n",
            json!({"apiVersion": "v1", "kind": "List", "items": results.collect::<Vec<_>>()})
        ),
        Output::Diff => {
            let changed = preview
                .objects
                .iter()
                .filter_map(|(read, injected)| Some(diff(read, injected.as_ref()?)));
            changed.collect::<anyhow::Result<String>>()?
        }
    })
}

fn diff(read: &Value, injected: &Value) -> anyhow::Result<String> {
    let name = format!("{}/{}", text(read, "kind"), text(&read["metadata"], "name"));
    let (before, after) = (manifest::to_yaml(read)?, manifest::to_yaml(injected)?);
    Ok(similar::TextDiff::from_lines(&before, &after)
        .unified_diff()
        .header(&name, &format!("{name} (injected)"))
        .to_string())
}

fn read(path: &Path, recursive: bool, into: &mut Vec<Document>) -> anyhow::Result<()> {
    let unreadable = || format!("cannot read {}", path.display());
    let (name, source): (_, Box<dyn Read>) = if path == "-" {
        ("standard input".into(), Box::new(io::stdin()))
    } else if path.is_dir() {
        let entries =
            fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut entries: Vec<PathBuf> = entries.with_context(unreadable)?;
        entries.sort();
        let is_manifest = |entry: &Path| {
            entry.extension().is_some_and(|end| {
                ["yaml", "yml", "json"].iter().any(|known| end.eq_ignore_ascii_case(known))
            })
        };
        for entry in entries {
            if entry.is_dir() && !recursive {
                eprintln!("warning: {} is left out; -R reads subdirectories", entry.display());
            } else if entry.is_dir() || is_manifest(&entry) {
                read(&entry, recursive, into)?;
            }
        }
        return Ok(());
    } else {
        (path.to_string_lossy(), Box::new(fs::File::open(path).with_context(unreadable)?))
    };
    let mut bytes = Vec::new();
    source
        .take(manifest::LARGEST_FILE as u64 + 1)
        .read_to_end(&mut bytes)
        .with_context(unreadable)?;
    into.append(&mut manifest::read(&name, &bytes)?);
    Ok(())
}
