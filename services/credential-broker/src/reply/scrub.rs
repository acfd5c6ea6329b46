//! Takes a call's secrets out of a reply as it streams.
//!
//! The end of each chunk is held back, in case a secret continues in the next. How much is held back does not depend on
//! whether it looks like the start of a secret. If it did, a caller who can make a reply end in a guess would learn the
//! secret, a letter at a time, from where the reply is cut.

use std::ops::Range;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use memchr::{memchr_iter, memmem};
use zeroize::Zeroizing;

use super::view::View;

const MARKER: &[u8] = b"[REDACTED:secret]";
/// How many layers of escapes are undone. A URL in JSON in JSON has three.
const LAYERS: usize = 3;

/// The byte strings to search for: each encoding of each secret, as a [`View`] would show it.
pub struct Needles(Vec<Zeroizing<Vec<u8>>>);

impl Needles {
    pub fn new(values: &[Zeroizing<Vec<u8>>]) -> Self {
        let mut needles = Vec::new();
        for value in values {
            // A secret may itself contain something that looks like an escape sequence, which a `View` would decode
            // too. So the decoded forms of the secret are searched for as well.
            needles.extend(
                views(value, true).into_iter().map(|view| view.bytes).filter(|bytes| bytes.len() * 3 >= value.len()),
            );
            let mut hex = Zeroizing::new(vec![0; 2 * value.len()]);
            hex::encode_to_slice(value, &mut hex).expect("the length is right");
            needles.push(hex);
            for offset in 0..3 {
                let shifted = Zeroizing::new([&[0; 2][..offset], value].concat());
                let encoded = Zeroizing::new(BASE64_STANDARD_NO_PAD.encode(&shifted));
                // The first and last base64 letters also depend on the bytes next to the secret, if there are any.
                let start = (offset * 4).div_ceil(3);
                let end = shifted.len() * 4 / 3;
                needles.extend([&encoded[start..end], &encoded[start..]].map(|form| View::of(form.as_bytes()).bytes));
            }
        }
        needles.dedup();
        Self(needles)
    }

    pub fn scrub(&self, text: &[u8]) -> Vec<u8> {
        Scrubber::default().push(self, text, true)
    }
}

fn views(text: &[u8], is_whole: bool) -> Vec<View> {
    std::iter::successors(Some(View::of(text)), |view| view.unescaped(is_whole)).take(1 + LAYERS).collect()
}

#[derive(Default)]
pub struct Scrubber {
    held: Zeroizing<Vec<u8>>,
    /// How many of the held-back bytes belong to a secret whose redaction marker has already been passed on.
    covered: usize,
}

impl Scrubber {
    /// Takes the next chunk of a reply, and returns the bytes that can now be passed on.
    pub fn push(&mut self, needles: &Needles, chunk: &[u8], is_last: bool) -> Vec<u8> {
        if needles.0.is_empty() {
            return chunk.to_vec();
        }
        let text = Zeroizing::new([&self.held, chunk].concat());
        let mut found = Vec::<Range<usize>>::new();
        let mut cut = text.len();
        let views = views(&text, is_last);
        if !is_last {
            let reach = needles.0.iter().map(|needle| needle.len()).max().unwrap_or_default().next_multiple_of(64);
            let tails = views.iter().map(|view| view.starts[view.bytes.len().saturating_sub(reach)] as usize);
            cut = tails.min().unwrap_or_default().max(end_of_records(&text));
        }
        for View { bytes, starts, ends } in &views {
            for needle in &needles.0 {
                found.extend(
                    memmem::find_iter(bytes, &**needle)
                        .map(|at| starts[at] as usize..ends[at + needle.len() - 1] as usize),
                );
                if !is_last {
                    cut = cut.min(starts[unfinished(bytes, needle)] as usize);
                }
            }
        }
        // The held-back bytes, which the next call scans again, must not start in the middle of an escape sequence.
        if let Some(View { starts, .. }) = views.last() {
            cut = starts[..starts.partition_point(|start| *start as usize <= cut)]
                .last()
                .map_or(0, |start| *start as usize);
        }

        found.sort_unstable_by_key(|range| range.start);
        let mut clean = Vec::with_capacity(cut);
        let mut done = self.covered;
        for range in found.into_iter().filter(|range| range.start < cut) {
            if range.start >= done {
                clean.extend([&text[done..range.start], MARKER].concat());
            }
            done = done.max(range.end);
        }
        clean.extend(&text[done.min(cut)..cut]);
        (self.held, self.covered) = (Zeroizing::new(text[cut..].to_vec()), done.saturating_sub(cut));
        clean
    }
}

/// Returns the end of the last whole server-sent event or line of JSON. A reader is waiting for those, so they are not
/// held back.
fn end_of_records(text: &[u8]) -> usize {
    let ends = ["\n\n", "\r\n\r\n", "}\n", "}\r\n"].map(|end| Some(memmem::rfind(text, end.as_bytes())? + end.len()));
    ends.into_iter().flatten().max().unwrap_or_default()
}

