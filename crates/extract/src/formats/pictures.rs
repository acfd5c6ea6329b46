//! Keeps out of the sections the pictures and other files that a text holds in base64.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::{Extracted, Section, outline::without_blank_lines};

/// The shortest string that is taken for a file with nothing to say so. A key or a digest is shorter.
const BARE_BYTES: usize = 1024;

/// What follows `base64,` in a data URL, and a quoted string of nothing but base64. JSON may escape the slashes.
static BASE64: LazyLock<Regex> = LazyLock::new(|| {
    let digits = r"(?:[A-Za-z0-9+/]|\\/|\\u002[bB])+=*";
    Regex::new(&format!(
        r#";base64,{digits}(?:(?:\r?\n|\\n)[A-Za-z0-9+/=]{{40,}})*|"{digits}(?:\\n{digits})*(?:\\n)?""#
    ))
    .expect("the pattern is valid")
});

/// Puts spaces in place of the base64, so that offsets still count in the file. Returns where it was.
pub fn blank(text: &mut String) -> Vec<Range<usize>> {
    let is_mixed = |run: &str| {
        [u8::is_ascii_uppercase, u8::is_ascii_lowercase, u8::is_ascii_digit]
            .iter()
            .all(|is| run.as_bytes().iter().any(is))
    };
    let data = |found: regex::Match| match found.as_str().strip_prefix(";base64,") {
        Some(data) => Some(found.end() - data.len()..found.end()),
        None => (found.len() >= BARE_BYTES && is_mixed(found.as_str())).then(|| found.start() + 1..found.end() - 1),
    };
    let blanks = Vec::from_iter(BASE64.find_iter(text).filter_map(data));
    blanks.iter().for_each(|blank| text.replace_range(blank.clone(), &" ".repeat(blank.len())));
    blanks
}

/// Divides the sections at each of the `blanks`.
pub fn divide_at(blanks: &[Range<usize>], Extracted { text, sections, .. }: &mut Extracted) {
    if blanks.is_empty() {
        return;
    }
    let mut blanks = blanks.iter().peekable();
    let mut divided = Vec::new();
    for section in &*sections {
        let mut add = |range| divided.push(Section { range: without_blank_lines(text, range), ..section.clone() });
        let mut start = section.range.start;
        while let Some(blank) = blanks.next_if(|blank| blank.start < section.range.end) {
            add(start..blank.start.max(start));
            start = blank.end.clamp(start, section.range.end);
        }
        add(start..section.range.end);
    }
    divided.retain(|section| !section.range.is_empty());
    *sections = divided;
}
