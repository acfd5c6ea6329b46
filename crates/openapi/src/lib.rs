//! Turns an OpenAPI document into tools for a model, and a tool's arguments into the parts of an HTTP request.
//! The tools of an MCP server make a document too, and are screened and checked in the same way.
//!
//! Neither the document nor the arguments are trusted. Nothing here does I/O, no offered schema asks for a secret,
//! and no error about arguments quotes them.

mod call;
mod digest;
mod document;
mod error;
pub mod headers;
mod load;
mod mcp;
mod names;
mod operation;
mod plan;
mod pointer;
mod read;
mod schema;
mod search;
mod tree;
mod uploads;

pub use call::{Prepared, Rendered, encode_component, leaves_its_place};
pub use document::Document;
pub use error::{ArgumentError, DocumentError};
pub use mcp::{mcp_header_value, tool_digest};
pub use operation::{Effect, OmitCode, Omitted, Operation, Place, Scheme};

/// The size of the largest document that loads.
pub const DOCUMENT_BYTES: usize = 32 << 20;
