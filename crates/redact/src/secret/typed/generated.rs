//! Recognizes what a password manager generates with punctuation, which can read like code, a path or a placeholder.

use crate::marker;

const LENGTHS: std::ops::RangeInclusive<usize> = 10..=128;
/// Parts of markers, URLs, calls, regular expressions and templates.
const CODE: [&str; 8] = [marker::OPENING, "://", "()", "a-z", "A-Z", "0-9", "](#", "${{"];

/// Whether the value has letters and punctuation, few words, and several joints that code seldom has.
pub(super) fn is_generated(value: &str) -> bool {
    let bytes = value.as_bytes();
    if !LENGTHS.contains(&bytes.len())
        || !bytes.iter().any(u8::is_ascii_punctuation)
        || !bytes.iter().all(u8::is_ascii_graphic)
        || CODE.iter().any(|part| value.contains(part))
    {
        return false;
    }
    let pieces = Vec::from_iter(bytes.chunk_by(|a, b| match (a.is_ascii_alphabetic(), b.is_ascii_alphabetic()) {
        (true, true) => a.is_ascii_uppercase() || b.is_ascii_lowercase(),
        _ => a.is_ascii_digit() && b.is_ascii_digit(),
    }));
    let in_words: usize = pieces.iter().filter(|piece| is_word(piece)).map(|piece| piece.len()).sum();
    let odd_joints = pieces.array_windows().filter(|[a, b]| is_odd_joint(a, b)).count();
    let odd_cases = pieces.iter().filter(|piece| has_odd_case(piece)).count();
    let oddities = odd_joints + odd_cases + bracket_faults(bytes);
    let has_both_cases = bytes.iter().any(u8::is_ascii_uppercase) && bytes.iter().any(u8::is_ascii_lowercase);
    let has_letters = bytes.iter().filter(|b| b.is_ascii_alphabetic()).count() >= 3;
    has_letters
        && oddities >= (if has_both_cases { 3 } else { 7 })
        && in_words * 3 <= bytes.len() * 2
        && (in_words * 2 <= bytes.len() || oddities * 3 >= bytes.len())
}

fn is_word(piece: &[u8]) -> bool {
    piece.len() >= 3 && piece.iter().any(|b| b"aeiouyAEIOUY".contains(b)) && !has_odd_case(piece)
}

/// Whether several capitals run into small letters.
fn has_odd_case(piece: &[u8]) -> bool {
    piece.get(1).is_some_and(u8::is_ascii_uppercase) && piece.last().is_some_and(u8::is_ascii_lowercase)
}

fn is_odd_joint(before: &[u8], after: &[u8]) -> bool {
    let is_reference = b"&*".contains(&after[0]) && b"<([".contains(&before[0]);
    let is_rare_mark = b"!@#$%^&*+=?;~".contains(&after[0]) && before != after && !is_reference;
    let runs_on = after[0].is_ascii_alphabetic() && (before[0].is_ascii_alphanumeric() || b")]}".contains(&before[0]));
    is_rare_mark || (runs_on && !is_word(after))
}

/// Counts two if a bracket closes nothing, and one if one stays open.
fn bracket_faults(bytes: &[u8]) -> usize {
    // The last ones can close a call that began before the label.
    let bytes = &bytes[..bytes.iter().rposition(|&b| b != b')').map_or(0, |last| last + 1)];
    let (mut open, mut is_unmatched) = (Vec::new(), false);
    for (at, byte) in bytes.iter().enumerate() {
        if let Some(kind) = b"([{<".iter().position(|opening| opening == byte) {
            open.push(b")]}>"[kind]);
        } else if b")]}>".contains(byte) && !bytes[..=at].ends_with(b"->") {
            is_unmatched |= open.pop_if(|closing| closing == byte).is_none();
        }
    }
    2 * usize::from(is_unmatched) + usize::from(!open.is_empty())
}
