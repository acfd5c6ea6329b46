//! A message with a role and content, as OpenAI's chat API and Anthropic's have it. Most other formats build on this.

use std::collections::HashMap;

use custody_proto::journal::v1::MessageRole;

use super::vercel;
use crate::{
    Cause,
    content::{self, attachment, reasoning, tool},
    draft::{Draft, Piece, TIME},
    input::{Json, Object},
};

pub(super) const ROLE: &[&str] = &["role", "from", "sender"];
pub(super) const CONTENT: &[&str] = &["content", "parts", "text", "value"];
const NO_ROLE: Cause = Cause::Missing { what: "the message", field: "role" };

pub(super) fn read(message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    match message.keyword(ROLE) {
        role if role.is_empty() => match read_as(&message.keyword(&["type"]), message, draft) {
            // Another program's message has a type of its own where the role would be.
            Err(Cause::Role) if message.filled(&["type"]).is_some() => Err(Cause::FormatBecause(Box::new(NO_ROLE))),
            Err(Cause::Role) => Err(NO_ROLE),
            read => read,
        },
        role => read_as(&role, message, draft),
    }
}

/// Reads `{"message": ...}`, which has its time, its model and its token counts beside the message.
pub(super) fn wrapped(wrapper: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let message = wrapper.object(&["message"]).ok_or(Cause::Missing { what: "the record", field: "message" })?;
    read(&message, draft)?;
    content::usage(wrapper, draft);
    draft.turn().time = draft.time(wrapper, TIME)?.or(draft.turn().time);
    Ok(())
}

/// Reads a message as one turn. `role` is in lower case.
pub(super) fn read_as(role: &str, message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let is_reasoning =
        reasoning::is_block(message) || (role == "assistant" && message.keyword(&["channel"]) == "analysis");
    let speaker = match role {
        "user" | "human" => Some(MessageRole::User),
        "assistant" | "ai" | "model" | "bot" | "chatbot" | "agent" | "gpt" => Some(MessageRole::Assistant),
        "system" | "developer" => Some(MessageRole::System),
        "tool" | "function" | "ipython" => None,
        _ if is_reasoning => None,
        _ => return Err(Cause::Role),
    };
    draft.begin(speaker.unwrap_or(MessageRole::Assistant))?;
    if is_reasoning {
        reasoning::count_block(message, &mut draft.dropped);
        return Ok(());
    }
    draft.turn().time = draft.time(message, TIME)?;
    if speaker.is_some() { spoken(message, draft) } else { tool_message(message, draft) }
}

fn tool_message(message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let content = message.get(CONTENT);
    let parts = content.and_then(Json::array).unwrap_or_default();
    let is_result = |part: Object| {
        let kind = part.keyword(&["type"]);
        tool::is_result(&kind)
            || kind == "tool_approval_response"
            || part.get(&["functionResponse", "function_response", "toolResult"]).is_some()
    };
    if !parts.is_empty() && parts.iter().all(|part| part.object().is_some_and(is_result)) {
        return content::parts(content, draft);
    }
    tool::result(message, draft);
    Ok(())
}

fn spoken(message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    draft.turn().speaker = message.text(&["name", "speaker"]);
    let is_ui = vercel::is_ui_message(message);
    if !(is_ui && message.objects(&["parts"]).any(|part| reasoning::is_block(&part))) {
        reasoning::count_fields(message, &mut draft.dropped);
    }
    if is_ui {
        vercel::ui_content(message, draft)?;
    } else {
        words(message, draft)?;
    }
    // A response can have its request beside it.
    draft.dropped.other += usize::from(message.filled(&["messages"]).is_some());
    if let Some(audio) = message.object(&["audio"]) {
        spoken_aloud(&audio, draft);
    }
    calls(message, draft)?;
    vercel::invocations(message, draft);
    attachment::listed(message, draft);
    content::citations(message, draft);
    message.object(&["metadata"]).iter().chain([message]).for_each(|holder| content::usage(holder, draft));

    if draft.is_blank() && !message.has(CONTENT) && !draft.is_export() {
        return Err(Cause::Missing { what: "the message", field: "content" });
    }
    draft.keep_blank();
    Ok(())
}

/// Adds the first of a message's fields that says anything. A later one repeats it, reasoning included.
fn words(message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let before = draft.dropped;
    let mut fields = CONTENT.iter().chain(&["refusal"]).filter_map(|field| message.filled(&[field]));
    content::parts(fields.next(), draft)?;
    for text in fields.filter(|field| field.is_string()) {
        let has_spoken = |piece: &Piece| matches!(piece, Piece::Text(_) | Piece::Call(_) | Piece::Result(_));
        if draft.turn().pieces.iter().any(has_spoken) {
            break;
        }
        if draft.dropped.reasoning_blocks > before.reasoning_blocks {
            let reasoning = draft.dropped.reasoning_bytes - before.reasoning_bytes;
            draft.dropped.other += usize::from(text.text().trim().len() > reasoning);
        } else if draft.dropped.other == before.other {
            content::parts(Some(text), draft)?;
        }
    }
    Ok(())
}

/// Adds a spoken answer: its transcript, unless the message has text, and its sound.
pub(super) fn spoken_aloud(audio: &Object, draft: &mut Draft) {
    if !draft.turn().pieces.iter().any(|piece| matches!(piece, Piece::Text(text) if !text.is_empty())) {
        content::text(&audio.text(&["transcript"]), draft);
    }
    attachment::add(audio, draft);
}

/// Adds the calls that a message lists beside its content. LangChain lists those that are in the content again.
pub(super) fn calls(message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let call_id =
        |(at, piece): (usize, &Piece)| if let Piece::Call(call) = piece { Some((call.id.clone()?, at)) } else { None };
    let known: HashMap<String, usize> = draft.turn().pieces.iter().enumerate().filter_map(call_id).collect();
    for field in ["tool_calls", "toolCalls", "invalid_tool_calls", "function_call"] {
        for call in message.items(&[field]) {
            let call = call.require_object("a tool call")?;
            let listed = tool::read_call(&call);
            match listed.id.as_ref().and_then(|id| known.get(id)) {
                // The call in the content of a streamed message can lack its arguments.
                Some(&at) => draft.turn().pieces[at] = Piece::Call(listed),
                None => tool::call(&call, draft),
            }
        }
    }
    Ok(())
}
