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

use crate::Cause;

/// The journal's limit on a title or a name.
pub(crate) const MAX_NAME: usize = 1024;

/// The size of a record, or of all the records of a conversation. Small values cost far more memory than their bytes,
/// so they have a limit too.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub bytes: usize,
    pub values: usize,
}

impl Size {
    /// Adds `more`, and refuses `what` if it is then over a limit.
    pub fn add(&mut self, more: Self, what: &'static str) -> Result<(), Cause> {
        self.bytes += more.bytes;
        self.values += more.values;
        match self {
            Self { bytes, .. } if *bytes > 256 << 20 => Err(Cause::TooLarge { what, limit: "256 MiB" }),
            Self { values: 10_000_001.., .. } => Err(Cause::TooLarge { what, limit: "10,000,000 JSON values" }),
            _ => Ok(()),
        }
    }
}
