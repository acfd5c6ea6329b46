//! What every Custody service runs on. Internal.
//!
//! A service gives [`main`] its role, its migrations and a function that wires its handlers. The
//! runtime does the rest: settings, mutual TLS and roles, deadlines, load shedding, health,
//! diagnostics, telemetry, delivery of audit events, its share of each order, exports, and the drain.

pub mod background;
pub mod call;
mod error;
pub mod input;
pub mod lifecycle;
pub mod observe;
pub mod peers;
pub mod process;
pub mod record;
mod server;
pub mod store;

pub use custody_proto::common::v1::{ErrorReason as Reason, WorkloadRole as Role};
pub use custody_tls::{Files, Identity, Reloading};
pub use error::{Error, Reply, Result};
pub use process::command::main;
pub use process::context::{Context, Service, Wired};
pub use tokio_util::sync::CancellationToken;
