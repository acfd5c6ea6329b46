//! Markers: the text that replaces a finding.

use std::{borrow::Cow, ops::Range};

use crate::{Pattern, compile};

/// How every marker starts.
pub const OPENING: &str = "[REDACTED:";

// Any name matches, because stored text can come from a release that knows more kinds.
static MARKER: Pattern = Pattern::new(|| compile(r"\[REDACTED:[a-z_]{1,32}\]"));

/// Replaces each marker with a space, so that an index never matches one marker with another.
pub fn without_markers(text: &str) -> Cow<'_, str> {
    MARKER.replace_all(text, " ")
}

/// Where the markers are in `text`.
pub fn markers(text: &str) -> impl Iterator<Item = Range<usize>> {
    MARKER.find_iter(text).map(|marker| marker.range())
}
