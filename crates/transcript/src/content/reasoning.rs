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
    "tool_plan",
    "toolPlan",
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
