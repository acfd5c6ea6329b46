//! Calls to approved operations: reserve, and then invoke.
//!
//! A call goes out only after the commit that moves its receipt to `Sending`, and only one invoke can make that move.
//! The receipt is marked as unsent again only if no connection was made. So a write is sent at most once.
//!
//! Locks are always taken in this sequence: tombstones, fence, receipt, reservation, approval, credential.

mod dispatch;
mod doubt;
mod grpc;
mod invoke;
mod outcome;
mod receipt;
mod records;
mod reserve;

use custody_runtime::{
    Result,
    call::{
        caller::{Principal, Workload},
        token::Token,
    },
    input::ids,
};
use tonic::Request;
use uuid::Uuid;

pub use self::{doubt::Sweep, invoke::invoke, outcome::Outcome, receipt::Receipt};

/// The principal and the workload that a call's token is tied to.
pub struct Caller {
    pub principal: Principal,
    pub workload: Uuid,
}

impl Caller {
    fn of<T>(request: &Request<T>) -> Result<Self> {
        Ok(Self { principal: Principal::of(request)?, workload: Workload::of(request)?.id })
    }

    /// Hashes a token together with this caller's identity, so that another caller who presents the same token does not
    /// find the reservation.
    fn digest(&self, token: &Token) -> Uuid {
        let (kind, who) = match &self.principal {
            Principal::Member(caller) => (b"m", caller.subject.as_str().into()),
            Principal::Claim(claimant) => (b"c", claimant.token.digest().to_vec()),
        };
        ids::hashed(&[&token.digest(), self.workload.as_bytes(), kind, &who])
    }
}
