//! LangChain's messages, as `dumpd`, `messages_to_dict` and `model_dump` write them.

use super::message;
use crate::{
    Cause,
    content::{self, reasoning},
    draft::{Draft, Piece},
    input::Object,
};

pub(super) fn is_message(record: &Object) -> bool {
    let is_stored =
        !record.has(message::CONTENT) && record.object(&["data"]).is_some_and(|data| data.has(&["content"]));
    (record.has(&["lc"]) && record.has(&["kwargs"]))
        || (record.has(&["type"]) && is_stored)
        || record.has(&["additional_kwargs"])
}

pub(super) fn message(record: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let inner = record.object(&["kwargs", "data"]).filter(|_| !record.has(&["content"]));
    let fields = inner.as_ref().unwrap_or(record);
    // `dumpd` names the class, as in `["langchain", "schema", "messages", "AIMessage"]`.
    let class =
        record.items(&["id"]).pop().filter(|_| record.has(&["lc"])).map(|class| class.text().to_ascii_lowercase());
    let kind = class.unwrap_or_else(|| record.keyword(&["type"]));
    let role = match kind.trim_end_matches("chunk").trim_end_matches("message") {
        "remove" => {
            draft.dropped.other += 1;
            return Ok(());
        }
        "" | "chat" | "generic" => fields.keyword(message::ROLE),
        role => role.to_owned(),
    };
    message::read_as(&role, fields, draft)?;
    fields.object(&["response_metadata"]).iter().chain([fields]).for_each(|holder| content::usage(holder, draft));
    draft.dropped.other += usize::from(fields.filled(&["artifact"]).is_some());
    fields.object(&["additional_kwargs"]).map_or(Ok(()), |extra| from_provider(&extra, draft))
}

/// Adds what the provider returned that LangChain has no field for.
fn from_provider(extra: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let reasoning_before = draft.dropped.reasoning_blocks;
    reasoning::count_fields(extra, &mut draft.dropped);
    content::text(&extra.text(&["refusal"]), draft);
    if let Some(audio) = extra.object(&["audio"]) {
        message::spoken_aloud(&audio, draft);
    }
    if !draft.turn().pieces.iter().any(|piece| matches!(piece, Piece::Call(_))) {
        message::calls(extra, draft)?;
    }
    draft.dropped.other += extra.items(&["tool_outputs"]).len();
    if draft.turn().pieces.len() > 1 || draft.dropped.reasoning_blocks > reasoning_before {
        draft.turn().pieces.retain(|piece| !matches!(piece, Piece::Text(text) if text.is_empty()));
    }
    Ok(())
}
