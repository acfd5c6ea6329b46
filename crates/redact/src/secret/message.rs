//! Tells a form's label or error message, as in `"password": "Must be at least 8 characters"`, from a passphrase.
//!
//! A text is a message only if nearly all its words are ones that forms use. Any other could be a passphrase.

use std::{collections::HashMap, sync::LazyLock};

use super::{MAX_REREAD, data, typed};
use crate::{Pattern, compile};

/// An English text that speaks of the password, as in "Forgot your password?".
static LABEL: Pattern =
    Pattern::new(|| compile(r"^(?:[A-Z][A-Za-z ']* [Pp]|P)assword(?: [A-Za-z][A-Za-z0-9 ',]*)?[.:?]? ?$"));

/// For each word, whether it is a topic and not a filler.
static WORDS: LazyLock<HashMap<&str, bool>> = LazyLock::new(|| {
    let rows = data::rows(include_str!("message.txt")).flat_map(|row| {
        let [_language, role @ ("topic" | "filler"), words] = row[..] else { panic!("{row:?} has no role") };
        words.split(", ").map(move |word| (word, role == "topic"))
    });
    rows.collect()
});

/// Whether forms and manuals use the word.
pub(super) fn is_known(word: &str) -> bool {
    WORDS.contains_key(word.to_lowercase().as_str()) || typed::passwords(word).any(|label| label.len() == word.len())
}

pub(super) fn is_message(value: &str) -> bool {
    LABEL.is_match(value) || (value.len() <= MAX_REREAD && has_form_words(value))
}

fn has_form_words(value: &str) -> bool {
    let labels = Vec::from_iter(typed::passwords(value));
    let mut rest = value.to_owned();
    labels.iter().rev().for_each(|label| rest.replace_range(label.clone(), " "));
    // These scripts have no capitals, and some have no spaces to count words by.
    if value.contains(|c: char| c.is_alphabetic() && !typed::is_cased(c)) {
        let has_topic = || WORDS.iter().any(|(word, &is_topic)| is_topic && !word.is_ascii() && value.contains(word));
        let is_typed = value.contains(|c: char| c.is_ascii_alphabetic()) || value.matches(char::is_numeric).count() > 2;
        let is_label = !labels.is_empty() && rest.trim().chars().count() <= 3 && !rest.contains(char::is_numeric);
        return !is_typed && (is_label || has_topic());
    }
    let rest = rest.to_lowercase().replace('’', "'");
    let has_spaces = value.contains(char::is_whitespace);
    let words = rest.split(|c: char| c.is_whitespace() || (has_spaces && ".,:;!?¿¡(){}+-".contains(c)));
    let (mut topics, mut fillers, mut numbers, mut others) = (0, 0, 0, 0);
    for word in words.filter(|word| !word.is_empty()) {
        match WORDS.get(word) {
            Some(true) => topics += 1,
            Some(false) => fillers += 1,
            None if word.len() <= 3 && word.bytes().all(|b| b.is_ascii_digit()) => numbers += 1,
            None if word.chars().all(char::is_alphabetic) => others += 1,
            None => return false,
        }
    }
    let has_capital = value.trim_start_matches(['¿', '¡']).starts_with(char::is_uppercase);
    let is_label = has_capital && !labels.is_empty() && topics + numbers + others == 0 && (has_spaces || fillers == 0);
    let is_known = topics > 0
        && others == 0
        && (fillers + labels.len() > 0
            || topics > 1
            || value.starts_with(char::is_numeric)
            || (has_capital && numbers == 0 && value.len() >= 7));
    let is_mostly_known = has_capital && topics + labels.len() >= 2 && others * 3 <= topics + fillers + numbers;
    // `PASSWORD` in capitals is a value that people choose.
    value.contains(char::is_lowercase)
        && (is_label || (is_known || is_mostly_known) && (has_spaces || labels.is_empty()))
}
