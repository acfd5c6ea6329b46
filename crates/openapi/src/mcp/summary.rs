//! Gives a tool one short line to be listed by.

use serde_json::Value;

use crate::pointer::text;

const LETTERS: usize = 160;

pub(super) fn of(tool: &Value) -> String {
    let mut titles = [tool, &tool["annotations"]].into_iter().map(|holder| first_line(text(holder, "title")));
    let title = titles.find(|title| !title.is_empty());
    shorten(title.unwrap_or_else(|| first_sentence(first_line(text(tool, "description")))))
}

fn first_line(text: &str) -> &str {
    text.trim_start().lines().next().unwrap_or_default().trim_end()
}

/// A stop ends a sentence only before a capital, so that "e.g. this" stays whole.
fn first_sentence(line: &str) -> &str {
    let mut stops = line.match_indices(['.', '!', '?']).map(|(at, _)| at + 1);
    let ends = |at: &usize| line[*at..].strip_prefix(' ').is_some_and(|rest| rest.starts_with(char::is_uppercase));
    &line[..stops.find(ends).unwrap_or(line.len())]
}

fn shorten(line: &str) -> String {
    let Some((end, _)) = line.char_indices().nth(LETTERS) else { return line.into() };
    let start = &line[..end];
    format!("{}…", start.rsplit_once(' ').map_or(start, |(words, _)| words))
}
