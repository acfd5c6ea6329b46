//! Finds absolute paths, and tells them from URL routes, comments and regular expressions.

mod extent;
mod shape;

use std::{iter, ops::Range};

use memchr::memchr2;

use self::extent::{Separator, Style};
use super::boundary::{ends_with_escape, starts_word};
use crate::{Finding, Kind, policy::Roots};

/// Adds the paths in `text` to `found`. `is_quoted` says that `text` is a whole JSON string.
pub(super) fn scan(text: &str, is_quoted: bool, roots: &Roots, found: &mut Vec<Finding>) {
    let mut at = 0;
    while let Some(run) = separators(text, at).next() {
        at = run.end;
        let Some(start) = Start::read(text, run.start, run.len()) else { continue };
        let (before, rest) = text.split_at(start.path);
        let quote = match before.chars().next_back() {
            Some(mark @ ('"' | '\'' | '`')) => extent::Quote::Mark(mark),
            None if is_quoted => extent::Quote::Whole,
            _ => extent::Quote::None,
        };
        let style = Style { separator: start.separator, quote };
        let length = |from| extent::length(rest, from, style);

        // A root can contain any character, so look for the path's end only after the root.
        if let Some((root, end)) = roots
            .prefixes(rest)
            .map(|root| (root, length(root)))
            .find(|&(root, end)| end == root || rest[root..].starts_with(['/', '\\']))
        {
            at = at.max(start.path + end);
            let relative = rest[root..end].trim_start_matches(['/', '\\']);
            let inside = start.path + end - relative.len()..start.path + end;
            found.push(if leaves_root(relative) || starts_again(text, inside.clone(), roots) {
                Finding::new(start.path..at, Kind::Path)
            } else {
                Finding::text(start.scheme..inside.start, if relative.is_empty() { "." } else { "" })
            });
            continue;
        }
        let first = at - start.path;
        let plain = extent::length(rest, first, Style { quote: extent::Quote::None, ..style });
        let path = &rest[..length(first)];
        if start.scheme < start.path && plain > first || shape::is_path(before, path, &rest[path.len()..]) {
            at = start.path + path.len();
            found.push(Finding::new(start.path..at, Kind::Path));
        } else {
            at = at.max(start.path + plain);
        }
    }
}

struct Start {
    /// Where `file://` starts, or else the path.
    scheme: usize,
    path: usize,
    separator: Separator,
}

impl Start {
    /// The path whose first separator is the run of `count` slashes or backslashes at `slash`.
    fn read(text: &str, slash: usize, count: usize) -> Option<Self> {
        let before = &text[..slash];
        let is_forward = text.as_bytes()[slash] == b'/';
        let plain = |path, separator| Some(Self { scheme: path, path, separator });
        if let [.., drive, b':'] = before.as_bytes()
            && drive.is_ascii_alphabetic()
            && starts_word(&text[..slash - 2])
            && !text[..slash - 2].ends_with(['%', '$', '{'])
        {
            let separator = if is_forward { Separator::Slash } else { Separator::Backslashes(count) };
            let scheme = text[..slash - 2].strip_suffix("file:///").map_or(slash - 2, str::len);
            return (count <= if is_forward { 1 } else { 4 }).then_some(Self { scheme, path: slash - 2, separator });
        }
        match (is_forward, count) {
            (true, 3) if before.ends_with("file:") && !has_drive(&text[slash + 3..]) => {
                Some(Self { scheme: slash - "file:".len(), path: slash + 2, separator: Separator::Slash })
            }
            (true, 1) if can_precede(before) => plain(slash, Separator::Slash),
            (false, 2 | 4 | 8) if can_precede(before) => plain(slash, Separator::Backslashes(count / 2)),
            _ => None,
        }
    }
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [_, b':', ..])
}

/// Returns whether an absolute path can start after `before`. After a name, a dot or a closing bracket, a slash
/// continues a relative path or a URL instead.
fn can_precede(before: &str) -> bool {
    let is_flag = matches!(before.as_bytes(), [.., b' ', b'-', b'I' | b'L' | b'o' | b'C']);
    let is_open = !before.ends_with(['.', '~', ')', ']', '}', '*', '/', '\\', '%', '$', '#', '^', '-', '+', '?']);
    is_flag || ends_with_escape(before) || (starts_word(before) && is_open)
}

/// Returns whether another root starts inside the relative path, in which case each pass would strip one more.
fn starts_again(text: &str, relative: Range<usize>, roots: &Roots) -> bool {
    let mut starts = separators(text, relative.start)
        .take_while(|run| run.start < relative.end)
        .filter_map(|run| Start::read(text, run.start, run.len()));
    starts.any(|start| roots.prefixes(&text[start.path..]).next().is_some())
}

/// The runs of slashes and of backslashes, from `at` on.
fn separators(text: &str, mut at: usize) -> impl Iterator<Item = Range<usize>> {
    iter::from_fn(move || {
        let start = at + memchr2(b'/', b'\\', &text.as_bytes()[at..])?;
        at = start + text[start..].bytes().take_while(|&b| b == text.as_bytes()[start]).count();
        Some(start..at)
    })
}

fn leaves_root(relative: &str) -> bool {
    let mut segments = relative.split(['/', '\\']).filter(|segment| !matches!(*segment, "" | "."));
    segments
        .try_fold(0_usize, |depth, segment| if segment == ".." { depth.checked_sub(1) } else { Some(depth + 1) })
        .is_none()
}
