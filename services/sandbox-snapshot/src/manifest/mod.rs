//! Manifests: a snapshot's entries in blocks, and a root that lists the blocks. Each is a chunk.

mod build;
mod read;

pub use build::Builder;
use custody_snapshot_format::Entry;
use prost::Message;
pub use read::{Entries, Manifest};

/// The version of the manifest's format, which is stored with each snapshot.
pub const FORMAT: i16 = 1;

#[derive(Message)]
struct Root {
    #[prost(message, repeated, tag = "1")]
    blocks: Vec<BlockReference>,
    /// The groups of hard links that have more than one path in this snapshot, sorted.
    #[prost(fixed64, repeated, tag = "2")]
    shared_groups: Vec<u64>,
}

#[derive(Message)]
struct BlockReference {
    #[prost(bytes, tag = "1")]
    first_path: Vec<u8>,
    #[prost(bytes, tag = "2")]
    hash: Vec<u8>,
    #[prost(uint32, tag = "3")]
    size: u32,
}

#[derive(Message)]
struct Block {
    #[prost(message, repeated, tag = "1")]
    entries: Vec<Entry>,
}
