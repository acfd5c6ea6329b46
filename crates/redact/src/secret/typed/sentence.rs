//! Reads from a label to its value, over the words and marks between them.

use std::ops::Range;

use super::{
    generated::is_generated,
    label::Label,
    lead::{Joint, Lead},
    terms,
    words::{self, ENGLISH, Role, is_cased},
    written::{self, is_gap},
};
use crate::{Pattern, compile, marker, secret::name::Name};

/// How far after its label a value can start, in bytes and in words.
pub(super) const REACH: usize = 160;
const REACH_WORDS: usize = 8;

/// Markup that a reader does not see.
static MARKUP: Pattern = Pattern::new(|| compile(r"^(?:</?(?:b|i|em|strong|code|span|p|t[dh]|d[td]|br ?/?)>|&nbsp;)"));

pub(super) enum Outcome {
    Value(Range<usize>),
    /// The line ends here, and its value can be on a later one.
    LineEnds(usize),
    Nothing,
}

pub(super) fn read(text: &str, label: &Label) -> (Lead, Outcome) {
    // Such a label names only a pair of a user and a password.
    if label.name == Name::Parameter {
        return (Lead::default(), Outcome::Nothing);
    }
    let mut reader = Reader { text, label, at: label.range.end, lead: Lead::default(), speaks_of_change: None };
    // The marks that close the label, as in `**Password**` or `"password"`.
    let closes = |c: &char| "*_`\"'”’»」】])".contains(*c);
    reader.at += text[reader.at..].chars().take(3).take_while(closes).map(char::len_utf8).sum::<usize>();
    let outcome = loop {
        if reader.at > label.range.end + REACH || reader.lead.words > REACH_WORDS {
            break Outcome::Nothing;
        }
        if let Some(outcome) = reader.step() {
            break outcome;
        }
    };
    (reader.lead, outcome)
}

struct Reader<'a> {
    text: &'a str,
    label: &'a Label,
    at: usize,
    lead: Lead,
    /// Set when it is first needed.
    speaks_of_change: Option<bool>,
}

