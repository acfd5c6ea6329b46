//! YAML's block scalars: the indented lines after `name: |`.

use std::ops::Range;

const HEADERS: [&str; 6] = ["|", "|-", "|+", ">", ">-", ">+"];

/// Whether a block starts after this line.
pub(crate) fn follows(line: &str) -> bool {
    line.trim_end().rsplit_once(": ").is_some_and(|(_, header)| HEADERS.contains(&header))
}

pub(crate) fn indent(line: &str) -> usize {
    line.bytes().take_while(|&b| b == b' ').count()
}

/// The text of the block whose header starts `rest`, up to any blank line, if `is_secret` accepts its first line.
/// `before` ends where its name starts.
pub(super) fn secret(before: &str, rest: &str, is_secret: impl Fn(&str) -> bool) -> Option<Range<usize>> {
    let mut after_headers = HEADERS.iter().filter_map(|header| rest.strip_prefix(header));
    let body = after_headers.find_map(|after| after.strip_prefix('\n').or_else(|| after.strip_prefix("\r\n")))?;
    let earlier = before.trim_end_matches([' ', '-']);
    if !(earlier.is_empty() || earlier.ends_with('\n')) || !is_secret(body.lines().next()?.trim()) {
        return None;
    }
    let is_inside = |line: &&str| indent(line) > before.len() - earlier.len() && !line.trim().is_empty();
    let lines = &body[..body.split_inclusive('\n').take_while(is_inside).map(str::len).sum()];
    let start = rest.len() - body.len();
    (!lines.is_empty()).then(|| start + indent(lines)..start + lines.trim_end().len())
}
