//! Finds labels: the words, in any language, with which people name a credential.

use std::{cmp::Reverse, ops::Range};

use super::words::{self, ENGLISH, Role, is_cased};
use crate::{
    marker,
    secret::{
        cue::{self, Cues},
        name::{self, Name},
    },
};

/// A label of this many letters can end a compound, as in "Datenbankpasswort".
const COMPOUND: usize = 7;
const LONGEST_ENDING: usize = 5;

pub(super) struct Label {
    pub range: Range<usize>,
    pub name: Name,
    pub language: &'static str,
    /// Whether the rules for assignments know it as a name.
    pub is_name: bool,
}

/// One way to write a label.
pub(in crate::secret) struct Spelling {
    /// With its ASCII letters in lower case.
    text: String,
    name: Name,
    language: &'static str,
    has_ending: bool,
}

/// Returns the labels in order.
pub(super) fn find(text: &str) -> Vec<Label> {
    among(text, &cue::find(&text.to_ascii_lowercase()))
}

/// Returns the cues that are labels, in order. Of two that start together, the longer is.
pub(super) fn among(text: &str, cues: &Cues) -> Vec<Label> {
    let mut labels = Vec::from_iter(cues.labels.iter().filter_map(|&(start, spelling)| spelling.label_at(text, start)));
    labels.sort_by_key(|label| (label.range.start, Reverse(label.range.end)));
    labels.dedup_by(|next, kept| next.range.start < kept.range.end);
    labels
}

/// Returns the ways to write a label: in lower case, with a capital or in capitals, and with each joint for a space.
fn spell(word: &str) -> Vec<String> {
    let (first, rest) = word.split_at(word.ceil_char_boundary(1));
    let cases = [word.to_owned(), first.to_uppercase() + rest, word.to_uppercase()];
    let joined = cases.iter().flat_map(|case| [" ", "_", "-"].map(|joint| case.replace(' ', joint)));
    let mut spellings = Vec::from_iter(joined.map(|spelling| spelling.to_ascii_lowercase()));
    spellings.sort();
    spellings.dedup();
    spellings
}

impl Spelling {
    /// Returns every spelling, with the text to search for. Two letters are searched for with what can follow them.
    pub fn all() -> impl Iterator<Item = (String, Self)> {
        let mut all = Vec::new();
        for (word, language, role) in words::all() {
            let Role::Label(name) = role else { continue };
            for text in spell(word.trim_end_matches(['*', ':'])) {
                let followers: &[&str] = match text.len() {
                    _ if word.ends_with(':') => &[": ", ":\t", ":\n", ":\r", ":*", ":\u{a0}", "**:", "："],
                    2 => &[" ", ":", "=", "*", "\t"],
                    _ => &[""],
                };
                for next in followers {
                    let spelling = Self { text: text.clone(), name, language, has_ending: word.ends_with('*') };
                    all.push((format!("{text}{next}"), spelling));
                }
            }
        }
        all.into_iter()
    }

    fn label_at(&self, text: &str, start: usize) -> Option<Label> {
        let mut end = start + self.text.len();
        if self.has_ending {
            let ending = text[end..].chars().take(LONGEST_ENDING).take_while(|&c| is_cased(c));
            end += ending.map(char::len_utf8).sum::<usize>();
        }
        if self.text.ends_with(is_cased) && text[end..].starts_with(|c: char| is_cased(c) || c.is_ascii_digit()) {
            return None;
        }
        let (before, spelling) = name::split(&text[..end]);
        // `PSW` in capitals is a processor's status word.
        if before.ends_with(marker::OPENING) || &text[start..end] == "PSW" {
            return None;
        }
        let known = (self.language == ENGLISH).then(|| name::classify(spelling)).flatten();
        let is_compound = self.text.starts_with(is_cased) && text[..start].ends_with(is_cased);
        let name = match (self.name, known) {
            // In English the whole name decides, since `api_key` is a credential and `public_key` is not.
            (Name::Doubtful, Some(Name::Parameter)) if name::ends_with_key_owner(before) => Name::Key,
            (Name::Doubtful, Some(Name::Parameter)) => is_owned(before, &text[end..]).then_some(Name::Doubtful)?,
            (Name::Doubtful, Some(Name::Key | Name::Password)) if spelling.len() > self.text.len() => Name::Key,
            (Name::Doubtful, None) if ["key", "token"].contains(&self.text.as_str()) => return None,
            // A short label after a hyphen is part of another word, as in "two-pass".
            (_, None) if self.text.len() <= "pass".len() && text[..start].ends_with('-') => return None,
            (_, None) if is_compound && self.text.chars().count() < COMPOUND => return None,
            (name, _) => name,
        };
        let is_name = known.is_some_and(|known| known != Name::Parameter);
        Some(Label { range: start..end, name, language: self.language, is_name })
    }
}

/// Whether a plain "key" is spoken of as a credential: "the key is" or "my Maps key", but not "my public key".
fn is_owned(before: &str, after: &str) -> bool {
    fn last_word(text: &str) -> (&str, &str) {
        text.strip_suffix(' ').map_or(("", ""), name::split)
    }
    let is_owner = |word: &str| ["my", "our", "your", "wifi", "wi-fi"].iter().any(|own| own.eq_ignore_ascii_case(word));
    let (earlier, word) = last_word(before);
    is_owner(word)
        || (word.eq_ignore_ascii_case("the") && after.starts_with(" is"))
        || (is_owner(last_word(earlier).1) && name::classify(&format!("{word}_key")).is_some())
}
