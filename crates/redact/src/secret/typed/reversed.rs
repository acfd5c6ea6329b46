//! Finds a password that comes before its label, as in "hunter2 is my password".

use std::ops::Range;

use super::{label::Label, shape::Shape, words::ENGLISH, written};
use crate::{Pattern, compile, secret::name::Name};

/// A value, and the words from it to the label.
static LEAD: Pattern = Pattern::new(|| {
    compile(r"(?:^| )([^ ]+) (?:is|was|as|for) (?:my|the|our|your|his|her|their) (?:[A-Za-z-]{1,12} ){0,2}$")
});

/// What follows a label that is a noun of its own, unlike the one in "my password manager".
static CLOSE: Pattern = Pattern::new(|| compile(r"^(?:$|[\r\n.,;!)]| (?:for|to|on|and|but|now|when|if|so) )"));

pub(super) fn secret(text: &str, label: &Label) -> Option<Range<usize>> {
    let before = written::line_before(text, label.range.start);
    if label.language != ENGLISH
        || label.name == Name::Doubtful
        || !before.ends_with(' ')
        || !CLOSE.is_match(&text[label.range.end..])
    {
        return None;
    }
    let word = LEAD.captures(before)?.get(1)?;
    let start = label.range.start - before.len() + word.start();
    let is_whole = start == 0 || text[..start].ends_with([' ', '\n']);
    value_in(word.as_str()).filter(|_| is_whole).map(|value| start + value.start..start + value.end)
}

/// Returns where the first word starts that a label could still follow.
pub(super) fn first_open(text: &str) -> Option<usize> {
    // The label and the word after it need room too.
    let from = text.ceil_char_boundary(text.len().saturating_sub(super::LOOK_BACK + 24));
    let line = text[from..].rsplit('\n').next()?;
    let mut start = text.len() - line.len();
    line.split(' ').find_map(|word| {
        let at = start;
        start += word.len() + 1;
        let rest = text.get(start..).unwrap_or("");
        let can_follow =
            ["is ", "was ", "as ", "for "].iter().any(|link| rest.starts_with(link) || link.starts_with(rest));
        value_in(word).filter(|_| can_follow).map(|_| at)
    })
}

fn value_in(word: &str) -> Option<Range<usize>> {
    let written = written::read(word, 0, "");
    (written.end == word.len() && Shape::of(written.value) >= Shape::Chosen).then_some(written.range)
}
