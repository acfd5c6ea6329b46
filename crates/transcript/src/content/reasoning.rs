//! Finds a model's hidden reasoning, which is counted and never kept.

use crate::{
    Dropped,
    input::{Json, Object},
};

/// The fields of a message that hold reasoning. Providers that fill several of them put the same reasoning in each.
const FIELDS: &[&str] = &[
    "reasoning_content",
    "reasoning",
    "thinking",
    "reasoning_details",
    "thinking_blocks",
    "redacted_thinking",
    "thoughts",
];
/// The fields of a block of reasoning that hold its text.
const TEXTS: &[&str] = &[
    "thinking",
    "think",
    "thoughts",
    "reasoning",
    "reasoning_content",
    "text",
    "data",
    "encrypted_content",
    "redactedContent",
    "reasoningText",
    "content",
    "summary",
    "parts",
];

pub(crate) fn is_kind(kind: &str) -> bool {
    kind.contains("thinking") || kind.contains("reasoning") || matches!(kind, "think" | "thought" | "thoughts")
}

/// Whether a part or a message is reasoning as a whole.
pub(crate) fn is_block(block: &Object) -> bool {
    is_kind(&block.keyword(&["type"])) || block.is_true(&["thought"]) || block.is_true(&["isThought"])
}

pub(crate) fn count_block(block: &Object, dropped: &mut Dropped) {
    dropped.count_reasoning(TEXTS.iter().filter_map(|field| block.get(&[field])).map(text_size).sum());
}

/// Counts the reasoning that a message has beside its content.
pub(crate) fn count_fields(message: &Object, dropped: &mut Dropped) {
    if let Some(size @ 1..) = FIELDS.iter().filter_map(|field| message.get(&[field])).map(text_size).max() {
        dropped.count_reasoning(size);
    }
}

/// The bytes of text in a string, a block, or an array of either. Ids and signatures do not count.
fn text_size(value: Json) -> usize {
    let string_size = |value: Json| if value.is_string() { value.text().len() } else { 0 };
    let item_size = |item: Json| match item.object() {
        Some(block) => TEXTS.iter().filter_map(|field| block.get(&[field])).map(string_size).sum(),
        None => string_size(item),
    };
    value.items().into_iter().map(item_size).sum()
}

/// Strips the reasoning that open-weight models put in a tag at the start of an answer. When the chat template supplies
/// the opening tag, only the closing one is there, on a line of its own.
pub(crate) fn after_think_tag<'t>(text: &'t str, dropped: &mut Dropped) -> &'t str {
    for (opening, closing) in [("<think>", "</think>"), ("<thinking>", "</thinking>"), (":::thinking", ":::")] {
        if let Some(rest) = text.trim_start().strip_prefix(opening) {
            let end = find_outside_code(rest, closing).or_else(|| rest.find(closing));
            dropped.count_reasoning(end.unwrap_or(rest.len()));
            return end.map_or("", |end| rest[end + closing.len()..].trim_start());
        }
    }
    if let Some(at) = find_outside_code(text, "</think>")
        && let (Some(reasoning), answer) = (text[..at].strip_suffix('\n'), &text[at + "</think>".len()..])
        && (answer.is_empty() || answer.starts_with(['\n', '\r']))
        && find_outside_code(reasoning, "<think>").is_none()
    {
        dropped.count_reasoning(reasoning.len());
        return answer.trim_start();
    }
    text
}

/// Finds the first `tag` that Markdown would not show as code: in a fenced block, or between backticks.
pub(crate) fn find_outside_code(text: &str, tag: &str) -> Option<usize> {
    let mut code = Code::default();
    let mut scanned = 0;
    text.match_indices(tag).map(|(at, _)| at).find(|&at| {
        code.scan(&text[scanned..at], scanned == 0);
        scanned = at;
        code.fence.is_none() && !code.in_span
    })
}

/// Whether the text so far ends inside code.
#[derive(Default)]
struct Code<'t> {
    fence: Option<&'t str>,
    in_span: bool,
}

impl<'t> Code<'t> {
    fn scan(&mut self, text: &'t str, starts_line: bool) {
        for (number, line) in text.split('\n').enumerate() {
            let line = line.trim();
            let after = line.trim_start_matches(['`', '~']);
            let marks = &line[..line.len() - after.len()];
            let is_fence = (number > 0 || starts_line) && marks.len() >= 3 && !after.contains('`');
            self.in_span &= number == 0;
            match self.fence {
                Some(fence) if is_fence && marks.starts_with(fence) && after.is_empty() => self.fence = None,
                Some(_) => {}
                None if is_fence => self.fence = Some(marks),
                None => self.in_span ^= line.matches('`').count() % 2 == 1,
            }
        }
    }
}
