//! A conversation of a ShareGPT data set, with the roles that LLaMA-Factory adds for tools.

use custody_proto::journal::v1::MessageRole;

use super::{list, message};
use crate::{
    Cause,
    content::{think, tool},
    draft::{Draft, Piece},
    input::{Json, Object},
};

pub(super) const TURNS: &[&str] = &["conversations", "conversation", "items"];

pub(super) fn conversation(conversation: &Object, draft: &mut Draft) -> Result<(), Cause> {
    draft.id = conversation.string(&["id", "conversation_id"]);
    draft.describe(conversation);
    for field in ["image", "images", "video", "videos", "audios"] {
        draft.dropped.attachments += conversation.items(&[field]).len();
    }
    draft.dropped.other += ["chosen", "rejected"].iter().filter_map(|field| conversation.filled(&[field])).count();
    list::system(conversation.filled(&["system", "system_prompt"]), draft)?;
    list::each(conversation.get(TURNS), draft, |turn, draft| match turn.keyword(message::ROLE).as_str() {
        "function_call" | "tool_call" => calls(&turn.get(message::CONTENT).map(Json::text).unwrap_or_default(), draft),
        "observation" | "function_response" | "tool_response" => message::read_as("tool", turn, draft),
        "chatgpt" | "bing" | "bard" => message::read_as("assistant", turn, draft),
        _ => list::any(turn, draft),
    })
}

/// Reads a turn's value, which is one call or an array of them, written as JSON in a string.
fn calls(value: &str, draft: &mut Draft) -> Result<(), Cause> {
    draft.begin(MessageRole::Assistant)?;
    // A tag in a call's arguments is data.
    let is_json = serde_json::from_str::<Json>(value).is_ok();
    let value = if is_json { value.into() } else { think::without_reasoning(value, &mut draft.dropped) };
    let calls =
        serde_json::from_str::<Json>(&value).map_err(|_| Cause::Type { what: "a tool call", expected: "JSON" })?;
    for call in calls.items() {
        draft.push(Piece::Call(tool::read_call(&call.require_object("a tool call")?)));
    }
    Ok(())
}
