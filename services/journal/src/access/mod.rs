//! The one place that decides who may do what.
//!
//! A permit is the evidence of a decision, and owns the transaction that the decision was made in.
//! A permit to write holds the locks that a revocation takes, in this order: a shared turn on the
//! member, the conversation's or the task's row, the run's, the item's, and the project's. So a revocation or a later claim
//! waits for the write, or the write sees it.

pub mod attach;
mod audience;
mod authority;
pub mod claim;
mod conversation;
mod denial;
mod grpc;
pub mod item;
pub mod log;
mod member;
mod memory;
pub mod mount;
mod operations;
pub mod project;
pub mod readable;
pub mod resource;
mod room;
pub mod run;
mod search;
pub mod sources;
mod standing;

pub use authority::{Governor, govern};
pub use conversation::{Contribute, Leave, Manage, Permit, Read, Seat, change, check, contributors, end, recheck};
use custody_runtime::{
    ids::{self, TenantId},
    names::Subject,
};
pub use denial::{Bar, Denial, Refusal, Tried, Verdict};
pub use member::{
    Act, Administer, MemberPermit, ViewUsage, act, act_on_self, administer, administer_member, administer_tenant,
    exclude, export, view_usage,
};
pub use room::Room;
use uuid::Uuid;

/// The turn that a member's writes share, and that a change to the member takes.
fn turn_of(tenant: TenantId, subject: &Subject) -> Uuid {
    ids::hashed(&[b"member", tenant.0.as_bytes(), subject.as_str().as_bytes()])
}
