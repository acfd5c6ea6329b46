//! Reads what the formats share: a message's parts, and the tools, attachments and reasoning in them.

pub(crate) mod attachment;
pub(crate) mod code;
mod details;
mod harmony;
mod notes;
pub(crate) mod reasoning;
pub(crate) mod status;
pub(crate) mod think;
pub(crate) mod tool;

use custody_proto::journal::v1::MessageRole;
pub(crate) use notes::{citations, cite, usage, usage_of};

use crate::{
    Cause,
    draft::{Draft, Piece},
    formats::{bedrock, gemini, vercel},
    input::{Json, Object},
};

/// The types of parts and items that steer a model or a client, and say nothing themselves.
const CONTROLS: &[&str] = &[
    "additional_tools",
    "browser_state",
    "compaction",
    "compaction_trigger",
    "configuration_update",
    "current_time_reminder",
    "fallback",
    "item_reference",
    "mcp_approval_request",
    "mcp_approval_response",
    "mcp_list_tools",
    "mcp_tool_listing",
    "non_standard",
    "remove",
    "tool_addition",
    "tool_approval_request",
    "tool_approval_response",
    "tool_reference",
    "tool_removal",
];

pub(crate) fn is_control(kind: &str) -> bool {
    CONTROLS.contains(&kind)
}

/// Adds a message's content, which is one part or an array of them, to the last turn.
pub(crate) fn parts(content: Option<Json>, draft: &mut Draft) -> Result<(), Cause> {
    for value in content.map(Json::items).unwrap_or_default() {
        draft.check_room()?;
        match value.object() {
            Some(object) => part(&object, draft)?,
            None if value.is_string() => text(&value.text(), draft),
            None if draft.is_export() => draft.dropped.other += usize::from(value.source() != "null"),
            None => return Err(Cause::Type { what: "content", expected: "a string, null or an array of parts" }),
        }
    }
    Ok(())
}

pub(crate) fn part(part: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let kind = part.keyword(&["type"]);
    if kind.is_empty() && (gemini::part(part, draft) || bedrock::part(part, draft)) || vercel::part(part, draft) {
        return Ok(());
    }
    if reasoning::is_block(part) {
        reasoning::count_block(part, &mut draft.dropped);
    } else if let Some(words) = words(part) {
        // Anthropic starts a new part wherever a citation begins or ends, even inside a sentence.
        draft.turn().is_fragmented |= part.filled(&["citations"]).is_some_and(Json::is_array);
        citations(part, draft);
        text(&words, draft);
    } else if attachment::is_kind(&kind) {
        attachment::part(part, draft);
    } else if tool::is_call(&kind) {
        tool::call(part, draft);
    } else if tool::is_result(&kind) {
        tool::result(part, draft);
    } else if is_control(&kind) || draft.is_export() {
        draft.dropped.other += 1;
    } else {
        return Err(Cause::Part);
    }
    Ok(())
}

/// Returns the text of a part that is text or a search result.
pub(crate) fn words(part: &Object) -> Option<String> {
    match part.keyword(&["type"]).as_str() {
        "" | "text" | "input_text" | "output_text" | "refusal" | "voice_note" => {
            let text = part.get(&["text", "refusal"])?;
            let text = text.object().map_or(Some(text), |text| text.get(&["value"]))?;
            text.is_string().then(|| text.text())
        }
        "search_result" => Some(search_result(part)),
        _ => None,
    }
}

/// Formats a search result as text: its title, its source and its texts, one on each line.
pub(crate) fn search_result(part: &Object) -> String {
    let blocks = part.items(&["content"]).into_iter();
    let texts = blocks.map(|block| block.object().map_or_else(|| Some(block.text()), |block| block.string(&["text"])));
    Vec::from_iter([part.string(&["title"]), part.string(&["source"])].into_iter().chain(texts).flatten()).join("\n")
}

/// Adds text to the last turn. An assistant's text loses the reasoning that is written into it.
pub(crate) fn text(text: &str, draft: &mut Draft) {
    if draft.turn().role == MessageRole::Assistant {
        details::answer(&think::without_reasoning(text, &mut draft.dropped), draft);
    } else if !text.is_empty() {
        draft.push(Piece::Text(text.to_owned()));
    }
}

pub(crate) fn push_line(text: &mut String, line: &str) {
    if !text.is_empty() {
        text.push('\n');
    }
    text.push_str(line);
}
