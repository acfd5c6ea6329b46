//! What a replica tells its operators: checks, metrics, logs and traces.

pub mod diagnostics;
pub mod metrics;
pub(crate) mod telemetry;
