//! Weighs what leads up to a value against the value's shape.

use std::ops::Range;

use super::{
    generated::is_generated,
    label::Label,
    memorable,
    shape::Shape,
    words::is_cased,
    written::{Written, is_gap},
};
use crate::secret::{
    message,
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
    /// It has a question mark, so an answer can follow.
    pub is_question: bool,
    /// It has the closing tag of an HTML cell.
    pub closes_element: bool,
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
        if label.name == Name::Password && self.names_outright(text, label, written) {
            return Some(written.whole(text));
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

    /// Whether the value is a password that could be taken for code or prose, and the text leaves no doubt.
    fn names_outright(&self, text: &str, label: &Label, written: &Written) -> bool {
        // Minified code and regular expressions have no space after their operators.
        let is_code =
            text[..written.range.start].ends_with([':', '=', '|']) || self.joint == Joint::Equals && label.is_name;
        if self.joint == Joint::None || self.is_distant || is_code {
            return false;
        }
        let is_said = self.joint == Joint::Link;
        let is_own = || {
            text[label.range.clone()].ends_with("phrase")
                || ["my ", "My "].iter().any(|my| text[..label.range.start].ends_with(my))
        };
        is_generated(written.value)
            || (is_said || self.is_setting(text, label)) && memorable::is_bracketed(written.value)
            || is_said
                && memorable::is_hyphenated(written.value, if is_own() { 3 } else { 4 })
                && (is_own() || ends_clause(&text[written.end..], false))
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
            // `pw` is also a width.
            _ if label.range.len() <= "pw".len() && !value.contains(is_cased) => false,
            Shape::Other | Shape::Words => false,
            Shape::ShortNumber => is_password && is_joined && is_adjacent && ends_clause(after, true),
            Shape::Chosen if is_password => {
                // Russian and Arabic need no verb.
                let needs_no_link = !text[label.range.clone()].contains(|c: char| c.is_ascii_alphabetic());
                let is_last = needs_no_link && is_trailing && ends_clause(after, false);
                !self.is_distant && (is_joined || is_adjacent || is_last)
            }
            Shape::Chosen => {
                let is_assigned = label.is_name && is_adjacent && matches!(self.joint, Joint::Colon | Joint::Equals);
                (is_assigned || label.name == Name::Key && is_joined && !self.is_distant) && value.contains(is_cased)
            }
            Shape::Scrambled if is_password => is_joined || is_adjacent || (is_trailing && ends_clause(after, true)),
            Shape::Scrambled => is_adjacent || (is_joined && (!self.is_distant || self.joint == Joint::Dash)),
        }
    }

    /// Whether the rules for assignments have judged this value, knowing more about code.
    pub fn is_assignment(&self, text: &str, label: &Label, written: &Written) -> bool {
        let has_usual_marks = text[label.range.end..written.range.start].is_ascii()
            && !text[..written.range.start].ends_with(['*', '_', '|']);
        let is_operator = matches!(self.joint, Joint::Colon | Joint::Equals)
            || text[label.range.end..written.range.start].contains("=>");
        label.is_name && is_operator && !self.is_unusual && has_usual_marks
    }
}

/// Whether a clause ends here. `or_script` also counts a change of script, as before the verb that ends a Hindi or
/// Japanese sentence.
pub(super) fn ends_clause(after: &str, or_script: bool) -> bool {
    let next = after.trim_start_matches(is_gap).chars().next();
    next.is_none_or(|c| "\n\r.,;!。，、！،।".contains(c) || (or_script && c.is_alphabetic() && !is_cased(c)))
}
