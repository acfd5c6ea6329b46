//! Applies findings to text, and tracks which bytes of the original text each change replaces.

use std::ops::Range;

use crate::{Finding, Kind, finding::Replacement, marker};

/// One replacement. Between two changes, the edited text and the original are the same.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Change {
    pub source: Range<usize>,
    pub output: Range<usize>,
    /// Set if the output is a marker.
    pub kind: Option<Kind>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Edited {
    pub text: String,
    pub changes: Vec<Change>,
}

/// Applies the findings to `text`. `found` must be merged, and `earlier` are the changes that produced `text`. A
/// finding absorbs the earlier changes that it overlaps.
pub(crate) fn apply(text: &str, earlier: &[Change], found: &[Finding]) -> Edited {
    let mut edited = Edited { text: String::with_capacity(text.len()), changes: Vec::new() };
    let mut earlier = earlier.iter().peekable();
    let mut last = None;
    let mut copied = 0;
    for finding in found.iter().map(Some).chain([None]) {
        let range = finding.map_or(text.len()..text.len(), |finding| finding.range.clone());
        let mut start = range.start.max(copied);
        let mut end = range.end.max(copied);
        while let Some(change) = earlier.next_if(|change| change.output.end <= start) {
            let at = edited.text.len() + change.output.start - copied;
            edited.changes.push(Change { output: at..at + change.output.len(), ..change.clone() });
            last = Some(change);
        }
        start = earlier.peek().map_or(start, |change| change.output.start.min(start));
        let source_start = source_offset(last, start);
        while let Some(change) = earlier.next_if(|change| change.output.start < end) {
            end = end.max(change.output.end);
            last = Some(change);
        }
        edited.text.push_str(&text[copied..start]);
        copied = end;
        if let Some(finding) = finding {
            edited.replace(source_start..source_offset(last, end), &finding.with);
        }
    }
    edited
}

/// Returns where `at` was in the original text, given the last change before it.
fn source_offset(last: Option<&Change>, at: usize) -> usize {
    last.map_or(at, |change| change.source.end + at - change.output.end)
}

impl Edited {
    fn replace(&mut self, source: Range<usize>, with: &Replacement) {
        match with {
            Replacement::Text(text) => self.write(source, &[text], None),
            Replacement::Marker { kind, name, quote } => {
                self.write(source.start..source.start, &[quote], None);
                self.write(
                    source.clone(),
                    &[marker::OPENING, name.as_deref().unwrap_or(kind.name()), "]"],
                    Some(*kind),
                );
                self.write(source.end..source.end, &[quote], None);
            }
        }
    }

    fn write(&mut self, source: Range<usize>, parts: &[&str], kind: Option<Kind>) {
        let start = self.text.len();
        self.text.extend(parts.iter().copied());
        let output = start..self.text.len();
        if !(source.is_empty() && output.is_empty()) {
            self.changes.push(Change { source, output, kind });
        }
    }
}
