//! The HTTP side of a replica: admission over TLS, and health and metrics beside it.

pub mod admission;
pub mod health;
mod review;
pub mod server;
pub mod tls;
