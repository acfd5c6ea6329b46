//! Reads chat transcripts into journal entries, and a file of memories into memories.
//!
//! `input` cuts a file into JSON records. `formats` recognizes each record and reads it into a `draft`, with the help
//! of `content`, which reads what the formats share. `entries` then orders the draft's branches, pairs its tool calls
//! and gives each entry its key.
//!
//! A conversation is checked whole before any of its entries is returned, so an import can refuse a bad line before it
//! writes. Entries come back unredacted, because the journal redacts them and counts what it finds.

mod content;
mod conversations;
mod draft;
mod entries;
mod error;
mod formats;
mod input;
mod memories;
mod repeats;
mod transcript;

pub use conversations::{read, read_each};
use error::Cause;
pub use error::Error;
pub use memories::{Remembered, read_memories};
pub use transcript::{About, Dropped, File, FileSource, Follows, Located, Transcript};
