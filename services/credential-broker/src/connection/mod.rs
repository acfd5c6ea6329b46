//! Connections: members' credentials that come from their consent at an OAuth issuer.
//!
//! A consent is one row, found only by its member and the digest of its state. The row fixes the source, the
//! application and the redirect URI, and is deleted before the code is exchanged, so a state works once.

mod discovery;
mod finish;
mod grpc;
mod needed;
mod registration;
mod start;

pub use self::{
    discovery::{Issuer, Protected},
    needed::Connect,
};
