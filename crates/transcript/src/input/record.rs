//! One JSON value of a file, with its place.

use serde::de::IgnoredAny;

use super::{Object, Size};
use crate::{Cause, Error};

pub(crate) struct Record {
    pub text: String,
    pub size: Size,
    pub line: usize,
    column: usize,
    /// Whether it is the first item of a top-level array.
    pub opens_array: bool,
    /// How many halves of surrogate pairs were replaced.
    pub surrogates: usize,
}

impl Record {
    pub(super) fn new(
        mut bytes: Vec<u8>,
        values: usize,
        line: usize,
        column: usize,
        opens_array: bool,
    ) -> Result<Self, Error> {
        bytes.truncate(bytes.trim_ascii_end().len());
        let surrogates = replace_lone_surrogates(&mut bytes);
        let text = String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let cause = if error.utf8_error().error_len().is_some() { Cause::Encoding } else { Cause::CutShort };
            Error { line: line + memchr::memchr_iter(b'\n', valid).count(), cause }
        })?;
        Ok(Self { size: Size { bytes: text.len(), values }, text, line, column, opens_array, surrogates })
    }

    pub fn object(&self) -> Result<Object<'_>, Error> {
        Object::parse(&self.text).map_err(|_| match serde_json::from_str::<IgnoredAny>(&self.text) {
            Ok(_) => Error { line: self.line, cause: Cause::Type { what: "each item", expected: "a JSON object" } },
            Err(error) => self.syntax_error(&error),
        })
    }

    fn syntax_error(&self, error: &serde_json::Error) -> Error {
        // The parser notices an unfinished record of JSON Lines only on a later line, so report the record's own line.
        let mut lines = self.text.lines().map(str::trim_end).filter(|line| !line.is_empty());
        let is_one_line = lines.next().is_some_and(|line| line.starts_with('{') && !line.ends_with('['))
            && lines.next().is_none_or(|line| line.starts_with('{'));
        let line = self.line + error.line().saturating_sub(1);
        if is_one_line && (error.is_eof() || line > self.line) {
            Error { line: self.line, cause: Cause::CutShort }
        } else if error.is_eof() {
            Error { line, cause: Cause::CutShort }
        } else if error.to_string().starts_with("control character") {
            Error { line, cause: Cause::ControlCharacter }
        } else {
            let before = if line == self.line { self.column } else { 0 };
            Error { line, cause: Cause::Syntax { column: before + error.column() } }
        }
    }
}

/// Finds the line of any piece of one record's text.
#[derive(Default)]
pub(crate) struct Lines {
    first: usize,
    /// The addresses of the record's line breaks.
    breaks: Vec<usize>,
}

impl Lines {
    pub fn of(record: &Record) -> Self {
        let start = record.text.as_ptr().addr();
        let breaks = memchr::memchr_iter(b'\n', record.text.as_bytes()).map(|at| start + at).collect();
        Self { first: record.line, breaks }
    }

    pub fn at(&self, piece: &str) -> usize {
        self.first + self.breaks.partition_point(|&at| at < piece.as_ptr().addr())
    }
}

/// Rewrites the escape of each half of a surrogate pair that stands alone as U+FFFD, and returns their number.
fn replace_lone_surrogates(json: &mut [u8]) -> usize {
    let unit = |json: &[u8], at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut count = 0;
    let mut at = 0;
    while let Some(found) = json.get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        match unit(json, at) {
            Some(0xd800..0xdc00) if matches!(unit(json, at + 6), Some(0xdc00..0xe000)) => at += 6,
            Some(0xd800..0xe000) => {
                json[at..at + 6].copy_from_slice(b"\\ufffd");
                count += 1;
            }
            _ => {}
        }
        at += 2;
    }
    count
}
