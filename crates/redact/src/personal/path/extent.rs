//! Finds where a path ends. A name can hold a space, but the words after a path are not part of it.

use super::shape::{has_extension, is_particle};
use crate::personal::boundary::{head, is_letter_or_digit};

/// How far a closing quotation mark is looked for.
const MAX_QUOTED: usize = 512;

#[derive(Clone, Copy)]
pub(super) struct Style {
    pub separator: Separator,
    pub quote: Quote,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Separator {
    Slash,
    /// This many backslashes make one separator, which is more than one in a string literal. A slash separates too.
    Backslashes(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Quote {
    None,
    Mark(char),
    /// The text is all of a JSON string.
    Whole,
}

/// The length of the path that `text` starts with, whose first `from` bytes are known to belong to it.
pub(super) fn length(text: &str, from: usize, style: Style) -> usize {
    let mut end = from + unspaced(&text[from..], style.separator);
    while let Some(more) = spaced_folder(&text[..end], &text[end..], style.separator) {
        end += more;
        end += unspaced(&text[end..], style.separator);
    }
    if let Some(more) = rest_of_quoted(&text[..end], &text[end..], style) {
        return end + more;
    }
    let path = &text[from..end];
    let kept = if path.ends_with("/..") || path.ends_with("\\..") { path } else { path.trim_end_matches('.') };
    from + without_particles(kept).len()
}

fn is_name_part(c: char) -> bool {
    c.is_alphanumeric() || "._-+@~%$#".contains(c) || ('\u{300}'..'\u{370}').contains(&c)
}

/// The length of the names and separators that `text` starts with.
fn unspaced(text: &str, separator: Separator) -> usize {
    let mut at = 0;
    loop {
        let rest = &text[at..];
        at += match rest.chars().next() {
            Some(c) if is_name_part(c) || c == '/' => c.len_utf8(),
            Some('\\') => match separator {
                Separator::Slash if rest.starts_with("\\ ") => 2,
                // Before a quotation mark, a backslash may be escaping it.
                Separator::Backslashes(count)
                    if rest.bytes().take(count).filter(|&b| b == b'\\').count() == count
                        && (count > 1 || !rest[1..].starts_with(['"', '\''])) =>
                {
                    count
                }
                _ => return at,
            },
            // A folder such as `[id]` or `(auth)`.
            Some(open @ ('[' | '(')) if text[..at].ends_with(['/', '\\']) => {
                let name = head(&rest[1..], 64);
                let name = &name[..name.find(|c| !is_name_part(c)).unwrap_or(name.len())];
                if !rest[1 + name.len()..].starts_with(if open == '[' { ']' } else { ')' }) {
                    return at;
                }
                name.len() + 2
            }
            _ => return at,
        };
    }
}

/// Returns the length of the rest of a folder's name that has spaces, as in `Program Files (x86)\`. In an unquoted
/// path, the evidence for that is capital letters and a later separator.
fn spaced_folder(path: &str, after: &str, separator: Separator) -> Option<usize> {
    let words = head(after, 48).strip_prefix(' ')?;
    let words = &words[..words.find(if separator == Separator::Slash { '/' } else { '\\' })?];
    let is_name = |word: &str| {
        word.starts_with(|c: char| c.is_uppercase() || c == '(' || c == '-' && word.len() == 1)
            && word.chars().all(|c| c.is_alphanumeric() || "()-".contains(c))
    };
    let goes_on = path.ends_with(char::is_alphanumeric) && !has_extension(path) && !is_program(path);
    let is_capitalized = separator != Separator::Slash || last_name(path).starts_with(char::is_uppercase);
    (goes_on
        && is_capitalized
        && words
            .strip_prefix("and ")
            .filter(|_| separator != Separator::Slash)
            .unwrap_or(words)
            .split(' ')
            .all(is_name))
    .then_some(1 + words.len())
}

/// The rest of a quoted path, unless the quotation reads as a sentence or a command that starts with a path.
fn rest_of_quoted(path: &str, after: &str, style: Style) -> Option<usize> {
    let near = head(after, MAX_QUOTED);
    let rest = match style.quote {
        Quote::None => return None,
        Quote::Mark(mark) => near[..near.find(mark)?].trim_end_matches('\\'),
        Quote::Whole => Some(near).filter(|near| near.len() == after.len())?,
    };
    let is_part = |c| is_name_part(c) || " /()[],&'’".contains(c) || (c == '\\' && style.separator != Separator::Slash);
    if !rest.starts_with([' ', '(', '\'', '’', '&', ',']) || !rest.chars().all(is_part) || rest.contains("[REDACTED")
    {
        return None;
    }
    let is_argument =
        |word: &str| word.starts_with(['/', '\\']) || word == "&&" || (word.starts_with('-') && word.len() > 1);
    if has_extension(path) || is_program(path) || rest.ends_with(' ') || rest.split(' ').any(is_argument) {
        return None;
    }
    let words = || rest.split(' ').skip(1);
    let is_name = words().count() <= 1 || words().all(|word| !word.starts_with(char::is_lowercase));
    (is_name || has_extension(rest) || rest.contains(['/', '\\'])).then_some(rest.len())
}

pub(super) fn last_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

fn is_program(path: &str) -> bool {
    path[..path.len() - last_name(path).len()].ends_with("bin/")
}

/// Trims the sentence that follows a path with no space, as in the Japanese `main.rsを見て`.
fn without_particles(path: &str) -> &str {
    let name = last_name(path);
    let mut ends = name.char_indices().filter(|&(_, c)| c.is_alphanumeric() && !is_letter_or_digit(c));
    let end = ends.find(|&(at, c)| {
        name[..at].ends_with(|c: char| c.is_ascii_alphanumeric())
            && (has_extension(&name[..at]) || is_particle(c) && !has_extension(name))
    });
    &path[..path.len() - end.map_or(0, |(at, _)| name.len() - at)]
}
