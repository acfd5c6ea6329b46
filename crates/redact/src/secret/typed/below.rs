//! Finds a value on a later line than its label: alone, in an answer, or in the next cell of an HTML table.

use std::ops::Range;

use super::{
    generated::is_generated,
    label::Label,
    lead::{Joint, Lead},
    shape::Shape,
    written,
};
use crate::{
    Pattern, compile,
    secret::{MAX_REREAD, name::Name},
};

/// How many lines below its label a value can be: there can be blank lines and a code fence between them.
const LINES_BELOW: usize = 4;

/// The tags that open a cell and its text.
static CELL: Pattern =
    Pattern::new(|| compile(r"^<(?:td|dd)(?: [^<>]*)?>(?: *<(?:b|i|em|strong|code|span|p)(?: [^<>]*)?>)* *"));
/// Who answers a question. A word for an answer is captured.
static SPEAKER: Pattern =
    Pattern::new(|| compile(r"^\*{0,2}(?:(A|Ans|Answer|Reply)|[A-Z][a-z]{1,15})\*{0,2}:\*{0,2} +"));

/// Returns the secret on the first line with text after the one that ends at `at`.
pub(super) fn secret(text: &str, mut at: usize, label: &Label, lead: &Lead) -> Option<Range<usize>> {
    for _ in 0..LINES_BELOW {
        let rest = ["\r\n", "\n", "\\n"].iter().find_map(|end| text[at..].strip_prefix(end))?;
        let line = rest[..rest.floor_char_boundary(MAX_REREAD)].lines().next()?;
        at = text.len() - rest.len() + line.len();
        if is_blank_or_fence(line) {
            continue;
        }
        let indented = line.trim_start_matches(written::is_gap);
        let value =
            ["- ", "* ", "> ", "• "].iter().find_map(|bullet| indented.strip_prefix(bullet)).unwrap_or(indented);
        let read = |skipped: usize| written::read(text, at - value.len() + skipped, "");
        if lead.joint == Joint::Cell {
            let written = read(CELL.find(value)?.end());
            let is_secret = Shape::of(written.value) >= Shape::Chosen || is_generated(written.value);
            let is_whole = text[written.end..].trim_start_matches(' ').starts_with("</");
            return (is_secret && is_whole).then(|| written.whole(text));
        }
        let speaker = (lead.is_question && label.name == Name::Password).then(|| SPEAKER.captures(value)).flatten();
        let skipped = speaker.as_ref().map_or(0, |speaker| speaker.get_match().end());
        let written = read(skipped);
        // On a line of its own, the punctuation at a password's end is no sentence's.
        let whole = value[skipped..].trim_end();
        let is_tail = |tail: &str| tail.chars().all(|c| ".,;:)]}>".contains(c));
        if label.name == Name::Password
            && lead.joint != Joint::None
            && whole.strip_prefix(written.value).is_some_and(is_tail)
            && is_generated(whole)
        {
            return Some(written.range.start..written.range.start + whole.len());
        }
        // Any other word before a colon could name a field, so its value must look random.
        let is_random = || Shape::of(written.value) == Shape::Scrambled || is_generated(written.value);
        let is_answer = speaker.is_none_or(|speaker| {
            speaker.get(1).is_some() || written.value.contains(char::is_uppercase) && is_random()
        });
        return (is_answer && lead.admits_below(text, label, &written)).then(|| written.whole(text));
    }
    None
}

/// Whether a value is looked for beyond this line.
pub(crate) fn is_blank_or_fence(line: &str) -> bool {
    let line = line.trim_matches(written::is_gap);
    line.is_empty()
        || line.strip_prefix("```").is_some_and(|language| language.bytes().all(|b| b.is_ascii_alphabetic()))
}
