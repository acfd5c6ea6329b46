//! Turns bytes into text.

use std::{borrow::Cow, collections::HashSet};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, ISO_2022_JP, UTF_8, WINDOWS_1252};

use crate::Failure;

/// How many bytes the detector is shown, from the first that is not ASCII. It is too slow for a whole large file.
const SAMPLE_BYTES: usize = 64 << 10;
/// With fewer different bytes outside ASCII, a guess rests on too little: one byte is both the £ of an English file and
/// the Ł of a Polish one.
const CLUES: usize = 5;
/// A zero byte this early means that a file is not text.
const OPENING_BYTES: usize = 8000;

pub fn encoding(label: &str) -> Option<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// Returns a file's text, in which an invalid character is U+FFFD, and how many characters may be wrongly guessed.
///
/// A byte-order mark decides, then valid UTF-8, then what is `declared`, and last the detector that Firefox uses.
pub fn decode<'a>(file: &'a [u8], declared: Option<&'static Encoding>) -> Result<(Cow<'a, str>, usize), Failure> {
    let sample = &file[..file.len().min(Encoding::ascii_valid_up_to(file) + SAMPLE_BYTES)];
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Allow);
    let is_ascii = !detector.feed(sample, false);
    let guess = detector.guess(None, Utf8Detection::Allow);
    let encoding = declared.filter(|_| is_ascii || guess != UTF_8).unwrap_or(guess);
    // The opening comes first, so that a large film is refused for what it is, and not for its size.
    let (opening, ..) = encoding.decode(&file[..file.len().min(OPENING_BYTES)]);
    if opening.trim_end_matches('\0').contains('\0') || file.starts_with(b"\0\0") {
        return Err(Failure::NotUtf8);
    }
    let (text, used, _) = encoding.decode(file);
    let is_guess = declared.is_none() && used == guess && ![UTF_8, WINDOWS_1252, ISO_2022_JP].contains(&guess);
    let is_doubtful =
        is_guess && HashSet::<&u8>::from_iter(sample.iter().filter(|byte| !byte.is_ascii())).len() < CLUES;
    let doubtful = if is_doubtful { text.chars().filter(|letter| !letter.is_ascii()).count() } else { 0 };
    Ok((text, doubtful))
}

/// Whether a file of no known format is binary. Any bytes at all decode in some old encoding, so a file that is not
/// UTF-8 must also have none of the first control characters.
pub fn is_binary(file: &[u8], text: &str) -> bool {
    let is_control = |letter| matches!(letter, '\u{1}'..='\u{7}' | '\u{e}'..='\u{1a}');
    text.contains('\0') || !file.ends_with(text.as_bytes()) && text.contains(is_control)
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
