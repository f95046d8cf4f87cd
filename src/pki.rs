//! Certificates: issuing them, and the next step of a rotation. Pure but for the random keys.

mod authority;
pub mod rotation;

pub use authority::{Authority, Certificate, Error};
