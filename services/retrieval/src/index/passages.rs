//! Passages, and how messages are cut into them. The same entries and redaction policy always give the same passages.

use std::ops::Range;

use chrono::{DateTime, Utc};
use custody_index::{
    segment::{Asks, Indexed, Said},
    terms::Counted,
};
use custody_proto::{
    date_time,
    journal::v1::{Entry, entry::Content},
};
use custody_redact::{markers, without_markers};
use custody_runtime::{
    Error, Result,
    input::{
        ids,
        redaction::{Authored, Boundary, Redacted},
    },
};
use text_splitter::{ChunkConfig, ChunkSizer, TextSplitter};
use uuid::Uuid;

use crate::memory::StoredWords;

/// The most bytes in a passage, which is about as much English as the embedding model can read at once.
pub const PASSAGE_BYTES: usize = 1000;
const LOOKAHEAD_BYTES: usize = 200;

/// A piece of text that a search can find. Its text is private, and only the functions here can make one: from redacted
/// text, or from a memory as it is stored.
pub struct Passage {
    pub sequence: i64,
    pub part: i32,
    pub author_id: Uuid,
    /// A speaker, a heading or a title.
    label: String,
    text: String,
    pub source: Source,
    indexed: Indexed,
}

/// Where a passage is in its document.
#[derive(Clone, Copy, PartialEq)]
pub struct DocumentPlace {
    /// It is 0 in a document that has no pages.
    pub page: i32,
    /// These are offsets in the document's text before redaction.
    pub start: i32,
    pub end: i32,
}

impl DocumentPlace {
    pub fn to_column(self) -> [i32; 3] {
        [self.page, self.start, self.end]
    }

    pub fn from_column(column: &[i32]) -> Option<Self> {
        let [page, start, end] = column.try_into().ok()?;
        Some(Self { page, start, end })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Entry(Uuid, DateTime<Utc>),
    Document(DocumentPlace),
    Memory(Uuid),
}

impl Source {
    fn time(self) -> Option<DateTime<Utc>> {
        if let Self::Entry(_, time) = self { Some(time) } else { None }
    }
}

impl Passage {
    /// Makes a passage of the bytes `range` of a document's text.
    pub fn of_document(
        sequence: i64,
        owner: Uuid,
        heading: &Redacted<Authored>,
        text: &Redacted<Authored>,
        range: Range<usize>,
        page: i32,
        has_escapes: bool,
    ) -> Self {
        let [start, end] = [range.start, range.end].map(|offset| text.source_offset(offset) as i32);
        let source = Source::Document(DocumentPlace { page, start, end });
        let words = &text.as_str()[range];
        let unescaped = has_escapes.then(|| custody_extract::Unescaped::new(words).text);
        Self::new((sequence, 0), owner, heading.as_str(), unescaped.as_deref().unwrap_or(words), source)
    }

