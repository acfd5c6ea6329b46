//! What reading a conversation gives.

use std::ops::AddAssign;

use custody_proto::{Timestamp, journal::v1::Entry};

/// One conversation. Each entry comes after the one that it follows, and the branch that was in use comes last.
#[derive(Clone, Debug, PartialEq)]
pub struct Transcript {
    /// The same for this conversation in any export of its account.
    pub id: String,
    /// The line on which the conversation starts, counted from 1.
    pub line: usize,
    pub about: About,
    pub entries: Vec<Located>,
    pub dropped: Dropped,
}

/// What a file says about a conversation as a whole.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct About {
    /// The product that wrote the file, such as `chatgpt`. It is empty for a plain list of messages.
    pub source: &'static str,
    /// One line, which fits the journal's limit.
    pub title: String,
    pub create_time: Option<Timestamp>,
    pub update_time: Option<Timestamp>,
    pub archived: bool,
    pub pinned: bool,
}

/// An entry and where it came from. One message of the file can give several entries.
///
/// The entry has an `external_id` if an import must know whether the chat has it already: when other entries can branch
/// from it, or when it has files to upload.
#[derive(Clone, Debug, PartialEq)]
pub struct Located {
    /// The line on which the message starts, counted from 1.
    pub line: usize,
    pub entry: Entry,
    pub follows: Follows,
    pub files: Vec<File>,
}

/// Where an entry goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Follows {
    /// At the end of the chat. Every entry of a plain list does.
    End,
    /// At the start of the conversation, which an edited first question does too.
    Start,
    /// After the transcript's entry with this index.
    Entry(usize),
}

/// A file of a message, which must be uploaded before the message can have it as a part.
#[derive(Clone, Debug, PartialEq)]
pub struct File {
    /// How many of the message's other parts come before it.
    pub place: usize,
    pub name: String,
    pub media_type: String,
    pub source: FileSource,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FileSource {
    Bytes(Vec<u8>),
    /// Another file of the export, whose name starts with this id.
    Beside(String),
}

/// What the file held that is not stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    /// Pieces of a model's hidden reasoning.
    pub reasoning_blocks: usize,
    /// The size of their text, plain or encrypted.
    pub reasoning_bytes: usize,
    /// Images, audio and files that have no URL, bytes or text, or that a tool returned.
    pub attachments: usize,
    /// Messages that the product did not show, such as custom instructions.
    pub hidden_messages: usize,
    /// A product's own records and parts, such as events, lists of tools and approvals.
    pub other: usize,
    /// Halves of surrogate pairs, each of which became U+FFFD.
    pub surrogates: usize,
}

impl Dropped {
    pub(crate) fn count_reasoning(&mut self, bytes: usize) {
        self.reasoning_blocks += 1;
        self.reasoning_bytes += bytes;
    }
}

impl AddAssign for Dropped {
    fn add_assign(&mut self, more: Self) {
        let Self { reasoning_blocks, reasoning_bytes, attachments, hidden_messages, other, surrogates } = more;
        self.reasoning_blocks += reasoning_blocks;
        self.reasoning_bytes += reasoning_bytes;
        self.attachments += attachments;
        self.hidden_messages += hidden_messages;
        self.other += other;
        self.surrogates += surrogates;
    }
}
