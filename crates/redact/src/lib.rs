//! Finds secrets in text and replaces each with `[REDACTED:<kind>]`.
//!
//! Only a finding's bytes change, valid JSON stays valid, a second call changes nothing, and time is linear in the
//! text. Each rule reports byte ranges, and only this file edits.

mod assignment;
mod extent;
mod formats;
mod json;
mod marker;
mod name;
mod position;
mod value;

use std::{fmt, ops::Range, sync::LazyLock};

use regex::Regex;

pub use marker::{Kind, markers, without_markers};

/// Stored beside redacted text. It goes up whenever a released rule changes what it finds.
pub const RULES_VERSION: i16 = 1;

/// A marker can change how its neighbours read, so edited text is scanned again. The bound keeps time linear.
const MAX_PASSES: usize = 8;

/// Text that has passed redaction. Only [`redact`] can make one.
#[derive(Clone, PartialEq, Eq)]
pub struct Redacted {
    text: String,
    findings: Vec<Kind>,
}

impl Redacted {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn into_string(self) -> String {
        self.text
    }

    /// One item for each marker that this call made, in the order of the text.
    pub fn findings(&self) -> &[Kind] {
        &self.findings
    }
}

impl fmt::Debug for Redacted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Redacted").field("bytes", &self.text.len()).field("findings", &self.findings).finish()
    }
}

/// Replaces every secret and URL credential in `text` with a marker.
pub fn redact(text: &str) -> Redacted {
    let mut text = text.to_owned();
    let mut markers = Vec::new();
    for _ in 0..MAX_PASSES {
        let found = json::scan(&text, 0);
        if found.is_empty() {
            break;
        }
        (text, markers) = replace(&text, &found, &markers);
    }
    Redacted { text, findings: markers.into_iter().map(|(_, kind)| kind).collect() }
}

struct Finding {
    range: Range<usize>,
    kind: Kind,
    /// Written on both sides of the marker. It makes a string of what was a JSON number.
    quote: String,
}

impl Finding {
    fn new(range: Range<usize>, kind: Kind) -> Self {
        Self { range, kind, quote: String::new() }
    }
}

/// Applies every rule to text that is not a JSON document.
fn scan_plain(text: &str) -> Vec<Finding> {
    let mut found = Vec::new();
    position::scan(text, &mut found);
    assignment::scan(text, &mut found);
    formats::scan(text, &mut found);
    found
}

/// Sorts findings and joins those that overlap. The first to start names the kind; on a tie, the earlier rule does.
fn merge(mut found: Vec<Finding>) -> Vec<Finding> {
    found.sort_by_key(|finding| finding.range.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps {
            kept.range.end = kept.range.end.max(next.range.end);
        }
        overlaps
    });
    found
}

/// Returns the edited text and where each marker starts in it, including the `earlier` ones that no finding covers.
fn replace(text: &str, found: &[Finding], earlier: &[(usize, Kind)]) -> (String, Vec<(usize, Kind)>) {
    let mut edited = String::with_capacity(text.len());
    let mut markers = Vec::new();
    let mut earlier = earlier.iter().peekable();
    let mut copied = 0;
    for finding in found.iter().map(Some).chain([None]) {
        let until = finding.map_or(text.len(), |finding| finding.range.start);
        while let Some(&(at, kind)) = earlier.next_if(|(at, _)| *at < until) {
            if at >= copied {
                markers.push((edited.len() + at - copied, kind));
            }
        }
        edited.push_str(&text[copied..until]);
        if let Some(Finding { range, kind, quote }) = finding {
            markers.push((edited.len() + quote.len(), *kind));
            edited.extend([quote, marker::OPENING, kind.name(), "]", quote]);
            copied = range.end;
        }
    }
    (edited, markers)
}

type Pattern = LazyLock<Regex>;

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the built-in patterns are valid")
}
