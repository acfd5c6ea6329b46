//! Where words start and end.

use crate::marker;

/// A letter or digit of a script that puts spaces between words. Chinese, Japanese, Korean and Thai text can touch a
/// finding without being part of it.
pub(super) fn is_letter_or_digit(c: char) -> bool {
    c.is_ascii_alphanumeric() || (matches!(c, '\u{c0}'..'\u{e00}' | '\u{1e00}'..'\u{2000}') && c.is_alphanumeric())
}

fn is_word_part(c: char) -> bool {
    is_letter_or_digit(c) || c == '_'
}

/// Whether a word can start after `before`.
pub(super) fn starts_word(before: &str) -> bool {
    !(before.ends_with(is_word_part) || ends_with_marker(before)) || ends_with_escape(before)
}

/// Whether a word can end before `after`.
pub(super) fn ends_word(after: &str) -> bool {
    !after.starts_with(is_word_part) && !after.starts_with(marker::OPENING)
}

/// Returns whether `before` ends with a marker. A marker counts as part of a word, like the text that it replaced.
/// Otherwise each pass could uncover one more finding.
pub(super) fn ends_with_marker(before: &str) -> bool {
    before.strip_suffix(']').is_some_and(|rest| {
        let name = rest.bytes().rev().take(32).take_while(|&b| b.is_ascii_lowercase() || b == b'_').count();
        rest[..rest.len() - name].ends_with(marker::OPENING)
    })
}

/// Returns whether `before` ends with an escape or a terminal colour code. Those end in a letter or digit, yet do not
/// continue a word.
pub(super) fn ends_with_escape(before: &str) -> bool {
    match before.as_bytes() {
        [.., b'\\', b'n' | b'r' | b't'] => true,
        [.., b'%', b'2', b'0' | b'2' | b'C' | b'c'] | [.., b'%', b'3', b'A' | b'a' | b'D' | b'd'] => true,
        [.., b'\\', b'u', a, b, c, d] if [a, b, c, d].iter().all(|b| b.is_ascii_hexdigit()) => true,
        [head @ .., b'm'] => {
            let codes = head.iter().rev().take(12).take_while(|&&b| b.is_ascii_digit() || b == b';').count();
            head[..head.len() - codes].ends_with(b"\x1b[")
        }
        _ => false,
    }
}

/// The last `most` bytes of `text`, or a few fewer.
pub(super) fn tail(text: &str, most: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(most))..]
}

/// The first `most` bytes of `text`, or a few fewer.
pub(super) fn head(text: &str, most: usize) -> &str {
    &text[..text.floor_char_boundary(most)]
}
