//! Entries: an append-only, gapless journal for each conversation.
//!
//! Every append goes through `prepare`, which redacts. Every read goes through `read`, which withholds what the reader
//! may not see.

mod append;
mod authors;
mod check;
pub mod context;
mod grpc;
mod list;
mod parts;
mod prepare;
pub mod read;
mod sequences;
mod texts;
mod watch;

pub use append::{AppendQueues, retraction};
pub use read::for_index;
pub use sequences::Sequences;
pub use texts::redact;

/// The values of the column `kind`.
mod kind {
    pub const MESSAGE: &str = "message";
    pub const TOOL_CALL: &str = "tool_call";
    pub const TOOL_RESULT: &str = "tool_result";
    pub const SUMMARY: &str = "summary";
    pub const RETRACTION: &str = "retraction";
}

fn or_unbounded(bound: i64) -> i64 {
    if bound == 0 { i64::MAX } else { bound }
}
