//! Tar archives as snapshot entries, and back. Internal.
//!
//! `tar-core` lays out the headers and the pax records. Its parser is not used: that refuses a pax
//! time before 1970, and reads a sparse map again from the start for each block of it.

mod error;
mod headers;
mod input;
mod listing;
mod member;
mod names;
mod output;
mod pax;
mod read;
mod runs;
mod sparse;
mod write;

pub use custody_proto::sandbox_snapshot::v1::Compression;
pub use error::Error;
pub use listing::Listing;
pub use read::{ReadOptions, read};
pub use write::Writer;

/// Headers and data are padded to a multiple of this.
const BLOCK_BYTES: u64 = tar_core::HEADER_SIZE as u64;

fn padding(size: u64) -> u64 {
    size.wrapping_neg() % BLOCK_BYTES
}
