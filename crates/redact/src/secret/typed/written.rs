//! Reads one value as people write it: bare, in emphasis, or in the quotation marks of any language.

use std::ops::Range;

use super::{generated::is_generated, words::is_cased};
use crate::{
    marker,
    secret::{MAX_REREAD, extent},
};

/// Each opening mark, and those that can close it.
const QUOTES: [(char, &str); 14] = [
    ('"', "\"”"),
    ('\'', "'’"),
    ('“', "”“\""),
    ('”', "”“"),
    ('„', "“”\""),
    ('‘', "’‘'"),
    ('’', "’"),
    ('‚', "‘’"),
    ('«', "»"),
    ('»', "«»"),
    ('‹', "›"),
    ('「', "」"),
    ('『', "』"),
    ('＂', "＂"),
];
const EMPHASIS: [(&str, &str); 10] = [
    ("```", "```"),
    ("`", "`"),
    ("**`", "`**"),
    ("***", "***"),
    ("**", "**"),
    ("*", "*"),
    ("__", "__"),
    ("_", "_"),
    ("||", "||"),
    ("【", "】"),
];

pub(super) struct Written<'a> {
    pub value: &'a str,
    /// Where the value is, without its marks.
    pub range: Range<usize>,
    /// Where its closing mark ends.
    pub end: usize,
    pub is_quoted: bool,
}

/// Reads the value at `at`. A bare one also ends at any of `stops`.
pub(super) fn read<'a>(text: &'a str, at: usize, stops: &str) -> Written<'a> {
    let near = &text[at..text.floor_char_boundary(at + MAX_REREAD)];
    let line = &near[..memchr::memchr2(b'\n', b'\r', near.as_bytes()).unwrap_or(near.len())];
    let written = |range: Range<usize>, end, is_quoted| {
        let range = at + range.start..at + range.end;
        Written { value: &text[range.clone()], range, end: at + end, is_quoted }
    };
    if let Some((range, end)) = quoted(line) {
        return written(range, end, true);
    }
    let emphasized = EMPHASIS.iter().find_map(|(opening, closing)| {
        let (value, after) = line.strip_prefix(opening)?.split_once(closing)?;
        // Marks with more than a word or a plain phrase between them may be no pair.
        let is_phrase = value.trim() == value && value.chars().all(|c| is_cased(c) || c == ' ');
        let is_whole = !value.is_empty() && (is_phrase || !value.contains(char::is_whitespace)) && !starts_word(after);
        // A generated password can start with a mark and have it again.
        let word = bare(line, stops);
        let goes_on = word.len() > line.len() - after.len() + 1 && is_generated(word);
        (is_whole && !goes_on)
            .then(|| written(opening.len()..opening.len() + value.len(), line.len() - after.len(), false))
    });
    emphasized.unwrap_or_else(|| {
        let length = bare(line, stops).len();
        written(0..length, length, false)
    })
}

impl Written<'_> {
    /// Returns the range of the whole value, of which [`read`] takes only a bounded part.
    pub fn whole(&self, text: &str) -> Range<usize> {
        let is_cut = self.end == self.range.end && self.value.len() > MAX_REREAD / 2;
        let end = if is_cut { self.range.start + bare(&text[self.range.start..], "|").len() } else { 0 };
        self.range.start..self.range.end.max(end)
    }
}

/// Returns the range of the quoted text that `line` starts with, and where its closing mark ends.
fn quoted(line: &str) -> Option<(Range<usize>, usize)> {
    let (opening, closings) = QUOTES.iter().find(|(opening, _)| line.starts_with(*opening))?;
    let inside = &line[opening.len_utf8()..];
    // A straight mark before these closes a string in code, and opens none.
    if opening.is_ascii() && inside.starts_with(extent::AFTER_STRING) {
        return None;
    }
    // A mark before a letter is an apostrophe, or is part of the password.
    let mut marks = inside.match_indices(|c| closings.contains(c));
    let (length, closing) = marks.find(|(at, mark)| !starts_word(&inside[at + mark.len()..]))?;
    let value = inside[..length].trim_start();
    let start = opening.len_utf8() + length - value.len();
    Some((start..start + value.trim_end().trim_end_matches('\\').len(), opening.len_utf8() + length + closing.len()))
}

/// Reads up to white space, the end of a string or an element, or a letter of a script that passwords are not typed in.
fn bare<'a>(line: &'a str, stops: &str) -> &'a str {
    let ends = |&(at, c): &(usize, char)| match c {
        '"' | '`' | '\\' => true,
        '<' => line[at..].starts_with("</") || line[at..].starts_with("<br"),
        '\'' => !starts_word(&line[at + 1..]),
        _ => stops.contains(c) || !(c.is_ascii_graphic() || is_in_word(c) || "£§¥€".contains(c)),
    };
    let word = &line[..line.char_indices().find(ends).map_or(line.len(), |(at, _)| at)];
    // The sentence's own punctuation, and the end of what began before the label.
    let word = word.trim_end_matches(['.', ',', ';', ':']);
    let word = word.strip_suffix("**").unwrap_or(word);
    let word = if word.contains(['(', '[', '{', '<']) { word } else { word.trim_end_matches([')', ']', '}', '>']) };
    word.trim_end_matches(['.', ',', ';', ':'])
}

/// A marker counts as the word that it replaced, so that one finding does not uncover another before it.
fn starts_word(text: &str) -> bool {
    text.starts_with(is_in_word) || text.starts_with(marker::OPENING)
}

fn is_in_word(c: char) -> bool {
    is_cased(c) || c.is_ascii_digit() || matches!(c, '０'..='９')
}

/// Whether the character is a space within a line, or one of the invisible marks that come with pasted text.
pub(super) fn is_gap(c: char) -> bool {
    let is_invisible = matches!(c, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}');
    is_invisible || (c.is_whitespace() && !matches!(c, '\n' | '\r'))
}

/// Whether the character can stand around the text of a line, as a bullet or the mark of a heading does.
pub(super) fn is_decoration(c: char) -> bool {
    is_gap(c) || "-*_#>•・【[".contains(c)
}

/// Whether only spaces and a full stop are left of the line.
pub(super) fn ends_line(after: &str) -> bool {
    let rest = after.trim_start_matches(|c| is_gap(c) || c == '.' || c == '。');
    rest.is_empty() || rest.starts_with(['\n', '\r']) || rest.starts_with("\\n")
}

/// Returns the part of a line that comes before `at`, up to a bounded length.
pub(super) fn line_before(text: &str, at: usize) -> &str {
    let near = &text[text.ceil_char_boundary(at.saturating_sub(super::LOOK_BACK))..at];
    near.rsplit('\n').next().unwrap_or(near)
}
