//! Calls MCP servers over streamable HTTP, in the stateless protocol of 2026-07-28 or in the sessions of earlier ones.
//!
//! rmcp's own client is not used for this. It would hold a member's token for as long as a session lasts, and does not
//! say whether a request that failed was sent, which a write's receipt must.

mod call;
mod listing;
mod message;
mod session;
mod wire;

pub use self::{
    call::ToolCall,
    listing::{Listed, list_once},
    session::{Sessions, challenge},
    wire::Line,
};

use custody_runtime::{Error, Reason};

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::new(Reason::SourceUnreadable, format!("the MCP server did not list its tools, since {cause}"))
}
