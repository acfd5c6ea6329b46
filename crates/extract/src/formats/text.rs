//! Turns bytes into text.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, UTF_8};

use crate::Failure;

/// Reads UTF-8, or UTF-16 that has a byte-order mark.
pub fn decode(file: Vec<u8>, max_bytes: usize) -> Result<String, Failure> {
    match decode_up_to(&file, max_bytes) {
        (_, Err(failure)) => Err(failure),
        (text, Ok(())) => Ok(text),
    }
}

/// Decodes a file of no known format, and fails if it is binary. Binary data can be valid UTF-8, so zero bytes count
/// too.
pub fn decode_if_text(file: Vec<u8>, max_bytes: usize) -> Result<String, Failure> {
    let (text, outcome) = decode_up_to(&file, max_bytes);
    if outcome == Err(Failure::NotUtf8) || text.contains('\0') {
        return Err(Failure::UnknownFormat);
    }
    outcome.map(|()| text)
}

/// Stops at the first bad byte or at the cap, so a large file is refused for the right reason and not for memory.
fn decode_up_to(file: &[u8], max_bytes: usize) -> (String, Result<(), Failure>) {
    let mut decoder = UTF_8.new_decoder();
    let worst_case = decoder.max_utf8_buffer_length_without_replacement(file.len()).unwrap_or(usize::MAX);
    // Add room for one more character, since the decoder stops when it has no room for the longest.
    let mut text = String::with_capacity(worst_case.min(max_bytes).saturating_add(char::MAX_LEN_UTF8));
    let outcome = match decoder.decode_to_string_without_replacement(file, &mut text, true) {
        (DecoderResult::Malformed(..), _) => Err(Failure::NotUtf8),
        (DecoderResult::InputEmpty, _) if text.len() <= max_bytes => Ok(()),
        _ => Err(Failure::TooLarge),
    };
    text.shrink_to_fit();
    (text, outcome)
}

/// The text with each lone CR as LF, for parsers that know no other line end. Offsets stay the same.
pub fn with_line_feeds(text: &str) -> Cow<'_, str> {
    let mut lone = text.match_indices('\r').map(|(at, _)| at).filter(|at| !text[*at..].starts_with("\r\n")).peekable();
    if lone.peek().is_none() {
        return text.into();
    }
    let mut changed = text.to_owned();
    lone.for_each(|at| changed.replace_range(at..=at, "\n"));
    changed.into()
}
