//! Extracts a document's text, and the sections that its structure gives.
//!
//! Each file is parsed in a separate process, so one that crashes its parser, hangs it or expands hugely affects no
//! other. A malicious file may take that process over, so the process can open nothing, and its answer is checked.

mod child;
mod confine;
mod formats;
mod outline;
mod parent;
mod prose;
#[cfg(feature = "samples")]
pub mod samples;
mod wire;

use std::{ops::Range, time::Duration};

use serde::{Deserialize, Serialize};

pub use child::child_main;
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
#[derive(Clone, Debug, PartialEq)]
pub struct Extracted {
    /// For HTML, PDF and DOCX, what a reader sees. Otherwise the whole file, without its byte-order mark.
    pub text: String,
    pub sections: Vec<Section>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    /// Bytes of the text, on character boundaries.
    pub range: Range<usize>,
    /// The page's number, counted from 1.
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
    /// It should be text, but is neither UTF-8 nor UTF-16 with a byte-order mark.
    NotUtf8,
    /// It is not the PDF or DOCX that it claims to be.
    Malformed,
    /// It has too much text, or needs too much memory.
    TooLarge,
    TimedOut,
    /// The parser died, or its answer made no sense.
    Crashed,
}
