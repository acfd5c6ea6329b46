//! The result of redacting one text: the new text, and what was found where.

use std::{fmt, ops::Range};

use crate::{
    Kind, Policy,
    edit::{self, Change, Edited},
    json, marker,
};

/// A marker can change how its neighbours read, so edited text is scanned again. The bound keeps time linear.
const MAX_PASSES: usize = 8;

/// Text that has passed redaction. Only [`redact`](crate::redact) and [`Policy::redact`] can make one.
#[derive(Clone, PartialEq, Eq)]
pub struct Redaction {
    edited: Edited,
    findings: Vec<Kind>,
    rules_version: i32,
}

/// The bytes of the input that one marker replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span<'a> {
    pub range: Range<usize>,
    pub kind: Kind,
    /// What the marker says: the name of the kind, or of the policy's own pattern.
    pub name: &'a str,
}

impl Redaction {
    pub(crate) fn new(text: &str, policy: &Policy) -> Self {
        let mut edited = Edited { text: text.to_owned(), changes: Vec::new() };
        for _ in 0..MAX_PASSES {
            let found = json::scan(&edited.text, policy);
            if found.is_empty() {
                break;
            }
            edited = edit::apply(&edited.text, &edited.changes, &found);
        }
        let findings = edited.changes.iter().filter_map(|change| change.kind).collect();
        Self { findings, edited, rules_version: policy.version() }
    }

    /// The [`Policy::version`] that it passed.
    pub fn rules_version(&self) -> i32 {
        self.rules_version
    }

    pub fn as_str(&self) -> &str {
        &self.edited.text
    }

    pub fn into_string(self) -> String {
        self.edited.text
    }

    /// One item for each marker that this call made, in the order of the text. A path made relative has none.
    pub fn findings(&self) -> &[Kind] {
        &self.findings
    }

    /// Returns the same findings as [`Redaction::findings`], each with its range in the input.
    pub fn spans(&self) -> impl Iterator<Item = Span<'_>> {
        self.changes().iter().filter_map(|Change { source, output, kind }| {
            let kind = (*kind)?;
            let name = &self.as_str()[output.start + marker::OPENING.len()..output.end - 1];
            Some(Span { range: source.clone(), kind, name })
        })
    }

    /// Maps an offset in the input to one in this text. An offset inside a finding maps to the end of its marker.
    pub fn offset_of(&self, source: usize) -> usize {
        let before = &self.changes()[..self.changes().partition_point(|change| change.source.start < source)];
        before.last().map_or(source, |change| change.output.end + source.saturating_sub(change.source.end))
    }

    /// The reverse of [`Redaction::offset_of`].
    pub fn source_offset(&self, offset: usize) -> usize {
        let before = &self.changes()[..self.changes().partition_point(|change| change.output.start < offset)];
        before.last().map_or(offset, |change| change.source.end + offset.saturating_sub(change.output.end))
    }

    pub(crate) fn changes(&self) -> &[Change] {
        &self.edited.changes
    }
}

impl fmt::Debug for Redaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redaction").field("bytes", &self.as_str().len()).field("findings", &self.findings).finish()
    }
}
