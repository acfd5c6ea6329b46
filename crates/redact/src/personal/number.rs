//! Visits each run of digits once, and decides which kind of number it is, if any.

use std::{cell::LazyCell, iter, ops::Range};

use super::{
    boundary::{ends_with_escape, ends_with_marker, ends_word, is_letter_or_digit, starts_word},
    card,
    cue::{self, Cues},
    digits::{Digits, joint_of},
    iban, ipv4, phone, ssn,
};
use crate::{Finding, Kind, kind::Kinds};

/// No phone, card or Social Security number has fewer digits than this.
const FEWEST_DIGITS: usize = 7;
/// A number with more one-digit groups than this is a list, and its surroundings need not be read.
const MOST_LONE_DIGITS: usize = 2;

/// Digits that could be a phone, card or Social Security number, and what surrounds them.
pub(super) struct Number<'a> {
    pub digits: Digits,
    pub cues: Cues,
    pub before: &'a str,
    pub after: &'a str,
    /// Whether only a space separates it from an earlier number, as in a table's row.
    pub follows_number: bool,
    pub precedes_number: bool,
}

/// Finds numbers of the chosen kinds. Each is tested against every kind, chosen or not, so that a card is never
/// mistaken for a phone number.
pub(super) fn scan(text: &str, field: &str, kinds: Kinds, found: &mut Vec<Finding>) {
    let mut at = 0;
    let mut last = None;
    while let Some(skipped) = find_digit(&text.as_bytes()[at..]) {
        let first = at + skipped;
        if text[..first].ends_with('%') && text.get(..first + 2).is_some_and(ends_with_escape) {
            at = first + 2;
            continue;
        }
        let finding = (iban::find(text, first).map(|range| (range, Kind::Iban)))
            .or_else(|| ipv4::find(text, field, first).map(|range| (range, Kind::Ip)))
            .or_else(|| {
                has_enough_digits(&text.as_bytes()[first..]).then_some(())?;
                starts(text, first).find_map(|start| grouped(text, field, start, last))
            });
        let Some((range, kind)) = finding else {
            let run = text[first..].bytes().take_while(u8::is_ascii_digit).count();
            // A number can start where an escape ends, as after `\u0020`.
            at = first + (1..run.min(5)).find(|&n| ends_with_escape(&text[..first + n])).unwrap_or(run);
            continue;
        };
        (at, last) = (range.end, Some((range.end, kind)));
        if kinds.has(kind) {
            let quote = json_quote(text, &range);
            found.push(Finding::new(range, kind).quoted(quote));
        }
    }
}

/// Returns the offset of the first digit. It tests whole blocks with no branch, which the compiler turns into vector
/// instructions.
fn find_digit(text: &[u8]) -> Option<usize> {
    let has_none = |block: &&[u8; 16]| block.iter().fold(true, |none, b| none & !b.is_ascii_digit());
    let skipped = text.as_chunks().0.iter().take_while(has_none).count() * 16;
    Some(skipped + text[skipped..].iter().position(u8::is_ascii_digit)?)
}

/// A quick test that most numbers fail, before their groups are read.
fn has_enough_digits(text: &[u8]) -> bool {
    let run = text
        .iter()
        .take(4 * FEWEST_DIGITS)
        .take_while(|b| matches!(b, b'0'..=b'9' | b' ' | b'(' | b')' | b'-'..=b'/' | 0x80..));
    run.filter(|b| b.is_ascii_digit()).nth(FEWEST_DIGITS - 1).is_some()
}

/// Where a number whose first digit is at `first` could start, longest first.
fn starts(text: &str, first: usize) -> impl Iterator<Item = usize> {
    let leads = ["(+", "(", "+", ""].into_iter();
    leads.filter_map(move |lead| text[..first].strip_suffix(lead)).filter(|before| starts_word(before)).map(str::len)
}

/// Finds a card, Social Security or phone number at `start`. `last` is where the previous finding ended, and its kind.
fn grouped(text: &str, field: &str, start: usize, last: Option<(usize, Kind)>) -> Option<(Range<usize>, Kind)> {
    let before = &text[..start];
    let gap = match last {
        Some((end, kind)) => Some((text.get(end..start)?, kind)),
        None => None,
    };
    if continues_token(before) || continues_time(before, &text[start..]) {
        return None;
    }
    let listed_after = gap.filter(|(gap, _)| [", ", ",", "; ", " / ", " or ", " and ", ", or "].contains(gap));
    let follows_number = gap.is_none_or(|(gap, _)| gap != " ")
        && before.strip_suffix(' ').is_some_and(|before| ends_with_number(before) && !ends_with_time(before));

    let cues_before = LazyCell::new(|| Cues::read(field, before));
    let longest_first = iter::successors(Some(Digits::read(&text[start..])), Digits::shorter);
    longest_first.take_while(|digits| digits.digits().len() >= FEWEST_DIGITS).find_map(|digits| {
        if !digits.plus && digits.shape().iter().filter(|&&length| length == 1).count() > MOST_LONE_DIGITS {
            return None;
        }
        let end = start + digits.byte_length();
        let extension = phone::extension(&text[end..]);
        let after = &text[end + extension..];
        if !ends_token(after) {
            return None;
        }
        let mut cues = *cues_before;
        cues.calling |= cue::is_labelled(after) || matches!(listed_after, Some((_, Kind::Phone)));
        cues.card |= matches!(listed_after, Some((_, Kind::Card)));
        let precedes_number = after.strip_prefix(' ').is_some_and(starts_with_plain_number);
        let number = Number { digits, cues, before, after, follows_number, precedes_number };
        if card::is_card(&number) {
            Some((start..end, Kind::Card))
        } else if ssn::is_ssn(&number) {
            Some((start..end, Kind::Ssn))
        } else {
            phone::is_phone(&number, extension > 0).then_some((start..end + extension, Kind::Phone))
        }
    })
}

