//! The one place that decides who may do what.
//!
//! Each decision returns a [`Permit`], which owns the transaction that the decision was made in. A function named
//! `read` decides without locks. One named `write` first takes the locks that a revocation takes, so either the
//! revocation waits for the write, or the write sees it. Their `action` is what the trail records if the caller is
//! denied.
//!
//! Locks are taken in this order: the member, the conversation or the task, the run, the item, the project.

pub mod agent_rule;
pub mod attach;
mod audience;
pub mod claim;
pub mod conversation;
mod denial;
pub mod governor;
pub mod item;
pub mod log;
pub mod member;
pub mod memory;
pub mod mount;
pub mod operations;
mod permit;
pub mod project;
pub mod readable;
pub mod resource;
mod room;
pub mod run;
pub mod search;
pub mod sources;
mod standing;
pub mod state;
pub mod task;
pub mod unlocked;

pub use self::{
    denial::{Bar, Denial, Refusal, Tried, Verdict},
    permit::{Parting, Permit, Read, Write},
    room::Room,
};
