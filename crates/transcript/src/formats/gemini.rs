//! Gemini's requests, responses and parts, as the REST API spells them and as its Python SDK does.
//!
//! The SDK writes every field of a part, so a field counts only if it is not null.

use custody_proto::journal::v1::{MessageRole, ToolStatus};

use super::{exchange, list, message, openai};
use crate::{
    Cause,
    content::{self, attachment, reasoning, tool},
    draft::{Call, Draft, Outcome, Piece},
    input::{Json, Object},
};

pub(super) fn is_request(record: &Object) -> bool {
    let has_settings = record.has(&["model", "config", "generationConfig", "generation_config"]);
    record.has(&["contents"]) && (has_settings || record.objects(&["contents"]).any(|one| one.has(&["parts"])))
}

pub(super) fn request(request: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let config = request.object(&["config"]);
    let instruction = config.as_ref().unwrap_or(request).filled(&["systemInstruction", "system_instruction"]);
    list::system(instruction.and_then(|one| one.object().and_then(|one| one.get(&["parts"])).or(Some(one))), draft)?;
    for item in request.items(&["contents"]) {
        draft.at(item.source());
        match item.object().filter(|content| content.has(&["parts"])) {
            Some(content) => message::read_as(
                &content.string(&["role"]).map_or("user".into(), |role| role.to_lowercase()),
                &content,
                draft,
            )?,
            None => {
                draft.begin(MessageRole::User)?;
                content::parts(Some(item), draft)?;
            }
        }
    }
    exchange::answers(request, draft)
}

pub(super) fn response(response: &Object, draft: &mut Draft) -> Result<(), Cause> {
    // The SDK adds the turns that led to the response, which repeat its request.
    draft.dropped.other +=
        response.items(&["automatic_function_calling_history", "automaticFunctionCallingHistory"]).len();
    let first = draft.turns.len();
    openai::alternatives(response.get(&["candidates"]), draft, candidate)?;
    if draft.turns.len() > first {
        content::usage(response, draft);
        draft.turn().time = draft.time(response, &["createTime", "create_time"])?;
    }
    Ok(())
}

fn candidate(candidate: &Object, draft: &mut Draft) -> Result<(), Cause> {
    // A candidate that was blocked has no parts.
    let Some(content) = candidate.object(&["content"]).filter(|content| content.filled(&["parts"]).is_some()) else {
        draft.dropped.other += 1;
        return Ok(());
    };
    message::read_as("model", &content, draft)?;
    let grounding = candidate.object(&["groundingMetadata", "grounding_metadata"]);
    for chunk in grounding.iter().flat_map(|grounding| grounding.objects(&["groundingChunks", "grounding_chunks"])) {
        content::cite(&chunk.object(&["web", "retrievedContext", "retrieved_context", "maps"]).unwrap_or(chunk), draft);
    }
    Ok(())
}

/// Adds a part if it is Gemini's and is more than text. Returns whether it was.
pub(crate) fn part(part: &Object, draft: &mut Draft) -> bool {
    const TOOL: &[&str] = &["name", "toolName", "tool_name", "toolType", "tool_type"];
    let text_of = |object: &Object, name| object.get(&[name]).map(Json::text).unwrap_or_default();
    if reasoning::is_block(part) {
        reasoning::count_block(part, &mut draft.dropped);
    } else if let Some(call) = part.object(&["functionCall", "function_call", "toolCall", "tool_call"]) {
        draft.push(Piece::Call(Call {
            id: call.string(&["id"]),
            name: call.text(TOOL),
            arguments: text_of(&call, "args"),
        }));
    } else if let Some(result) =
        part.object(&["functionResponse", "function_response", "toolResponse", "tool_response"])
    {
        draft.dropped.attachments += result.items(&["parts"]).len();
        let has_error = result
            .object(&["response"])
            .is_some_and(|response| response.filled(&["error"]).is_some_and(|error| error.source() != "false"));
        let status = if has_error { ToolStatus::Failed } else { ToolStatus::Succeeded };
        let (call_id, name) = (result.string(&["id"]), result.string(&["name"]));
        draft.push(Piece::Result(Outcome {
            call_id,
            name,
            status,
            output: text_of(&result, "response"),
            ..Outcome::default()
        }));
    } else if let Some(code) = part.object(&["executableCode", "executable_code"]) {
        draft.push(Piece::Call(Call { name: "code_execution".to_owned(), ..tool::read_call(&code) }));
    } else if let Some(result) = part.object(&["codeExecutionResult", "code_execution_result"]) {
        let status = match result.keyword(&["outcome"]).as_str() {
            outcome if outcome.ends_with("failed") => ToolStatus::Failed,
            outcome if outcome.ends_with("deadline_exceeded") => ToolStatus::Cancelled,
            _ => ToolStatus::Succeeded,
        };
        let name = Some("code_execution".to_owned());
        draft.push(Piece::Result(Outcome { name, status, output: result.text(&["output"]), ..Outcome::default() }));
    } else if part.get(&["inlineData", "inline_data", "fileData", "file_data"]).is_some() {
        content::text(&part.text(&["text"]), draft);
        attachment::part(part, draft);
    } else if let Some(heard) = part.object(&["audioTranscription", "audio_transcription"]) {
        content::text(&part.string(&["text"]).unwrap_or_else(|| heard.text(&["text"])), draft);
    } else {
        // A part can be only the signature of earlier reasoning.
        return part.has(&["thoughtSignature", "thought_signature"])
            && part.fields().all(|(name, _)| name.starts_with("thought"));
    }
    true
}
