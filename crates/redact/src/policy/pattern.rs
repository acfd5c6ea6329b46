//! A tenant's own regular expressions.

use std::{ops::Range, sync::Arc};

use regex_automata::{Input, meta::Regex, nfa::thompson::WhichCaptures};
use regex_syntax::hir::{Hir, HirKind};

use super::{
    PolicyError,
    error::within,
    limits::{self, MATCH_BYTES},
};
use crate::{Finding, Kind, markers};

#[derive(Default)]
pub(super) struct Patterns(Vec<Pattern>);

struct Pattern {
    name: Arc<str>,
    regex: Regex,
    /// Whether the pattern tests the characters next to its match, as `\b` does.
    looks_around: bool,
}

impl Patterns {
    pub fn new(patterns: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Result<Self, PolicyError> {
        let mut compiled: Vec<Pattern> = Vec::new();
        for (position, (name, source)) in (1..).zip(patterns) {
            within(position, limits::PATTERNS, "patterns")?;
            let name = name.as_ref();
            let is_spelled_well = name.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
            if !is_spelled_well || !(1..=limits::PATTERN_NAME_BYTES).contains(&name.len()) {
                return Err(PolicyError::PatternName { position });
            }
            if Kind::built_in().any(|kind| kind.name() == name) || compiled.iter().any(|other| *other.name == *name) {
                return Err(PolicyError::PatternNameTaken { name: name.into() });
            }
            compiled.push(Pattern::new(name, source.as_ref())?);
        }
        Ok(Self(compiled))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds each pattern's matches to `found`. It skips markers, or a pattern could match the markers that it made.
    pub fn scan(&self, text: &str, found: &mut Vec<Finding>) {
        if self.is_empty() {
            return;
        }
        let mut from = 0;
        for marker in markers(text).chain(std::iter::once(text.len()..text.len())) {
            self.0.iter().for_each(|pattern| pattern.scan(text, from..marker.start, found));
            from = marker.end;
        }
    }
}

impl Pattern {
    fn new(name: &str, source: &str) -> Result<Self, PolicyError> {
        let too_large = || PolicyError::PatternTooLarge { name: name.into() };
        if source.len() > limits::PATTERN_BYTES {
            return Err(too_large());
        }
        let hir = regex_syntax::parse(source).map_err(|error| syntax_error(name, &error))?;
        let shortest = hir.properties().minimum_len().unwrap_or(0);
        if shortest == 0 {
            return Err(PolicyError::PatternMatchesEmpty { name: name.into() });
        }
        if shortest > MATCH_BYTES || elements(&hir) > limits::PATTERN_ELEMENTS {
            return Err(too_large());
        }
        let config = Regex::config()
            .nfa_size_limit(Some(limits::COMPILED_PATTERN_BYTES))
            .which_captures(WhichCaptures::Implicit);
        let regex = Regex::builder().configure(config).build_from_hir(&hir).map_err(|_| too_large())?;
        Ok(Self { name: name.into(), regex, looks_around: !hir.properties().look_set().is_empty() })
    }

    /// Finds the pattern's matches, one window of the text at a time. One search is linear, but it can read far past
    /// the match that it returns, as `a.*z|a` does. Without windows, finding every match would be quadratic.
    fn scan(&self, text: &str, within: Range<usize>, found: &mut Vec<Finding>) {
        let mut at = within.start;
        while at < within.end {
            let end = text.floor_char_boundary(at + 2 * MATCH_BYTES + 4).min(within.end);
            let sure = if end == within.end { end } else { text.floor_char_boundary(at + MATCH_BYTES) };
            let Some(range) = self.regex.find(Input::new(text).range(at..end)).map(|found| found.range()) else {
                at = sure;
                continue;
            };
            if range.start >= sure {
                at = sure;
                continue;
            }
            at = range.end;
            // Ignore a match that may rely on a marker's bracket, which is a word boundary that the original text did
            // not have.
            let touches_marker = (range.start == within.start && within.start > 0)
                || (range.end == within.end && within.end < text.len());
            if !(self.looks_around && touches_marker) {
                found.push(Finding::named(range, self.name.clone()));
            }
        }
    }
}

/// Converts a syntax error. The parser's own message quotes the pattern, so only its kind and offset are kept.
fn syntax_error(name: &str, error: &regex_syntax::Error) -> PolicyError {
    let (offset, problem) = match error {
        regex_syntax::Error::Parse(error) => (error.span().start.offset, error.kind().to_string()),
        regex_syntax::Error::Translate(error) => (error.span().start.offset, error.kind().to_string()),
        _ => (0, "it cannot be parsed".to_owned()),
    };
    PolicyError::PatternSyntax { name: name.into(), offset, problem }
}

/// How many positions a search may have to follow at once.
fn elements(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Empty | HirKind::Class(_) | HirKind::Look(_) => 1,
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).chars().count(),
        HirKind::Capture(capture) => elements(&capture.sub),
        HirKind::Repetition(repeat) => {
            elements(&repeat.sub).saturating_mul(repeat.max.unwrap_or(repeat.min).max(1) as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(elements).fold(0, usize::saturating_add)
        }
    }
}
