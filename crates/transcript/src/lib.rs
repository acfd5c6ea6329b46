//! Reads a chat transcript into journal entries, and a file of memories into memories.
//!
//! The whole file is checked before any entry is returned, so an import can refuse a bad line before it writes.
//! Entries come back unredacted, because the journal redacts them and counts what it finds.

mod content;
mod date;
mod error;
mod file;
mod import_key;
mod json;
mod memories;
mod message;
mod tool;

use custody_proto::journal::v1::Entry;

use error::Cause;
pub use error::Error;
pub use memories::parse_memories;

/// The entries of one file, in order. There is at least one.
#[derive(Clone, Debug, PartialEq)]
pub struct Transcript {
    pub entries: Vec<Located>,
    pub dropped: Dropped,
}

/// An entry and where it came from. One message of the file can give several entries.
#[derive(Clone, Debug, PartialEq)]
pub struct Located {
    /// The line on which the message starts, counted from 1.
    pub line: usize,
    pub entry: Entry,
}

/// What the file held that the journal has no place for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    /// Pieces of a model's hidden reasoning.
    pub reasoning_blocks: usize,
    /// The size of their text, plain or encrypted.
    pub reasoning_bytes: usize,
    /// Images, audio and files that have no URL.
    pub attachments: usize,
}

/// Reads JSON Lines, an array of messages, or an object with `messages`, and gives each entry its `import_key`.
pub fn parse(text: &str) -> Result<Transcript, Error> {
    let mut reader = message::Reader::default();
    let mut keys = import_key::Chain::default();
    let mut entries = Vec::new();
    file::for_each_item(text.trim_start_matches('\u{feff}'), &["messages"], |line, item| {
        for mut entry in reader.read(item)? {
            entry.import_key = keys.next(&entry);
            entries.push(Located { line, entry });
        }
        Ok(())
    })?;
    if entries.is_empty() {
        return Err(Error { line: 1, cause: Cause::Empty });
    }
    Ok(Transcript { entries, dropped: reader.dropped })
}
