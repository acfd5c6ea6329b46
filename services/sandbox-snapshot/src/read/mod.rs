//! Everything that reads a snapshot. None of it takes a lock, or waits for a caller while it holds a
//! transaction or a request to the object store.

pub mod browse;
mod content;
pub mod export;
pub mod file;
pub mod restore;
pub mod verify;

use custody_runtime::{Error, Result};
use custody_snapshot_format::path;

/// The most data in one response, which is well within what generated clients accept.
const DATA_BYTES: usize = 256 << 10;

fn parse_path(written: &[u8]) -> Result<Vec<u8>> {
    path::parse(written)
        .map_err(|problem| Error::invalid("path", format!("{problem}; give it from the snapshot's top")))
}
