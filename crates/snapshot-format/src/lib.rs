//! The format of chunks, paths and entries, which a snapshot's client and service share. Internal.
//!
//! docs/snapshot-format.md specifies it.

pub mod chunk;
mod excludes;
pub mod path;
mod recent;
mod shape;
mod weave;

pub use custody_proto::sandbox_snapshot::v1::{Entry, EntryKind, Extent};
pub use excludes::Excludes;
pub use recent::Recent;
pub use shape::Shape;
pub use weave::{Piece, Weave, Woven};

/// Returns how many bytes of a file are data, and not holes.
pub fn data_bytes(entry: &Entry) -> u64 {
    entry.extents.iter().map(|extent| u64::from(extent.size)).sum()
}

/// Hashes `parts` to a number for an entry's `stamp` or `link_group`. It is never zero.
pub fn digest(parts: &[u64]) -> u64 {
    let bytes: Vec<u8> = parts.iter().flat_map(|part| part.to_le_bytes()).collect();
    let [a, b, c, d, e, f, g, h, ..] = chunk::hash(&bytes);
    u64::from_le_bytes([a, b, c, d, e, f, g, h]).max(1)
}
