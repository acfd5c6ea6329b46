//! What a detection rule reports: a range of the text, and what to replace it with.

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
        /// Written on both sides of the marker, so that what was a JSON number becomes a valid string.
        quote: String,
    },
    /// Plain text: what replaces a project's root, or the suffix that keeps two JSON keys distinct. It never needs
    /// escaping.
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

/// Sorts findings and joins those that overlap. The one that starts first decides the kind, and on a tie the one that
/// was found first.
pub(crate) fn merge(mut found: Vec<Finding>) -> Vec<Finding> {
    found.sort_by_key(|finding| finding.range.start);
    found.dedup_by(|next, kept| {
        let overlaps = next.range.start < kept.range.end;
        if overlaps && next.range.end > kept.range.end {
            kept.range.end = next.range.end;
            // The joined finding removes more than a project's root, so it needs a marker.
            if matches!(kept.with, Replacement::Text(_)) {
                std::mem::swap(&mut kept.with, &mut next.with);
            }
        }
        overlaps
    });
    found
}
