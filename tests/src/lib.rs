//! The harness of the contract tests and the benchmarks: real fleets, and the people who use them.

pub mod api;
mod balancer;
mod collector;
pub mod desk;
mod doctor;
pub mod entry;
mod fleet;
pub mod flood;
mod index;
mod ledger;
pub mod library;
mod link;
mod member;
pub mod memory;
#[cfg(doctest)]
mod misuse;
pub mod mutate;
pub mod order;
mod outcome;
mod pgbouncer;
pub mod postgres;
pub mod protos;
pub mod raw;
pub mod run;
mod sandbox;
pub mod save;
mod sql;
pub mod state;
mod status;
mod traffic;
pub mod tree;
mod valkey;
pub mod work;

pub use anyhow::Result;
pub use balancer::Balancer;
pub use collector::Collector;
pub use custody_client::{ErrorReason as Reason, Member};
pub use custody_local_fleet::{Process, Service};
pub use custody_proto::journal::v1::{self as pb, ParticipantRole as Role};
pub use fleet::{
    AUDIT, BROKER, Fleet, JOURNAL, RETRIEVAL, SERVICES, SNAPSHOTS, Tenant, copy_folder, program, service_program,
};
pub use index::Packed;
pub use link::{Link, LinkState};
pub use member::Chats;
pub use outcome::{Refusal, eventually};
pub use pgbouncer::PgBouncer;
pub use sandbox::{Sandbox, refused};
pub use sql::{Dump, Hold, outbox_insert};
pub use status::{STATUS, StatusPort, override_all};
pub use traffic::Traffic;

/// Returns a string that looks like a provider's key. It is put together here so that no secret scanner finds one in
/// the source.
pub fn fake_key() -> String {
    format!("{}_{}", "ghp", "Zq7x".repeat(9))
}

/// Reads a number from the environment, or returns `usual`. Seeded tests use it for a longer run or another seed.
pub fn knob(variable: &str, usual: u64) -> Result<u64> {
    Ok(std::env::var(variable).ok().filter(|value| !value.is_empty()).map_or(Ok(usual), |value| value.parse())?)
}