    /// Cuts a memory into passages.
    pub fn of_memory(id: Uuid, sequence: i64, writer: Uuid, words: &StoredWords) -> Vec<Self> {
        let passage = |(text, part)| Self::new((sequence, part), writer, words.title(), text, Source::Memory(id));
        words.texts().iter().flat_map(|text| split(text, PASSAGE_BYTES)).zip(0..).map(passage).collect()
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn indexed(&self) -> &Indexed {
        &self.indexed
    }

    /// When a message was said.
    pub fn time(&self) -> Option<DateTime<Utc>> {
        self.source.time()
    }

    fn new((sequence, part): (i64, i32), author_id: Uuid, label: &str, text: &str, source: Source) -> Self {
        let indexed = indexed((sequence, part), label, text, source.time());
        Self { sequence, part, author_id, label: label.to_owned(), text: text.to_owned(), source, indexed }
    }
}

/// Returns what a segment of words keeps of a passage. Only a message has a `time`.
pub fn indexed((sequence, part): (i64, i32), label: &str, text: &str, time: Option<DateTime<Utc>>) -> Indexed {
    let said =
        |time: DateTime<Utc>| Said { speaker: label.to_owned(), time: time.timestamp_micros(), asks: Asks::of(text) };
    Indexed { sequence, part, terms: Counted::of(&searchable(label, text)), said: time.map(said).unwrap_or_default() }
}

/// What one page of a conversation, or one write of memories, does to the index.
#[derive(Default)]
pub struct Changes {
    pub passages: Vec<Passage>,
    pub retracted: Vec<i64>,
    pub last_sequence: i64,
    pub rules_version: i32,
}

/// Returns what a page of entries does to the index. It redacts them again, since they may have been stored under an
/// earlier policy.
pub fn changes(entries: &[Entry], boundary: &Boundary<Authored>) -> Result<Changes> {
    let mut changes = Changes { rules_version: boundary.policy().version(), ..Default::default() };
    for entry in entries {
        changes.last_sequence = entry.sequence;
        let message = match &entry.content {
            Some(Content::Message(message)) => message,
            Some(Content::Retraction(retraction)) => {
                changes.retracted.push(retraction.sequence);
                continue;
            }
            Some(Content::ToolCall(_) | Content::ToolResult(_) | Content::Summary(_)) | None => continue,
        };
        let entry_id = ids::parse("id", &entry.id)?;
        let author_id = ids::parse("author_id", &entry.author_id)?;
        let time = entry.occur_time.or(entry.create_time).and_then(date_time);
        let time = time.ok_or_else(|| Error::internal("an entry has no time"))?;
        let [speaker, text] = [&message.speaker, &message.text].map(|text| boundary.redact(text));
        changes.passages.extend(split(text.as_str(), PASSAGE_BYTES).into_iter().zip(0..).map(|(text, part)| {
            Passage::new((entry.sequence, part), author_id, speaker.as_str(), text, Source::Entry(entry_id, time))
        }));
    }
    Ok(changes)
}

/// Returns the text that a passage's terms and its vector are made from.
pub fn searchable(label: &str, text: &str) -> String {
    let label = without_markers(label);
    let text = without_markers(text);
    if label.is_empty() { text.into_owned() } else { format!("{label}: {text}") }
}

struct Bytes;

impl ChunkSizer for Bytes {
    fn size(&self, chunk: &str) -> usize {
        chunk.len()
    }
}

/// Splits a text into slices of at most `most` bytes.
pub fn split(text: &str, most: usize) -> Vec<&str> {
    if text.len() <= most {
        return Vec::from_iter(Some(text).filter(|text| !text.trim().is_empty()));
    }
    // Half of a redaction marker would be indexed as a word, so each marker is masked as one unbroken word before the
    // text is split.
    let mut masked = text.to_owned();
    for marker in markers(text) {
        masked.replace_range(marker.clone(), &format!("{:x>1$}", "", marker.len()));
    }
    let splitter = TextSplitter::new(ChunkConfig::new(most).with_sizer(Bytes));
    // The splitter's time is quadratic in a text with no breaks, so it sees a little at a time.
    let mut parts = Vec::new();
    let mut rest = masked.trim_start();
    while !rest.is_empty() {
        let window = &rest[..rest.floor_char_boundary(most + LOOKAHEAD_BYTES)];
        let (at, chunk) = splitter.chunk_indices(window).next().unwrap_or((0, window));
        let start = text.len() - rest.len() + at;
        parts.push(&text[start..start + chunk.len()]);
        rest = rest[at + chunk.len()..].trim_start();
    }
    parts
}

#[cfg(test)]
mod tests {
    use custody_index::terms::terms;

    use super::*;

    fn split(text: &str) -> Vec<&str> {
        super::split(text, PASSAGE_BYTES)
    }

    #[test]
    fn a_long_message_is_cut_between_sentences_and_loses_no_word() {
        let text = "The launch moved to March. ".repeat(200);
        let parts = split(&text);
        assert!(parts.len() > 5 && parts.iter().all(|part| part.len() <= PASSAGE_BYTES && part.ends_with('.')));
        assert_eq!(parts.join(" "), text.trim());
    }

    #[test]
    fn text_with_no_break_is_cut_anywhere_and_blank_text_gives_nothing() {
        for text in ["x".repeat(30_000), "会".repeat(10_000), format!("e{}", "\u{301}".repeat(5000))] {
            let parts = split(&text);
            assert!(parts.concat() == text && parts.iter().all(|part| part.len() <= PASSAGE_BYTES));
        }
        assert_eq!(split(&format!("a{}b", " ".repeat(5000))), ["a", "b"]);
        assert!(split(&"\n".repeat(5000)).is_empty());
    }

    #[test]
    fn no_cut_falls_inside_a_marker() {
        for shift in 0..20 {
            let text = format!("{} {}", "y".repeat(shift), "[REDACTED:secret],".repeat(200));
            assert_eq!(Vec::from_iter(split(&text).into_iter().flat_map(terms)), terms(&"y".repeat(shift)));
        }
    }
}
