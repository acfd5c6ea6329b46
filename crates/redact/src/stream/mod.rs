//! Redacts text of any length as it arrives, in bounded memory. How the input is split into pushes changes nothing.

mod field;
mod record;
mod settled;

use std::collections::BTreeMap;

use memchr::memchr;

use self::record::Record;
use crate::{Policy, Redaction};

/// The most bytes that are buffered at once. A longer record is redacted in pieces, as plain text.
const MAX_RECORD: usize = 64 << 20;
/// The end of each piece is read again with the next, so that a finding shorter than this is never split.
const OVERLAP: usize = 64 << 10;
/// How far before a finding its name or cue can be.
const CONTEXT: usize = 1 << 10;

/// How many markers were made, by the name that they carry.
pub type Counts = BTreeMap<String, u64>;

/// Why the input was refused. It never quotes the input. Lines are counted from 1.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FilterError {
    #[error("line {line} is not UTF-8; convert the text first")]
    NotUtf8 { line: u64 },
    #[error("line {line} must be a JSON object with one \"text\" string")]
    NoTextField { line: u64 },
    #[error("line {line} is over {} MiB; split it", MAX_RECORD >> 20)]
    LineTooLong { line: u64 },
}

/// Takes bytes, and gives back each line as soon as no later line can change it.
pub struct Filter {
    policy: Policy,
    only_text_field: bool,
    limit: usize,
    held: Vec<u8>,
    /// Where the last line starts in `held`.
    line_start: usize,
    record: Record,
    lines_done: u64,
    counts: Counts,
}

impl Filter {
    /// Redacts all of the input.
    pub fn text(policy: Policy) -> Self {
        let (held, record, counts) = Default::default();
        Self { policy, only_text_field: false, limit: MAX_RECORD, held, line_start: 0, record, lines_done: 0, counts }
    }

    /// Reads JSON Lines, redacts only the `"text"` of each, and drops blank lines.
    pub fn text_fields(policy: Policy) -> Self {
        Self { only_text_field: true, ..Self::text(policy) }
    }

    /// Takes more input, and adds what is ready to `output`. After an error, `output` has what came before it, and the
    /// filter must not be used again.
    pub fn push(&mut self, mut input: &[u8], output: &mut String) -> Result<(), FilterError> {
        while !input.is_empty() {
            let room = &input[..input.len().min(self.limit - self.held.len())];
            let (line, rest) = input.split_at(memchr(b'\n', room).map_or(room.len(), |at| at + 1));
            self.held.extend_from_slice(line);
            input = rest;
            if line.ends_with(b"\n") {
                if self.only_text_field || self.record.ends_with(&self.held[self.line_start..]) {
                    self.release(output)?;
                }
                self.line_start = self.held.len();
            }
            if self.held.len() == self.limit {
                self.release_piece(output)?;
            }
        }
        Ok(())
    }

    /// Adds the rest to `output`.
    pub fn finish(mut self, output: &mut String) -> Result<Counts, FilterError> {
        self.release(output)?;
        Ok(self.counts)
    }

    fn release(&mut self, output: &mut String) -> Result<(), FilterError> {
        let text = decode(&self.held, self.lines_done)?;
        if self.only_text_field {
            for line in field::lines(text) {
                let redacted = field::redact(line, &self.policy, output);
                let redacted = redacted.ok_or(FilterError::NoTextField { line: self.lines_done + 1 })?;
                count(&mut self.counts, &redacted, usize::MAX);
            }
        } else {
            let redacted = self.policy.redact(text);
            output.push_str(redacted.as_str());
            count(&mut self.counts, &redacted, usize::MAX);
        }
        self.forget(self.held.len());
        Ok(())
    }

    fn release_piece(&mut self, output: &mut String) -> Result<(), FilterError> {
        if self.only_text_field {
            return Err(FilterError::LineTooLong { line: self.lines_done + 1 });
        }
        // The last character may not be whole yet.
        let last = self.held.iter().rev().take(4).position(|byte| byte & 0xc0 != 0x80).unwrap_or(0);
        let text = decode(&self.held[..self.held.len() - last - 1], self.lines_done)?;
        let redacted = self.policy.redact(text);
        let (source, edited) = cut(text, &redacted);
        output.push_str(&redacted.as_str()[..edited]);
        count(&mut self.counts, &redacted, source);
        self.forget(source);
        Ok(())
    }

    fn forget(&mut self, length: usize) {
        self.lines_done += newlines(&self.held[..length]);
        self.held.drain(..length);
        (self.record, self.line_start) = (Record::default(), 0);
    }
}

/// Where to end a piece, in `text` and in its redaction: between words, and never between a finding and its name.
fn cut(text: &str, redacted: &Redaction) -> (usize, usize) {
    let latest = text.floor_char_boundary(text.len() - OVERLAP);
    let near = text.floor_char_boundary(latest - CONTEXT);
    let at = text[near..latest].rfind([' ', '\n']).map_or(latest, |space| near + space + 1);
    let changes = redacted.changes();
    match changes[..changes.partition_point(|change| change.source.start < at + CONTEXT)].last() {
        Some(last) => {
            let at = at.max(last.source.end);
            (at, last.output.end + at - last.source.end)
        }
        None => (at, at),
    }
}

fn count(counts: &mut Counts, redacted: &Redaction, before: usize) {
    for span in redacted.spans().take_while(|span| span.range.start < before) {
        *counts.entry(span.name.to_owned()).or_default() += 1;
    }
}

fn decode(bytes: &[u8], lines_before: u64) -> Result<&str, FilterError> {
    str::from_utf8(bytes)
        .map_err(|error| FilterError::NotUtf8 { line: lines_before + newlines(&bytes[..error.valid_up_to()]) + 1 })
}

fn newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_over_the_limit_comes_out_in_pieces_with_no_finding_split() {
        for unit in ["é password: hunter2 and kim@example.com, ", "鍵", &format!("{:5000}phone: 555 0100", "")] {
            let input = unit.repeat(10 * OVERLAP / unit.len());
            let whole = Policy::all_kinds().redact(&input);
            let mut filter = Filter { limit: 3 * OVERLAP, ..Filter::text(Policy::all_kinds()) };
            let mut output = String::new();

            filter.push(input.as_bytes(), &mut output).unwrap();
            assert!(filter.held.len() < 3 * OVERLAP && !output.is_empty());

            let counts = filter.finish(&mut output).unwrap();
            assert!(output == whole.as_str());
            assert_eq!(counts.values().sum::<u64>(), whole.findings().len() as u64);
        }
    }

    #[test]
    fn a_json_line_over_the_limit_is_refused() {
        let mut filter = Filter { limit: 16, ..Filter::text_fields(Policy::default()) };
        let pushed = filter.push(b"{\"text\":\"a\"}\n{\"text\":\"too long\"}\n", &mut String::new());
        assert_eq!(pushed, Err(FilterError::LineTooLong { line: 2 }));
    }
}
