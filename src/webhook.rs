//! The HTTP side of a replica: admission over TLS, and health and metrics beside it.

pub mod admission;
mod binding;
pub mod health;
mod required;
mod review;
pub mod server;
pub mod tls;
