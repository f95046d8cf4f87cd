//! podgraft puts agents and sidecars into Kubernetes pods.
//!
//! The product is the binary, its resources and its chart. The library exports only the
//! entry point; `docs/architecture.md` maps the modules.

mod api;
mod cli;
mod cluster;
mod diagnose;
mod verdict;

pub use cli::main;
