//! The protocol between the parent and the parser's process.
//!
//! The parent sends a `Request` as one line of JSON, then the file. The child sends `READY` before it looks at the
//! file, then its failure, or all that it found but the text, as one line of JSON, then the text.

use serde::{Deserialize, Serialize};

use crate::{Extracted, Failure, MAX_HEADING_BYTES, Section, formats::Format};

pub const READY: &[u8] = b"ready\n";

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub format: Format,
    /// The encoding that the media type names.
    pub charset: Option<String>,
    pub cpu_seconds: u64,
    pub memory_bytes: u64,
    pub text_bytes: usize,
}

pub type Verdict = Result<Extracted, Failure>;

/// Returns the size limit of a verdict's line. It exceeds the text's, since tiny sections with long headings can take
/// more bytes than their text.
pub fn max_verdict_bytes(text_bytes: usize) -> usize {
    text_bytes.saturating_mul(3).saturating_add(64 << 10)
}

pub fn max_output_bytes(text_bytes: usize) -> usize {
    max_verdict_bytes(text_bytes).saturating_add(text_bytes).saturating_add(READY.len())
}

pub fn line<T: Serialize>(value: &T) -> serde_json::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

/// Parses the child's output, which is untrusted. An answer that breaks the invariants of `Extracted` counts as a
/// crash.
pub fn read_answer(mut output: Vec<u8>, text_bytes: usize) -> Result<Extracted, Failure> {
    let answer = output.strip_prefix(READY).ok_or(Failure::Crashed)?;
    let end = memchr::memchr(b'\n', answer).ok_or(Failure::Crashed)?;
    let extracted = serde_json::from_slice::<Verdict>(&answer[..end]).map_err(|_| Failure::Crashed)??;
    output.drain(..=READY.len() + end);
    let text = String::from_utf8(output).map_err(|_| Failure::Crashed)?;
    if text.len() <= text_bytes && are_sound(&extracted.sections, &text) {
        Ok(Extracted { text, ..extracted })
    } else {
        Err(Failure::Crashed)
    }
}

fn are_sound(sections: &[Section], text: &str) -> bool {
    let is_blank = |part: &str| part.trim_start().is_empty();
    let mut covered = 0;
    for Section { range, page, heading } in sections {
        let sound = text.get(covered..range.start).is_some_and(is_blank)
            && text.get(range.clone()).is_some_and(|part| !is_blank(part))
            && *page != Some(0)
            && heading.len() <= MAX_HEADING_BYTES
            && !heading.contains(|letter: char| letter != ' ' && crate::outline::separates_words(letter));
        if !sound {
            return false;
        }
        covered = range.end;
    }
    !sections.is_empty() && is_blank(&text[covered..])
}
