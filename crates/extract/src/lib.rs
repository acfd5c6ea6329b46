//! Extracts a document's text, and the sections that its structure gives.
//!
//! Each file is parsed in a separate process, so one that crashes its parser, hangs it or expands hugely affects no
//! other. A malicious file may take that process over, so the process can open nothing, and its answer is checked.

mod child;
mod confine;
mod escapes;
mod formats;
mod outline;
mod parent;
mod prose;
#[cfg(feature = "samples")]
pub mod samples;
mod wire;

use std::{
    ops::{AddAssign, Range},
    time::Duration,
};

use serde::{Deserialize, Serialize};

pub use child::child_main;
pub use escapes::Unescaped;
pub use parent::extract;

const MAX_HEADING_BYTES: usize = 200;

/// The limits on extracting one file.
#[derive(Clone, Copy, Debug)]
pub struct Caps {
    /// Wall-clock time, from the end of the input.
    pub time: Duration,
    /// The child's heap, which holds the file and its text at once.
    pub memory_bytes: u64,
    pub text_bytes: usize,
}

/// A file's text and its sections. There is at least one section. They are in order, do not overlap, and cover all text
/// that is not blank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extracted {
    /// For text, Markdown, code, CSV and JSON, the whole file, with spaces in place of any picture that it holds in
    /// base64. For any other format, what a reader sees.
    #[serde(skip)]
    pub text: String,
    pub sections: Vec<Section>,
    /// Whether the text is to be read as [`Unescaped`]. JSON keeps its escapes until it has been redacted, because
    /// redaction follows its structure.
    pub has_escapes: bool,
    pub unread: Unread,
}

/// Counts what a person could read in a file, and its text lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unread {
    /// Pages and slides that are pictures, with little or no text.
    pub picture_pages: usize,
    /// Characters that the file's encoding or font does not identify.
    pub characters: usize,
    /// Attachments, embedded objects and chapters that are missing, damaged or in no known format.
    pub parts: usize,
    /// Cells whose formula was saved without its result.
    pub formulas: usize,
}

impl AddAssign for Unread {
    fn add_assign(&mut self, other: Self) {
        self.picture_pages += other.picture_pages;
        self.characters += other.characters;
        self.parts += other.parts;
        self.formulas += other.formulas;
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    /// Bytes of the text, on character boundaries.
    pub range: Range<usize>,
    /// The number of the page or slide, counted from 1.
    pub page: Option<u32>,
    /// One line of at most 200 bytes. It may be empty.
    pub heading: String,
}

/// Why a file has no text to index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// It needs a password.
    Encrypted,
    /// It is empty, blank, or only pictures.
    NoText,
    UnknownFormat,
    /// It should be text, but holds zero bytes, as UTF-16 without a byte-order mark does.
    NotUtf8,
    /// It is damaged, or is not in the format that it claims.
    Malformed,
    /// It has too much text, or needs too much memory.
    TooLarge,
    TimedOut,
    /// The parser died, or its answer made no sense.
    Crashed,
}
