//! What a rule reports: a range of the text, and what to put there.

use std::{ops::Range, sync::Arc};

use crate::Kind;

pub(crate) struct Finding {
    pub range: Range<usize>,
    pub with: Replacement,
}

pub(crate) enum Replacement {
    Marker {
        kind: Kind,
        /// A custom pattern's name, written in place of the kind's.
        name: Option<Arc<str>>,
        /// Written on both sides of the marker. It makes a string of what was a JSON number.
        quote: String,
    },
    /// What is left of a project's root, or the number that tells two keys apart. It never needs escaping.
    Text(String),
}

impl Finding {
    pub fn new(range: Range<usize>, kind: Kind) -> Self {
        Self { range, with: Replacement::Marker { kind, name: None, quote: String::new() } }
    }

    pub fn named(range: Range<usize>, name: Arc<str>) -> Self {
        Self { range, with: Replacement::Marker { kind: Kind::Custom, name: Some(name), quote: String::new() } }
    }

    pub fn text(range: Range<usize>, text: impl Into<String>) -> Self {
        Self { range, with: Replacement::Text(text.into()) }
    }

    pub fn quoted(mut self, mark: &str) -> Self {
        if let Replacement::Marker { quote, .. } = &mut self.with {
            mark.clone_into(quote);
        }
        self
    }
}

/// Sorts findings and joins those that overlap. The first to start names the kind; on a tie, the earlier rule does.
pub(crate) fn merge(mut found: Vec<Finding>) -> Vec<Finding> {
    found.sort_by_key(|finding| finding.range.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps && next.range.end > kept.range.end {
            kept.range.end = next.range.end;
            // More than a root goes, so a marker has to say so.
            if matches!(kept.with, Replacement::Text(_)) {
                std::mem::swap(&mut kept.with, &mut next.with);
            }
        }
        overlaps
    });
    found
}
