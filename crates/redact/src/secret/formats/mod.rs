//! Secrets that are recognizable by their format: providers' keys, JWTs, webhooks and private key blocks.

mod form;
mod keys;

use std::{iter, ops::Range};

use multiversion::multiversion;

use super::cue::Cues;
use crate::{Finding, Kind, Pattern, compile};

/// No key, JWT or webhook address is shorter.
const SHORTEST_KEY: usize = 19;

/// What may come before a JWT, as [`keys::starts_word`] says for a key.
const BOUNDARY: &str = r"(?:^|[^A-Za-z0-9]|\\[nrtbf]|\\u[0-9A-Fa-f]{4}|%[0-9A-Fa-f]{2}|\[[0-9;]{0,12}m)";

/// Matches a JWT, which has three parts when signed and five when encrypted. Its JSON can start with white space.
static JWT: Pattern = Pattern::new(|| {
    let compact = r"eyJ[\w-]{8,}\.(?:[\w-]*(?:\.[\w-]{8,}){3}|[\w-]{2,}\.[\w-]*)";
    let spaced = r"e[wy][\w-]{17,}\.e[wy][\w/+-]{17,}={0,2}\.[\w-]*";
    compile(&format!("{BOUNDARY}((?-u:{compact}|{spaced}))"))
});

static WEBHOOK: Pattern = Pattern::new(|| {
    let addresses = [
        r"hooks\.slack\.com/(?:services|workflows|triggers)",
        r"discord(?:app)?\.com/api/webhooks",
        r"(?:webhook|outlook)\.office\.com/webhook(?:b2)?",
    ];
    compile(&format!(r"(?-u)(?:{})/([\w/@+-]{{24,}})", addresses.join("|")))
});

static PRIVATE_KEY: Pattern = Pattern::new(|| {
    let label = "[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----";
    // Between two lines there can be the punctuation of a string literal, a quotation or a comment.
    let gap = r#"(?:[\s"',+>\#]|\\+[nrt"])"#;
    let base64 = r"(?:[A-Za-z0-9+/=]|\\+/)";
    let headers = format!(r"(?:{gap}*(?:Proc-Type|DEK-Info|Version|Comment): [ -!\#-\[\]-~]{{0,80}}){{0,3}}");
    let whole = format!(r"(?:{gap}*{base64}{{16}}|\r?\n{base64})(?:{gap}|{base64})*-----END{label}");
    let cut_short = format!("(?:{gap}+{base64}{{16,}})+");
    compile(&format!("(?-u)-----BEGIN{label}{headers}(?:{whole}|{cut_short})"))
});

pub(super) fn scan(text: &str, cues: &Cues, found: &mut Vec<Finding>) {
    for word in long_words(text.as_bytes()) {
        let (start, word) = (word.start, &text[word]);
        let mut report = |key: Range<usize>, kind| found.push(Finding::new(start + key.start..start + key.end, kind));
        keys::scan(word, |key| report(key, Kind::Secret));
        for (pattern, kind) in [(&JWT, Kind::Secret), (&WEBHOOK, Kind::UrlCredential)] {
            // Asking for captures allocates, and most words have none.
            if word.contains('.') && pattern.is_match(word) {
                let tokens = pattern.captures_iter(word).filter_map(|captures| captures.get(1));
                tokens.filter(|token| !keys::is_words(token.as_str())).for_each(|token| report(token.range(), kind));
            }
        }
    }
    if cues.has_block {
        found.extend(PRIVATE_KEY.find_iter(text).map(|block| Finding::new(block.range(), Kind::Secret)));
    }
}

/// Returns the runs of visible ASCII that are long enough to hold a key.
fn long_words(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    let words = iter::from_fn(move || {
        at += first_visible_window(&text[at..])?;
        let start = at - text[..at].iter().rev().take_while(|b| b.is_ascii_graphic()).count();
        at += text[at..].iter().take_while(|b| b.is_ascii_graphic()).count();
        Some(start..at)
    });
    words.filter(|word| word.len() >= SHORTEST_KEY)
}

/// Tests twelve bytes at every eighth position. A run that can hold a key covers one such window, and few windows of
/// prose have no space.
#[multiversion(targets("x86_64+avx2"))]
fn first_visible_window(text: &[u8]) -> Option<usize> {
    const WINDOW: usize = 12;
    const STEP: usize = SHORTEST_KEY - WINDOW + 1;
    const BLOCK: usize = 16 * STEP;
    const ONES: u64 = u64::MAX / 0xff;
    // This sets the top bit of some byte if any of the eight is below `!` or above `~`.
    let outside = |bytes: [u8; 8]| {
        let word = u64::from_le_bytes(bytes);
        word.wrapping_sub(ONES * u64::from(b'!')) | word.wrapping_add(ONES) | word
    };
    let is_visible = |first: &[u8; 8], last: &[u8; 8]| (outside(*first) | outside(*last)) & (ONES * 0x80) == 0;
    let mut at = 0;
    // With no branch inside a block, the compiler tests several windows with each vector instruction.
    while let Some(block) = text[at..].first_chunk::<{ BLOCK + WINDOW - 8 }>() {
        let windows = block.as_chunks().0.iter().zip(block[WINDOW - 8..].as_chunks().0);
        if windows.map(|(first, last)| u64::from(is_visible(first, last))).sum::<u64>() > 0 {
            break;
        }
        at += BLOCK;
    }
    loop {
        let window = text[at..].first_chunk::<WINDOW>()?;
        if is_visible(window.first_chunk()?, window.last_chunk()?) {
            return Some(at);
        }
        at += STEP;
    }
}
