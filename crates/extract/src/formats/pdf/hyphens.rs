//! Joins a word that the end of a line has divided.

use std::collections::HashSet;

use super::line::Piece;

/// A line of Chinese or Japanese with fewer characters ended because its text did, and not for want of room.
const FULL_LINE: usize = 15;

/// The words of a document, in small letters.
pub struct Vocabulary(HashSet<String>);

impl Vocabulary {
    pub fn of<'a>(lines: impl Iterator<Item = &'a Vec<Piece>>) -> Self {
        let words = lines.flatten().flat_map(|piece| piece.text.split(|letter: char| !letter.is_alphabetic()));
        Self(words.filter(|word| !word.starts_with(is_ideograph)).map(str::to_lowercase).collect())
    }

    /// Returns whether the `next` line goes on with the last word of `line`.
    ///
    /// Only a dictionary could tell "termi-nation" from "well-known", so the hyphen is dropped only if the document has
    /// the word without it. Otherwise it stays, and a search finds both the whole and the parts.
    pub fn join(&self, line: &mut String, next: &str) -> bool {
        if line.ends_with(is_ideograph) && next.starts_with(is_ideograph) {
            return line.chars().count() >= FULL_LINE;
        }
        let Some(stem) = line.strip_suffix(['-', '\u{ad}', '\u{2010}']) else { return false };
        let is_apart = |letter: char| !letter.is_alphabetic();
        let start = stem.rsplit(is_apart).next().unwrap_or_default();
        let end = next.split(is_apart).next().unwrap_or_default();
        if start.is_empty() || end.is_empty() {
            return false;
        }
        if self.0.contains(&format!("{start}{end}").to_lowercase()) {
            line.truncate(stem.len());
        }
        true
    }
}

/// Whether a letter is kana or Han, between any two of which a line may end.
fn is_ideograph(letter: char) -> bool {
    matches!(letter, '\u{3041}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}
