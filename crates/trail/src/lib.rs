//! The trail's formats, which docs/trail.md specifies. Internal.

mod checkpoint;
pub mod line;
#[cfg(feature = "receipts")]
mod receipt;
mod tree;
mod verify;

pub use checkpoint::{Checkpoint, Keys, Signers};
#[cfg(feature = "receipts")]
pub use receipt::anchor;
pub use tlog_tiles::{Hash, stored_hash_count};
pub use tree::{Frontier, Proof, hashes, is_consistent, is_included, leaf};
pub use verify::{Verified, Verifier};
