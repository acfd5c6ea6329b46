//! Weighs what leads up to a value against the value's shape.

use std::ops::Range;

use super::{
    label::Label,
    shape::Shape,
    words::{ENGLISH, is_cased},
    written::{self, Written, ends_line, is_decoration, is_gap},
};
use crate::secret::{
    MAX_REREAD, message,
    name::{self, Name},
    value,
};

/// The last thing before a value that ties it to its label.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Joint {
    #[default]
    None,
    /// A word such as "is".
    Link,
    Dash,
    Colon,
    Equals,
    /// The border of a table's cell.
    Cell,
}

/// What lies between a label and a possible value.
#[derive(Default)]
pub(super) struct Lead {
    pub joint: Joint,
    /// The number of words, without links and asides.
    pub words: usize,
    /// The last word was one such as "for", so the next is a user or a system.
    pub names_owner: bool,
    /// Another clause has begun.
    pub is_distant: bool,
    /// It has more than ASCII spaces and punctuation, so it is no assignment in code.
    pub is_unusual: bool,
}

impl Lead {
    /// Returns the range of the secret, if `written` is one or starts one.
    pub fn secret(&self, text: &str, label: &Label, written: &Written) -> Option<Range<usize>> {
        let is_setting = label.name == Name::Password && self.words == 0 && self.is_setting(text, label);
        if is_setting && let Some(phrase) = self.phrase(text, label, written) {
            return Some(phrase);
        }
        let after = &text[written.end..];
        // The type in `const DATA_MDP: Kind20 = 3`.
        if self.joint == Joint::Colon && after.starts_with(" = ") {
            return None;
        }
        let shape = Shape::of(written.value);
        let is_secret = if self.is_assignment(text, label, written) {
            // The rules for assignments take `Summer24,` for a type.
            let is_variable = name::mentions_credential(written.value) || written.value.contains(['_', '.']);
            let is_mixed = shape == Shape::Scrambled || (shape == Shape::Chosen && !is_variable);
            is_mixed && label.name == Name::Password && self.joint == Joint::Colon && written.end == written.range.end
        } else if written.is_quoted && shape < Shape::Chosen && label.name == Name::Password {
            let is_named = matches!(self.joint, Joint::Link | Joint::Colon | Joint::Equals) && !self.is_distant;
            let is_close =
                self.words == 0 || self.joint == Joint::Link || shape == Shape::Words && written.value.contains(' ');
            let is_value =
                written.value.chars().count() >= 4 && written.value.contains(is_cased) || shape > Shape::Other;
            is_named
                && is_close
                && is_value
                && !message::is_known(written.value)
                && value::secret_in(Name::Password, written.value).is_some()
        } else {
            self.admits(shape, text, label, written.value, after)
        };
        is_secret.then(|| written.whole(text))
    }

    fn admits(&self, shape: Shape, text: &str, label: &Label, value: &str, after: &str) -> bool {
        let is_joined = self.joint != Joint::None;
        let is_adjacent = self.words == 0 && !self.is_distant;
        // `password.txt2` and `key-Ab3dE4` are single names, and `EC_KEY d2i_key` declares one.
        let is_attached =
            !text[label.range.end..].trim_start_matches(['*', '`']).starts_with(|c| is_gap(c) || !c.is_ascii());
        if !is_joined && (value.contains('_') || is_attached && text[label.range.clone()].ends_with(is_cased)) {
            return false;
        }
        let is_password = label.name == Name::Password;
        let is_trailing =
            is_password && !self.names_owner && !value.bytes().all(|b| b.is_ascii_hexdigit() || b == b'-');
        match shape {
            Shape::Other | Shape::Words => false,
            Shape::ShortNumber => is_password && is_joined && is_adjacent && ends_clause(after, true),
            Shape::Chosen if is_password => {
                // Russian and Arabic need no verb.
                let needs_no_link = !text[label.range.clone()].contains(|c: char| c.is_ascii_alphabetic());
                let is_last = needs_no_link && is_trailing && ends_clause(after, false);
                !self.is_distant && (is_joined || is_adjacent || is_last)
            }
            Shape::Chosen => label.name == Name::Key && is_joined && !self.is_distant && value.contains(is_cased),
            Shape::Scrambled if is_password => is_joined || is_adjacent || (is_trailing && ends_clause(after, true)),
            Shape::Scrambled => is_adjacent || (is_joined && !self.is_distant),
        }
    }

    /// Whether the rules for assignments have judged this value, knowing more about code.
    fn is_assignment(&self, text: &str, label: &Label, written: &Written) -> bool {
        let has_usual_marks =
            text[label.range.end..written.range.start].is_ascii() && !text[..written.range.start].ends_with(['*', '_']);
        let is_operator = matches!(self.joint, Joint::Colon | Joint::Equals)
            || text[label.range.end..written.range.start].contains("=>");
        label.is_name && is_operator && !self.is_unusual && has_usual_marks
    }

    /// Whether the label starts its line and has a colon, or has a cell of its own.
    fn is_setting(&self, text: &str, label: &Label) -> bool {
        let before = written::line_before(text, label.range.start);
        match self.joint {
            Joint::Colon => before.chars().all(is_decoration) && !before.starts_with([' ', '\t', '#']),
            Joint::Equals => before.is_empty() && !text[label.range.end..].starts_with(' ') && !label.is_name,
            Joint::Cell => before.trim_matches(is_decoration) == "|",
            _ => false,
        }
    }

    /// Returns the range of plain words that are all the rest of the line, or of a row's second and last cell.
    fn phrase(&self, text: &str, label: &Label, written: &Written) -> Option<Range<usize>> {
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
        let is_judged = (is_single || written.is_quoted) && self.is_assignment(text, label, written);
        let is_phrase = is_likely && !is_judged && words.len() >= written.value.len() && ends_line(after);
        (is_phrase && Shape::of(words) == Shape::Words).then_some(start..start + words.len())
    }

    /// Whether a line that ends here leaves its value to the next.
    pub fn awaits_value(&self, text: &str, label: &Label) -> bool {
        match self.joint {
            Joint::None => {
                label.name != Name::Doubtful && self.words == 0 && !self.is_distant && is_heading(text, label)
            }
            Joint::Cell | Joint::Equals => false,
            Joint::Link | Joint::Dash | Joint::Colon => true,
        }
    }

    /// Whether a value that starts a later line is the label's.
    pub fn admits_below(&self, text: &str, label: &Label, written: &Written) -> bool {
        let is_alone = ends_line(&text[written.end..]);
        let is_password = label.name == Name::Password;
        let is_named = is_password && is_alone && self.words == 0 && self.joint != Joint::None && !self.is_distant;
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

/// Whether the label is alone on its line, or has one word before it.
fn is_heading(text: &str, label: &Label) -> bool {
    let before = written::line_before(text, label.range.start).trim_matches(is_decoration);
    before.chars().all(|c| c.is_alphanumeric() || c == '-')
}

/// Whether a clause ends here. `or_script` also counts a change of script, as before the verb that ends a Hindi or
/// Japanese sentence.
fn ends_clause(after: &str, or_script: bool) -> bool {
    let next = after.trim_start_matches(is_gap).chars().next();
    next.is_none_or(|c| "\n\r.,;!。，、！،।".contains(c) || (or_script && c.is_alphabetic() && !is_cased(c)))
}
