//! A decoded JSON string, with a map from its offsets back to the document's.

use std::borrow::Cow;

use memchr::memchr2;

use crate::{Finding, finding::Replacement};

pub(super) struct Literal<'a> {
    pub text: Cow<'a, str>,
    start: usize,
    /// Pairs of offsets in `text` and in the document, after each escape.
    anchors: Vec<(usize, usize)>,
    /// The offset of the closing quotation mark.
    pub end: usize,
}

impl<'a> Literal<'a> {
    /// Decodes the string at `start`, which follows an opening quotation mark. `document` must be valid JSON.
    pub fn read(document: &'a str, start: usize) -> Self {
        let mut text = Cow::Borrowed("");
        let mut anchors = Vec::new();
        let mut at = start;
        while let Some(plain) = memchr2(b'"', b'\\', &document.as_bytes()[at..]) {
            text += &document[at..at + plain];
            at += plain;
            let (character, length) = match document.as_bytes()[at..] {
                [b'\\', b'u', ..] => unicode_escape(&document[at..]),
                [b'\\', b'n', ..] => ('\n', 2),
                [b'\\', b'r', ..] => ('\r', 2),
                [b'\\', b't', ..] => ('\t', 2),
                [b'\\', b'b', ..] => ('\u{8}', 2),
                [b'\\', b'f', ..] => ('\u{c}', 2),
                [b'\\', itself, ..] => (char::from(itself), 2),
                _ => break,
            };
            text.to_mut().push(character);
            at += length;
            anchors.push((text.len(), at));
        }
        Self { text, start, anchors, end: at }
    }

    /// Turns a finding in the decoded text into one in the document.
    pub fn locate(&self, mut finding: Finding) -> Finding {
        let offset = |decoded: usize| {
            let passed = &self.anchors[..self.anchors.partition_point(|&(from, _)| from <= decoded)];
            let (from, to) = passed.last().copied().unwrap_or((0, self.start));
            to + decoded - from
        };
        finding.range = offset(finding.range.start)..offset(finding.range.end);
        if let Replacement::Marker { quote, .. } = &mut finding.with {
            *quote = quote.replace('\\', r"\\").replace('"', r#"\""#);
        }
        finding
    }
}

/// The character that `text` starts with, and the length of its one or two escapes.
fn unicode_escape(text: &str) -> (char, usize) {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok();
    let decoded = char::decode_utf16([0, 6].into_iter().map_while(unit)).next().and_then(Result::ok);
    let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
    (character, 6 * character.len_utf16())
}
