//! Talking to the API server: the client, watches, events, Leases and the probe.

pub mod client;
pub mod probe;