/// Whether the digits are the rest of a UUID, a version, a fraction or a time.
fn continues_token(before: &str) -> bool {
    let mut back = before.chars();
    let (Some(mark), rest) = (back.next_back(), back.as_str()) else { return false };
    let after_digit = rest.ends_with(|c: char| c.is_ascii_digit());
    let after_label =
        || ["tel", "ph", "no", "nr", "phone", "fax", "card", "ssn"].iter().any(|l| ends_with_word(rest, l));
    match joint_of(mark) {
        Some(b'-' | b'.') => (!starts_word(rest) && !after_label()) || (mark == '.' && rest.ends_with([' ', '(', '['])),
        Some(b'/') => after_digit || ends_with_marker(rest),
        _ => mark == '$' || (mark == '+' && !starts_word(rest)),
    }
}

/// Whether `digits` starts with the minutes, seconds or milliseconds of a time.
fn continues_time(before: &str, digits: &str) -> bool {
    match (before.as_bytes(), digits.bytes().take(4).take_while(u8::is_ascii_digit).count()) {
        ([.., b'0'..=b'9', b':'], 2) => digits < "6",
        ([.., b':', b'0'..=b'5', b'0'..=b'9', b','], 3) => digits[3..].starts_with(' '),
        _ => false,
    }
}

fn ends_with_time(text: &str) -> bool {
    matches!(text.as_bytes(), [.., b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9'])
}

fn ends_with_word(text: &str, word: &str) -> bool {
    let split = text.len().checked_sub(word.len()).and_then(|at| text.split_at_checked(at));
    split.is_some_and(|(before, last)| last.eq_ignore_ascii_case(word) && starts_word(before))
}

fn ends_token(after: &str) -> bool {
    let mut ahead = after.chars();
    let mark = ahead.next();
    let rest = ahead.as_str();
    let is_word = || rest.bytes().take(3).filter(u8::is_ascii_alphabetic).count() == 3 && !is_hex(rest);
    match mark.map(|mark| joint_of(mark).map_or(mark, char::from)) {
        Some('-') => ends_word(rest) || is_word(),
        Some('.') => ends_word(rest) || rest.starts_with(|c| is_letter_or_digit(c) && c.is_uppercase()),
        Some('/') => !rest.starts_with(|c: char| c.is_ascii_digit()),
        // Digits before `:MM` are the hour of a time.
        Some(':') => !matches!(rest.as_bytes(), [b'0'..=b'5', b'0'..=b'9', ..]),
        Some('%') => rest.starts_with(|c: char| c.is_ascii_digit()),
        _ => ends_word(after),
    }
}

fn is_hex(text: &str) -> bool {
    text.bytes().take(4).all(|b| b.is_ascii_hexdigit())
}

/// Returns whether `text` ends with a decimal number, or with a word of a hex dump.
fn ends_with_number(text: &str) -> bool {
    let word = &text[text.len() - text.bytes().rev().take(4).take_while(u8::is_ascii_hexdigit).count()..];
    let is_hex = matches!(word.len(), 2 | 4) && starts_word(&text[..text.len() - word.len()]);
    word.ends_with(|c: char| c.is_ascii_digit()) || (is_hex && word.contains(|c: char| c.is_ascii_digit()))
}

/// Returns whether `text` starts with digits that could be one more group, unlike `9am` or `12/27`.
fn starts_with_plain_number(text: &str) -> bool {
    let length = text.bytes().take(20).take_while(u8::is_ascii_digit).count();
    length > 0 && ends_word(&text[length..]) && !text[length..].starts_with(['/', ':', '-'])
}

/// Returns the quotation mark to put around the marker, if the number is a JSON value inside other text. It is escaped
/// in the same way as the key's.
fn json_quote<'a>(text: &'a str, range: &Range<usize>) -> &'a str {
    let before = text[..range.start].strip_suffix(' ').unwrap_or(&text[..range.start]);
    let is_number = text[range.clone()].bytes().all(|b| b.is_ascii_digit());
    let Some(key) = before.strip_suffix("\":").filter(|_| is_number && text[range.end..].starts_with([',', '}']))
    else {
        return "";
    };
    &text[key.trim_end_matches('\\').len()..=key.len()]
}
