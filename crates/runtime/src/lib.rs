//! What every Custody service runs on. Internal.
//!
//! A service gives [`main`] its role, its migrations and a function that wires its handlers. The
//! runtime does the rest: settings, mutual TLS and roles, deadlines, load shedding, health,
//! diagnostics, telemetry, delivery of audit events, its share of each order, exports, and the drain.

pub mod audit;
pub mod background;
pub mod caller;
mod command;
mod context;
pub mod deadline;
pub mod diagnostics;
pub mod epoch;
mod error;
mod fence;
pub mod holder;
pub mod ids;
pub mod journal;
pub mod ledger;
pub mod lifecycle;
pub mod limits;
pub mod load;
pub mod metrics;
pub mod names;
pub mod origins;
pub mod paging;
pub mod peer;
pub mod redaction;
mod reload;
mod serve;
mod server;
mod settings;
pub mod sql;
pub mod store;
pub mod stream;
mod telemetry;
pub mod text;
pub mod tls;
pub mod token;

pub use command::main;
pub use context::{Context, Service, Wired};
pub use custody_proto::common::v1::{ErrorReason as Reason, WorkloadRole as Role};
pub use custody_tls::{Files, Identity, Reloading};
pub use error::{Error, Reply, Result};
pub use tokio_util::sync::CancellationToken;
