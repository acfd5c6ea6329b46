//! Finds the keys whose formats `keys.txt` lists.

use std::{ops::Range, sync::LazyLock};

use super::form::Form;
use crate::secret::{MAX_REREAD, data, value};

static FORMS: LazyLock<Vec<Form>> = LazyLock::new(|| {
    let rows = data::rows(include_str!("keys.txt")).flat_map(|row| match row[..] {
        [_issuer, form] => Form::parse(form, false),
        [_issuer, form, "alone"] => Form::parse(form, true),
        _ => panic!("{row:?} is not an issuer and a form"),
    });
    let mut forms = Vec::from_iter(rows);
    forms.sort_by_key(|form| form.shortest);
    forms
});

/// For each ASCII character, the forms that can start with it, shortest first.
static BY_FIRST_BYTE: LazyLock<Vec<Vec<&Form>>> =
    LazyLock::new(|| (0..128).map(|byte| FORMS.iter().filter(|form| form.can_start_with(byte)).collect()).collect());

/// Reports each key in a run of visible ASCII. Where several forms match, the longest does.
pub(super) fn scan(word: &str, mut report: impl FnMut(Range<usize>)) {
    let bytes = word.as_bytes();
    let mut at = 0;
    while at + super::SHORTEST_KEY <= bytes.len() {
        let (mut key, mut read) = (0, 0);
        if starts_word(&bytes[..at]) {
            let rest = &bytes[at..];
            for form in BY_FIRST_BYTE[usize::from(rest[0])].iter().take_while(|form| form.shortest <= rest.len()) {
                let Some(length) = form.length_in(rest) else { continue };
                read = read.max(length);
                if is_key(form, word, at..at + length) {
                    key = key.max(length);
                }
            }
        }
        if key > 0 {
            report(at..at + key);
        }
        // A long match that is no key is not read again, which keeps time linear.
        at += if read > MAX_REREAD && key == 0 { read } else { key.max(1) };
    }
}

/// Whether a key can start after `before`. Escapes and terminal colours end in a letter or digit, yet do not continue
/// a word.
pub(super) fn starts_word(before: &[u8]) -> bool {
    match before {
        [] | [.., b'\\', b'n' | b'r' | b't' | b'b' | b'f'] => true,
        [.., last] if !last.is_ascii_alphanumeric() => true,
        [.., b'%', a, b] if a.is_ascii_hexdigit() && b.is_ascii_hexdigit() => true,
        [.., b'\\', b'u', a, b, c, d] => [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit),
        [codes @ .., b'm'] => codes.iter().rev().take(13).find(|b| !matches!(b, b'0'..=b'9' | b';')) == Some(&b'['),
        _ => false,
    }
}

fn is_key(form: &Form, word: &str, range: Range<usize>) -> bool {
    let (before, key, after) = (&word[..range.start], &word[range.clone()], &word[range.end..]);
    if !form.alone {
        return !is_words(key) || value::is_random(key);
    }
    let joins = ['+', '/', '-', '_'];
    let is_piece = before.ends_with(joins) || before.ends_with('.') || after.starts_with(joins);
    // Binary data in base64 repeats `A` for its zeros.
    !is_piece
        && !key.contains("AAAAA")
        && !after.starts_with(['=', '('])
        && !is_words(key)
        && is_drawn(&key[form.prefix()..])
}

/// Returns whether a match is made of words, like `sk-learn-pipeline-example-v2`, and so is not a key.
pub(super) fn is_words(key: &str) -> bool {
    key.split(['-', '_']).all(|part| {
        let one_case = part.bytes().all(|b| b.is_ascii_lowercase()) || part.bytes().all(|b| b.is_ascii_uppercase());
        part.len() <= 5 || (part.len() < 16 && one_case)
    })
}

/// Returns whether the characters look drawn at random. A name is mostly of one case, and has few digits.
fn is_drawn(body: &str) -> bool {
    let count = |class: fn(&u8) -> bool| body.as_bytes().iter().filter(|byte| class(byte)).count();
    let (small, capitals) = (count(u8::is_ascii_lowercase), count(u8::is_ascii_uppercase));
    let is_balanced = small.min(capitals) * 10 >= (small + capitals) * 3 && small > 0;
    is_balanced || value::is_random(body)
}