impl Reader<'_> {
    /// Reads one mark or word. Returns the outcome, once it is known.
    fn step(&mut self) -> Option<Outcome> {
        let rest = &self.text[self.at..];
        if rest.is_empty() || rest.starts_with(['\n', '\r']) || rest.starts_with("\\n") {
            let awaits = self.lead.awaits_value(self.text, self.label);
            return Some(if awaits { Outcome::LineEnds(self.at) } else { Outcome::Nothing });
        }
        if rest.starts_with(marker::OPENING) {
            return Some(Outcome::Nothing);
        }
        // A generated password can start with a mark that would otherwise join it to its label.
        let starts_value = self.lead.joint != Joint::None
            && rest.starts_with([':', '=', '('])
            && self.text[..self.at].ends_with(' ')
            && is_generated(written::read(self.text, self.at, "|").value);
        if !starts_value && let Some(length) = self.mark(rest) {
            self.at += length;
            return None;
        }
        let stops = match self.lead.joint {
            Joint::None => ":=|",
            Joint::Cell => "|",
            _ => "",
        };
        let mut written = written::read(self.text, self.at, stops);
        // The colons in a time join nothing.
        if self.text[written.end..].starts_with(':') && written.end > self.at {
            let whole = written::read(self.text, self.at, "|");
            written = if terms::is_moment(whole.value) { whole } else { written };
        }
        if let Some(secret) = self.lead.secret(self.text, self.label, &written) {
            return Some(Outcome::Value(secret));
        }
        // Words of other scripts, and those with an apostrophe, are not read as values.
        let near = &rest[..rest.floor_char_boundary(REACH)];
        let is_cased_word = near.starts_with(is_cased);
        let is_in_word = |c: char| if is_cased_word { is_cased(c) || "'’".contains(c) } else { is_caseless(c) };
        let length = (near.len() - near.trim_start_matches(is_in_word).len()).max(written.end - self.at);
        let is_over = matches!(self.lead.joint, Joint::Colon | Joint::Equals | Joint::Cell) && self.lead.words == 0;
        if length == 0 || is_over || written.value.contains(marker::OPENING) || !self.hear(&rest[..length]) {
            return Some(Outcome::Nothing);
        }
        self.at += length;
        None
    }

    /// Reads a space or a mark that can stand between a label and its value, and returns its length.
    fn mark(&mut self, rest: &str) -> Option<usize> {
        let first = rest.chars().next()?;
        let lead = &mut self.lead;
        let alone = |mark: &str| {
            rest.strip_prefix(mark).is_some_and(|after| after.chars().next().is_none_or(char::is_whitespace))
        };
        let joined = lead.joint != Joint::None;
        let (length, joint) = match first {
            '\t' | '|' | '│' | '｜' if !rest.starts_with("||") => {
                (first.len_utf8(), (!joined).then_some(Joint::Cell))
            }
            _ if is_gap(first) => (first.len_utf8(), None),
            '<' | '&' => {
                let markup = MARKUP.find(rest)?.as_str();
                let closes = markup.starts_with("</t") || markup == "</dt>";
                lead.closes_element |= closes;
                (markup.len(), closes.then_some(Joint::Cell))
            }
            '*' | '_' => (["**", "__", "*", "_"].into_iter().find(|mark| alone(mark))?.len(), None),
            '-' | '=' | '/' if ["->", "=>", "--"].into_iter().any(alone) => (2, Some(Joint::Dash)),
            '-' | '/' if alone("-") || alone("/") => (1, Some(Joint::Dash)),
            '–' | '—' | '→' | '⇒' | '👉' => (first.len_utf8(), Some(Joint::Dash)),
            ':' | '=' if matches!(lead.joint, Joint::Colon | Joint::Equals) || rest[1..].starts_with([':', '=']) => {
                return None;
            }
            ':' | '：' | '﹕' | '꞉' => (first.len_utf8(), Some(Joint::Colon)),
            '=' | '＝' => (first.len_utf8(), Some(Joint::Equals)),
            ',' | '?' if !(alone(",") || alone("?")) => return None,
            // A comma can follow a particle, as in "パスワードは、".
            '、' | '，' if joined => (first.len_utf8(), None),
            ',' | '，' | '、' | '،' | '?' | '？' => {
                lead.is_distant = true;
                lead.is_question = matches!(first, '?' | '？');
                (first.len_utf8(), Some(if lead.is_question { Joint::Link } else { Joint::None }))
            }
            '.' if alone("...") => (3, None),
            // A remark in brackets.
            '(' if !joined && self.at > self.label.range.end => {
                let near = rest[..rest.floor_char_boundary(REACH)].lines().next()?;
                (near.split_once(')').filter(|(remark, _)| remark.contains(' '))?.0.len() + 1, None)
            }
            '（' | '）' | '…' => (first.len_utf8(), None),
            _ => return None,
        };
        lead.joint = joint.unwrap_or(lead.joint);
        lead.is_unusual |= !first.is_ascii() || matches!(first, '<' | '&' | '*' | '_' | '(');
        Some(length)
    }

    /// Takes in a word that is not the value, and returns whether the value can still come.
    fn hear(&mut self, word: &str) -> bool {
        let role = match words::role(word, self.label.language) {
            Some(Role::Target) if self.speaks_of_change() => Some(Role::Link),
            role => role,
        };
        let lead = &mut self.lead;
        lead.is_unusual = true;
        match role {
            Some(Role::Link) => lead.joint = Joint::Link,
            Some(Role::Aside | Role::Change) => {}
            _ => {
                // An English label before a noun is not the subject: "the password hash is …".
                let is_modifier = role.is_none() && lead.words == 0 && !lead.is_distant && lead.joint == Joint::None;
                let is_english = self.label.language == ENGLISH && word.is_ascii() && !word.starts_with('(');
                if (is_modifier && is_english)
                    || (self.at == self.label.range.end && word.starts_with(['_', '.', '-', '/', '(']))
                {
                    return false;
                }
                lead.is_distant |= lead.joint == Joint::Link && role.is_none() && word.starts_with(is_cased);
                (lead.joint, lead.words, lead.names_owner) = (Joint::None, lead.words + 1, role.is_some());
            }
        }
        true
    }

    fn speaks_of_change(&mut self) -> bool {
        *self.speaks_of_change.get_or_insert_with(|| {
            let after = self.text[self.at..self.text.floor_char_boundary(self.at + super::LOOK_BACK)].lines().next();
            let near = [written::line_before(self.text, self.at), after.unwrap_or("")];
            let mut near = near.into_iter().flat_map(|part| part.split(|c: char| !c.is_alphabetic()));
            near.any(|word| words::role(word, self.label.language) == Some(Role::Change))
        })
    }
}

/// Whether the character is a letter or a vowel mark of a script that has no capitals.
fn is_caseless(c: char) -> bool {
    let is_mark = matches!(c, '\u{900}'..='\u{963}' | '\u{970}'..='\u{e4e}');
    is_mark || (c.is_alphabetic() && !is_cased(c))
}
