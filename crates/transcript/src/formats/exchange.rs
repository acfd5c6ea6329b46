//! The answer that a log or a data set keeps in the same object as its request.

use custody_proto::journal::v1::MessageRole;

use super::{bedrock, gemini, list, message, openai};
use crate::{
    Cause, content,
    draft::{Draft, Piece, Turn},
    input::{Json, Object},
};

const ANSWERS: &[&str] = &["response", "completion", "answer", "reply", "result", "message"];
/// What a data set gives to judge an answer by.
const COMPARED: &[&str] = &["chosen", "rejected", "preferred_output", "non_preferred_output", "ideal"];

/// Adds each answer that a request has beside its messages, or counts it.
pub(super) fn answers(request: &Object, draft: &mut Draft) -> Result<(), Cause> {
    draft.dropped.other += COMPARED.iter().filter_map(|field| request.filled(&[field])).count();
    if !response(request, draft)? {
        draft.dropped.other += usize::from(request.filled(&["choices"]).is_some());
        request.filled(&["output"]).map_or(Ok(()), |output| answer(output, draft))?;
    }
    for (field, found) in ANSWERS.iter().filter_map(|field| Some((*field, request.filled(&[field])?))) {
        // A server's envelope has words such as "success" in these.
        let is_status = found.is_string() && matches!(field, "result" | "message");
        if is_status { draft.dropped.other += 1 } else { answer(found, draft)? }
    }
    Ok(())
}

/// Reads the fields of an API's response. Returns whether `holder` has them.
fn response(holder: &Object, draft: &mut Draft) -> Result<bool, Cause> {
    let is_item = |item: &Json| item.object().is_some_and(|item| item.has(&["type", "role"]));
    let is_items = |output: Json| output.array().is_some_and(|items| items.iter().all(is_item));
    match () {
        () if holder.objects(&["choices"]).any(|choice| choice.has(&["message"])) => openai::completion(holder, draft),
        () if holder.objects(&["candidates"]).next().is_some() => gemini::response(holder, draft),
        () if bedrock::is_response(holder) => bedrock::response(holder, draft),
        () if holder.filled(&["output"]).is_some_and(is_items) => openai::output(holder, draft),
        () => return Ok(false),
    }
    .map(|()| true)
}

fn answer(answer: Json, draft: &mut Draft) -> Result<(), Cause> {
    // What follows an answer is a copy of it, or a data set's reference.
    let is_answer = |turn: &Turn| {
        turn.role == MessageRole::Assistant && matches!(turn.pieces.last(), Some(Piece::Text(_) | Piece::Call(_)))
    };
    if draft.turns.last().is_some_and(is_answer) {
        draft.dropped.other += 1;
        return Ok(());
    }
    draft.at(answer.source());
    if answer.is_string() {
        draft.begin(MessageRole::Assistant)?;
        return content::parts(Some(answer), draft);
    }
    for item in answer.items() {
        match item.object() {
            Some(one) if one.has(message::ROLE) => list::any(&one, draft)?,
            Some(one) if response(&one, draft)? => {}
            Some(one) if one.object(&["message"]).is_some_and(|inner| inner.has(message::ROLE)) => {
                message::wrapped(&one, draft)?;
            }
            Some(one) if one.filled(&["content", "parts", "text", "tool_calls"]).is_some() => {
                message::read_as("assistant", &one, draft)?;
            }
            _ => draft.dropped.other += 1,
        }
    }
    Ok(())
}
