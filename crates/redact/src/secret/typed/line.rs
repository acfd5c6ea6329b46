//! The rules that rest on how lines are laid out: a value that is all the rest of its line, or is on a later one.

use std::ops::Range;

use super::{
    generated::is_generated,
    label::Label,
    lead::{Joint, Lead},
    shape::Shape,
    words::{ENGLISH, is_cased},
    written::{self, Written, ends_line, is_decoration, is_gap},
};
use crate::secret::{MAX_REREAD, name::Name};

/// The words that say which password a line gives, as in "Temporary password:".
const KINDS: &str = "account admin administrator app backup computer current database db email guest home initial \
                     laptop login mail master meeting my network new office old one-time our pdf root router server \
                     shared sudo temp temporary the user vpn wi-fi wifi wireless wlan your zip zoom";

impl Lead {
    /// Whether the label, with any words for its kind, starts its line and has a colon, or has a cell of its own.
    pub fn is_setting(&self, text: &str, label: &Label) -> bool {
        let before = written::line_before(text, label.range.start);
        match self.joint {
            Joint::Colon => {
                (before.chars().all(is_decoration) || has_kind(before)) && !before.starts_with([' ', '\t', '#'])
            }
            Joint::Equals => before.is_empty() && !text[label.range.end..].starts_with(' ') && !label.is_name,
            Joint::Cell => before.trim_matches(is_decoration) == "|",
            _ => false,
        }
    }

    /// Returns the range of plain words that are all the rest of the line, or of a row's second and last cell.
    pub fn phrase(&self, text: &str, label: &Label, written: &Written) -> Option<Range<usize>> {
        let start = written.range.start;
        let near = &text[start..text.floor_char_boundary(start + MAX_REREAD)];
        let words = near.split(|c: char| !(is_cased(c) || c == ' ' || c == '-')).next()?.trim_end();
        let after = text[(start + words.len()).max(written.end)..].trim_start_matches(is_gap);
        let after = if self.joint == Joint::Cell { after.strip_prefix('|')? } else { after };
        let is_single = !words.contains([' ', '-']);
        // A header's cells have capitals, and only English has enough known words to tell a phrase from a sentence.
        let is_likely = if is_single {
            self.joint != Joint::Cell || words.starts_with(char::is_lowercase)
        } else {
            label.language == ENGLISH && words.is_ascii() && label.range.len() >= "password".len()
        };
        let has_kind = has_kind(written::line_before(text, label.range.start));
        // A report gives a state, as in "Root password: locked".
        if has_kind && (words.ends_with("ed") || words.ends_with("able")) && is_single {
            return None;
        }
        let is_judged = (is_single && !has_kind || written.is_quoted) && self.is_assignment(text, label, written);
        let is_phrase = is_likely && !is_judged && words.len() >= written.value.len() && ends_line(after);
        (is_phrase && Shape::of(words) == Shape::Words).then_some(start..start + words.len())
    }

    /// Whether a line that ends here leaves its value to the next.
    pub fn awaits_value(&self, text: &str, label: &Label) -> bool {
        match self.joint {
            Joint::None => {
                label.name != Name::Doubtful && self.words == 0 && !self.is_distant && is_heading(text, label)
            }
            Joint::Cell => self.closes_element && self.words == 0 && label.name != Name::Doubtful,
            Joint::Equals => false,
            Joint::Link | Joint::Dash | Joint::Colon => true,
        }
    }

    /// Whether a value that starts a later line is the label's.
    pub fn admits_below(&self, text: &str, label: &Label, written: &Written) -> bool {
        let is_alone = ends_line(&text[written.end..]);
        let is_password = label.name == Name::Password;
        let is_named = is_password && is_alone && self.words == 0 && self.joint != Joint::None && !self.is_distant;
        if is_password && is_alone && is_generated(written.value) {
            return true;
        }
        match Shape::of(written.value) {
            Shape::Scrambled => is_alone || (is_password && text[written.end..].starts_with([' ', ','])),
            Shape::Chosen => {
                is_alone && label.name != Name::Doubtful && (is_password || written.value.contains(is_cased))
            }
            Shape::ShortNumber => is_named,
            // In code and YAML, what follows a colon is indented.
            Shape::Words => {
                is_named
                    && is_heading(text, label)
                    && written.value.starts_with(char::is_lowercase)
                    && !written::line_before(text, written.range.start).starts_with([' ', '\t', '-'])
            }
            Shape::Other => false,
        }
    }
}

/// Whether all that comes before a label in its line is words for its kind.
fn has_kind(before: &str) -> bool {
    let is_kind = |word: &str| KINDS.split(' ').any(|kind| kind.eq_ignore_ascii_case(word));
    before.trim_start_matches(is_decoration).strip_suffix(' ').is_some_and(|words| words.split(' ').all(is_kind))
}

/// Whether the label is alone on its line, or has one word before it.
fn is_heading(text: &str, label: &Label) -> bool {
    let before = written::line_before(text, label.range.start).trim_matches(is_decoration);
    before.chars().all(|c| c.is_alphanumeric() || c == '-')
}
