//! The public contract as types: resources, keys and reasons. Pure.

pub mod keys;
