//! Calls to the fleet's other services.

pub(crate) mod fence;
pub mod journal;
pub mod peer;
