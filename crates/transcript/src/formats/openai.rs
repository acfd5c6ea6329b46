//! OpenAI's chat completions, and the requests, responses and items of its Responses API.

use custody_proto::journal::v1::MessageRole;

use super::{Reader, exchange, list, message};
use crate::{
    Cause,
    content::{self, reasoning, tool},
    draft::{Draft, Parent, TIME},
    input::{Json, Object},
};

/// Reads a chat completion. Each choice after the first is a branch.
pub(super) fn completion(completion: &Object, draft: &mut Draft) -> Result<(), Cause> {
    if completion.objects(&["choices"]).any(|choice| !choice.has(&["message"])) {
        return Err(Cause::FormatBecause(Box::new(Cause::Missing { what: "a choice", field: "message" })));
    }
    alternatives(completion.get(&["choices"]), draft, message::wrapped)?;
    let time = draft.time(completion, &["created"])?;
    if completion.filled(&["choices"]).is_some() {
        content::usage(completion, draft);
        draft.turn().time = time;
    }
    Ok(())
}

/// Reads answers that all follow the latest turn.
pub(super) fn alternatives(answers: Option<Json>, draft: &mut Draft, read: Reader) -> Result<(), Cause> {
    let first = draft.turns.len();
    list::each(answers, draft, read)?;
    for turn in draft.turns.iter_mut().skip(first + 1) {
        turn.parent = first.checked_sub(1).map_or(Parent::None, Parent::Turn);
    }
    Ok(())
}

pub(super) fn is_request(record: &Object) -> bool {
    let has_items = record.get(&["output"]).is_none_or(Json::is_array);
    let input = record.get(&["input"]).filter(|_| has_items && !record.has(&["type"]));
    input.is_some_and(|input| input.is_array() || record.has(&["model", "instructions"]))
}

pub(super) fn request(request: &Object, draft: &mut Draft) -> Result<(), Cause> {
    for (field, role) in [("instructions", MessageRole::System), ("input", MessageRole::User)] {
        match request.filled(&[field]) {
            Some(items) if items.is_array() => list::messages(Some(items), draft)?,
            Some(text) => {
                draft.at(text.source());
                draft.begin(role)?;
                content::parts(Some(text), draft)?;
            }
            None => {}
        }
    }
    exchange::answers(request, draft)
}

/// Reads a response. It repeats its request's instructions, which are kept only if nothing came before it.
pub(super) fn response(response: &Object, draft: &mut Draft) -> Result<(), Cause> {
    if draft.turns.is_empty() { request(response, draft) } else { output(response, draft) }
}

pub(super) fn output(response: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let first = draft.turns.len();
    let time = draft.time(response, TIME)?;
    list::each(response.get(&["output"]), draft, item)?;
    let model = response.name(&["model"]);
    for turn in &mut draft.turns[first..] {
        (turn.time, turn.answer.model) = (time, model.clone());
    }
    if draft.turns.len() > first {
        content::usage(response, draft);
    }
    Ok(())
}

pub(super) fn is_item(kind: &str) -> bool {
    reasoning::is_kind(kind) || tool::is_call(kind) || tool::is_result(kind) || content::is_control(kind)
}

pub(super) fn item(item: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let kind = item.keyword(&["type"]);
    if item.has(message::ROLE) && !content::is_control(&kind) {
        return message::read(item, draft);
    }
    if reasoning::is_kind(&kind) {
        reasoning::count_block(item, &mut draft.dropped);
    } else if tool::is_call(&kind) {
        draft.begin(MessageRole::Assistant)?.time = draft.time(item, TIME)?;
        tool::call(item, draft);
    } else if tool::is_result(&kind) {
        draft.begin(MessageRole::Assistant)?.time = draft.time(item, TIME)?;
        tool::result(item, draft);
    } else {
        draft.dropped.other += 1;
    }
    Ok(())
}
