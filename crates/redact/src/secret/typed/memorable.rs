//! Recognizes passwords made of words, which count only where the text says outright that they are one.

use super::shape::Shape;
use crate::{
    Pattern, compile,
    secret::{message, name},
};

/// A word, and a number in brackets.
static BRACKETED: Pattern = Pattern::new(|| compile(r"^([A-Za-z]{3,})[(\[{<]([0-9]{2,8})[)\]}>][!?#*$]*$"));
/// The names of types and functions that take a size.
static SIZED: Pattern = Pattern::new(|| {
    compile("(?i-u)char|str|text|binary|blob|byte|array|buf|vec|rand|hash|sha|aes|rsa|hex|int|num|decimal|arg|gen|len")
});

/// Whether the value is like `Fluffy(2019)`, and not like `Varchar(255)`. Only a year is clear without a capital.
pub(super) fn is_bracketed(value: &str) -> bool {
    let Some((_, [word, number])) = BRACKETED.captures(value).map(|found| found.extract()) else { return false };
    let is_year = matches!(number.parse(), Ok(1930..2040)) && number != "2000";
    let is_name = word.starts_with(char::is_uppercase) && word[1..].chars().all(char::is_lowercase);
    (is_year || is_name && !SIZED.is_match(word)) && !message::is_known(word) && !name::mentions_credential(word)
}

/// Whether the value is at least `least` words joined by hyphens, none of them short or one that manuals use.
pub(super) fn is_hyphenated(value: &str, least: usize) -> bool {
    value.split('-').count() >= least
        && value.split('-').all(|word| word.len() >= 3 && !["per", "non"].contains(&word))
        && Shape::of(&value.to_lowercase()) == Shape::Words
}
