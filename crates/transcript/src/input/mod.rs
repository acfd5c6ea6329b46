//! Cuts a file into JSON records, and reads their values. Nothing here knows a transcript's format.

pub(crate) mod date;
mod json;
pub(crate) mod nested;
mod record;
mod scan;
mod split;

pub(crate) use json::{Json, Object};
pub(crate) use record::{Lines, Record};
pub(crate) use split::Records;

/// The journal's limit on a title or a name.
pub(crate) const MAX_NAME: usize = 1024;
/// The most bytes in one record, or in the records of one conversation.
pub(crate) const MAX_BYTES: usize = 256 << 20;
pub(crate) const TOO_LARGE: crate::Cause =
    crate::Cause::TooLarge { what: "one conversation or JSON object", limit: "256 MiB" };
