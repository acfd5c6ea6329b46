//! Members' private state: records with keys, in spaces.
//!
//! Nothing but StateService and its member's export reads it. `chat::withdrawal` removes the records that could repeat a
//! retracted or erased entry, and a write's `Basis` keeps a late writer from putting them back.

mod expire;
mod grpc;
mod outcome;
mod prepare;
mod read;
pub mod remove;
mod space;
mod write;

pub use expire::Expiry;
