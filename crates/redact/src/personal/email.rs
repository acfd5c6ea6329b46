//! Finds email addresses, and tells them from Git remotes, package versions, file names and a URL's user.

use std::ops::Range;

use memchr::{memchr_iter, memchr2_iter};

use super::boundary::{ends_with_escape, ends_with_marker, ends_word, head, is_letter_or_digit, tail};
use crate::{Finding, Kind};

/// The longest local part. It is twice what SMTP allows, so that an overlong one is still redacted whole.
const MAX_LOCAL: usize = 128;
const MAX_DOMAIN: usize = 255;

/// Endings of names such as `icon@2x.png` and `getty@tty1.service`. None is a top-level domain.
const FILE_ENDINGS: [&str; 21] = [
    "png", "jpg", "jpeg", "gif", "svg", "webp", "js", "ts", "css", "json", "html", "txt", "yml", "yaml", "tgz",
    "patch", "service", "socket", "timer", "slice", "scope",
];

pub(super) fn scan(text: &str, found: &mut Vec<Finding>) {
    for at in memchr2_iter(b'@', b'%', text.as_bytes()) {
        if let Some(sign) = ["@", "%40"].into_iter().find(|sign| text[at..].starts_with(sign)) {
            found.extend(around(text, at..at + sign.len()).map(|range| Finding::new(range, Kind::Email)));
        }
    }
}

fn around(text: &str, sign: Range<usize>) -> Option<Range<usize>> {
    let domain = domain(&text[sign.end..])?;
    let local = local_part(&text[..sign.start])?;
    let range = sign.start - local.len()..sign.end + domain.len();
    let before = &text[..range.start];
    let after = &text[range.end..];
    let is_remote = local == "git"
        || after.starts_with(":[REDACTED:path]")
        || after.strip_prefix(':').is_some_and(|path| {
            head(path, 64)
                .split(char::is_whitespace)
                .next()
                .is_some_and(|path| path.contains(['/', '~']) && !path.contains("://"))
        });
    let is_code = after.starts_with('(') && !after.starts_with("( ") && local.len() < 3 || domain.starts_with("self.");
    (!is_remote && !is_code && !is_user_of_url(before) && !ends_with_marker(before)).then_some(range)
}

fn local_part(before: &str) -> Option<&str> {
    let near = tail(before, MAX_LOCAL);
    let run = near.trim_end_matches(|c| is_letter_or_digit(c) || "._+-'".contains(c)).len();
    let mut start = before.len() - near.len() + run;
    // The run can start inside an escape or a terminal's colour.
    let ends_escape = |&at: &usize| before.is_char_boundary(at) && ends_with_escape(&before[..at]);
    start = (start + 1..before.len().min(start + 6)).find(ends_escape).unwrap_or(start);
    let mut local = &before[start..];
    local = local.rsplit_once("..").map_or(local, |(_, rest)| rest);
    // An apostrophe is part of a name such as o'brien, and otherwise opens a string.
    if let Some(quote) = memchr_iter(b'\'', local.as_bytes()).next_back() {
        let prefix = local[..quote].rsplit(['.', '_', '-', '\'']).next().unwrap_or("");
        if !["o", "d", "l", "n"].iter().any(|known| prefix.eq_ignore_ascii_case(known)) {
            local = &local[quote + 1..];
        }
    }
    Some(local.trim_start_matches(['.', '+', '-', '\''])).filter(|local| local.contains(is_letter_or_digit))
}

/// The longest run of labels that ends in a top-level domain.
fn domain(after: &str) -> Option<&str> {
    let near = head(after, MAX_DOMAIN);
    let run = &near[..near.find(|c| !is_letter_or_digit(c) && c != '.' && c != '-').unwrap_or(near.len())];
    let run = run.split("..").next()?.trim_end_matches(['.', '-']);
    let (name, last) = run.rsplit_once('.')?;
    let top = if last.starts_with("xn--") { last } else { last.split('-').next()? };
    let is_top = top.starts_with("xn--") || (top.chars().count() >= 2 && top.chars().all(|c| !c.is_numeric()));
    let is_version =
        name.split('.').take(2).filter(|label| label.starts_with(|c: char| c.is_ascii_digit())).count() == 2;
    let domain = &run[..name.len() + 1 + top.len()];
    let is_valid = is_top && name.starts_with(is_letter_or_digit) && !is_version && !FILE_ENDINGS.contains(&top);
    let rest = &after[domain.len()..];
    (is_valid && (ends_word(rest) || rest.starts_with('_') && ends_word(rest.trim_start_matches('_'))))
        .then_some(domain)
}

/// Whether `before` ends inside the user info of a URL.
fn is_user_of_url(before: &str) -> bool {
    let user_info = |c: char| c.is_ascii_alphanumeric() || "-._~%!$*+:".contains(c);
    tail(before, MAX_LOCAL).trim_end_matches(user_info).ends_with("://")
}
