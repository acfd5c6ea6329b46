//! Installs, starts and stops a real fleet on one machine. `custody up` and the tests both use it.
//!
//! Everything about a fleet is in its folder, and its processes outlive whoever started them, so
//! any program can open the folder and carry on.

mod authority;
mod daemon;
mod files;
mod fleet;
mod launch;
mod layout;
mod minio;
mod model;
mod objects;
mod options;
mod postgres;
mod process;
mod record;
mod service;
mod settings;
mod tenant;
mod tools;
mod valkey;
mod vault;

pub use fleet::{LocalFleet, Status};
pub use layout::{default_dir, state_dir};
pub use model::{install_model, install_reranker};
pub use options::{Options, Workload};
pub use process::{Process, Service};
pub use tenant::{ADMINISTRATORS, TENANT};
pub use tools::{Tools, cache_dir, install_minio, install_vault};
pub use vault::VaultRoot;