/// Returns the earliest offset from which the rest of `text` is the start of `needle`, so that more text could complete
/// it.
fn unfinished(text: &[u8], needle: &[u8]) -> usize {
    let from = text.len().saturating_sub(needle.len() - 1);
    let mut starts = memchr_iter(needle[0], &text[from..]).map(|at| from + at);
    starts.find(|at| needle.starts_with(&text[*at..])).unwrap_or(text.len())
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
    use custody_openapi::encode_component;
    use serde_json::json;

    use super::*;

    const SECRETS: [&str; 4] = ["tok3n-Value_9", r#"p/a+s s"w\o&r<d%41é🙂?>>"#, "aaaaaaaa", r"ends\with%"];

    fn needles(secret: &str) -> Needles {
        Needles::new(&[secret.as_bytes().to_vec().into()])
    }

    fn in_chunks(needles: &Needles, text: &[u8], size: usize) -> String {
        let mut scrubber = Scrubber::default();
        let clean: Vec<_> = text.chunks(size).flat_map(|chunk| scrubber.push(needles, chunk, false)).collect();
        String::from_utf8([clean, scrubber.push(needles, b"", true)].concat()).unwrap()
    }

    fn json(text: &str) -> String {
        let quoted = json!(text).to_string();
        quoted[1..quoted.len() - 1].replace('/', r"\/")
    }

    #[test]
    fn every_form_goes_whole_however_it_is_cut_and_its_neighbours_stay() {
        for secret in SECRETS {
            let base64 = BASE64_STANDARD.encode(secret).replace('=', "");
            let forms = [
                secret.to_owned(),
                secret.to_ascii_uppercase(),
                encode_component(secret),
                encode_component(secret).to_lowercase().replace("%20", "+"),
                encode_component(&encode_component(secret)),
                secret.bytes().map(|byte| format!("%{byte:02X}")).collect(),
                json(secret),
                json(&json(&encode_component(secret))),
                json(&json(secret)),
                secret.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect(),
                secret.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&#34;").replace('/', "&#x2F;"),
                hex::encode_upper(secret),
                BASE64_URL_SAFE_NO_PAD.encode(secret),
                encode_component(&base64),
                json(&base64),
                format!("{}\r\n{}", &base64[..6], &base64[6..]),
                base64,
            ];
            for form in forms {
                for size in [1, 2, 3, 7, 1000] {
                    let around = |form: &str| format!("50% \\ &x [{form}] {} {form}\n\n", "-.".repeat(70));
                    let clean = in_chunks(&needles(secret), around(&form).as_bytes(), size);
                    assert_eq!(clean, around("[REDACTED:secret]"), "{form} in chunks of {size}");
                }
            }
        }
    }

    #[test]
    fn a_secret_inside_longer_base64_goes_at_each_alignment() {
        for before in ["", "u", "us", "user:"] {
            let text = BASE64_STANDARD.encode(format!("{before}{}, and more", SECRETS[0]));
            let clean = in_chunks(&needles(SECRETS[0]), text.as_bytes(), 5);
            let (start, end) = clean.split_once("[REDACTED:secret]").unwrap();
            assert!(start.len() <= (before.len() * 4).div_ceil(3) && end.len() <= 17, "{clean}");
        }
    }

    #[test]
    fn a_secret_in_utf_16_goes() {
        let text: Vec<_> = format!("<{}>", SECRETS[0]).encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(in_chunks(&needles(SECRETS[0]), &text, 3), "<\0[REDACTED:secret]\0>\0");
    }

    #[test]
    fn an_event_is_passed_on_at_once_and_other_text_comes_through_exactly() {
        let needles = needles(SECRETS[0]);
        let mut scrubber = Scrubber::default();
        for event in ["data: {\"a\":\"\\n%\"}\n\n", "data: tok\n\n", "data: tok\r\n\r\n", "{\"done\":true}\n"] {
            assert_eq!(scrubber.push(&needles, event.as_bytes(), false), event.as_bytes());
        }
        let text = "tok3n-Value_ \\ud83d &#xZ; %2 \0\n&am";
        assert!((1..9).all(|size| in_chunks(&needles, text.as_bytes(), size) == text));
    }

    #[test]
    fn a_right_guess_is_cut_where_a_wrong_one_is() {
        let needles = needles(SECRETS[0]);
        for (before, after) in [("", ""), ("No such thing: ", "\n"), ("data: {}\n\ndata: ", ""), (&" ".repeat(500), "")]
        {
            let passed = ["tok3n-Val", "tok3n-Vam", "%74ok3n-V", "%75ok3n-V"].map(|guess| {
                Scrubber::default().push(&needles, format!("{before}{guess}{after}").as_bytes(), false).len()
            });
            assert!(passed[0] == passed[1] && passed[2] == passed[3], "{before}: {passed:?}");
        }
    }

    #[test]
    fn what_is_held_back_stays_small() {
        for (start, piece) in
            [("", "aaaaaaa"), ("a", "\0\0\0\0\0\0\0"), ("a", "\\n\\n\\n\\n"), ("a", "\n"), ("", "%25")]
        {
            let needles = needles("aaaaaaaa");
            let mut scrubber = Scrubber::default();
            scrubber.push(&needles, start.as_bytes(), false);
            (0..2000).for_each(|_| drop(scrubber.push(&needles, piece.as_bytes(), false)));
            assert!(scrubber.held.len() < 1500, "{piece:?}: {}", scrubber.held.len());
        }
    }
}
