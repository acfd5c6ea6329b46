//! The Vercel AI SDK's UI messages and model messages, from version 4 on.

use custody_proto::journal::v1::{DataPart, ToolStatus, part::Content};

use crate::{
    Cause, Dropped,
    content::{self, status, tool},
    draft::{Call, Draft, Outcome, Piece},
    input::{Json, MAX_NAME, Object},
};

/// Whether this is a UI message of version 4, which has its text both in `content` and in `parts`.
pub(super) fn is_ui_message(message: &Object) -> bool {
    message.get(&["content"]).is_some_and(Json::is_string)
        && message.objects(&["parts"]).any(|part| part.has(&["type"]))
}

pub(super) fn ui_content(message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    draft.turn().is_fragmented = message.text(&["content"]) == String::from_iter(texts(message));
    if texts(message).next().is_none() {
        content::parts(message.get(&["content"]), draft)?;
    }
    content::parts(message.get(&["parts"]), draft)
}

fn texts<'a>(message: &Object<'a>) -> impl Iterator<Item = String> + use<'a> {
    message.objects(&["parts"]).filter_map(|part| content::words(&part))
}

/// Adds the calls that a message of version 4 lists, unless its parts have them too.
pub(super) fn invocations(message: &Object, draft: &mut Draft) {
    if message.has(&["toolInvocations"]) && !draft.turn().pieces.iter().any(|piece| matches!(piece, Piece::Call(_))) {
        message.objects(&["toolInvocations"]).for_each(|one| invocation(&one, None, draft));
    }
}

/// Adds a part if only this SDK has its type. Returns whether it did.
pub(crate) fn part(part: &Object, draft: &mut Draft) -> bool {
    let kind = part.text(&["type"]);
    match kind.split_once('-').unwrap_or((&kind, "")) {
        ("step", "start") => {}
        ("tool", "invocation") if part.has(&["toolInvocation"]) => {
            part.objects(&["toolInvocation"]).for_each(|one| invocation(&one, None, draft));
        }
        ("tool", name) if part.has(&["state"]) => invocation(part, Some(name), draft),
        ("dynamic", "tool") => invocation(part, None, draft),
        ("source", "" | "url" | "document") => content::cite(part.object(&["source"]).as_ref().unwrap_or(part), draft),
        ("data", name) if !name.is_empty() && name.len() <= MAX_NAME => {
            let json = part.get(&["data"]).map_or("null", Json::source).to_owned();
            draft.push(Piece::Attached(Content::Data(DataPart { r#type: name.to_owned(), json })));
        }
        _ => return false,
    }
    true
}

/// Adds a call and, if it has ended, its result.
fn invocation(invocation: &Object, name: Option<&str>, draft: &mut Draft) {
    let mut call = tool::read_call(invocation);
    if let Some(raw) = invocation.get(&["rawInput"]).filter(|_| call.arguments.is_empty()) {
        call.arguments = raw.text();
    }
    draft.push(Piece::Call(Call { name: name.map_or(call.name, String::from), ..call }));
    let status = match invocation.keyword(&["state"]).as_str() {
        "result" | "output_available" => status::of(invocation),
        "output_error" => ToolStatus::Failed,
        "output_denied" => ToolStatus::Cancelled,
        "" if invocation.has(&["result"]) => status::of(invocation),
        _ => return,
    };
    let output = invocation.get(&["errorText", "output", "result"]);
    let output = output.map(|output| tool::output_text(output, &mut draft.dropped)).unwrap_or_default();
    tool::answer(status, output, draft);
}

/// Reads the output of a model message's result, which says in its type whether the tool failed. Returns whether the
/// result has such an output.
pub(crate) fn unwrap_output(result: &Object, outcome: &mut Outcome, dropped: &mut Dropped) -> bool {
    let Some(output) = result.get(&["output"]).filter(|_| result.has(&["toolCallId"])) else { return false };
    let Some(wrapper) = output.object() else { return false };
    outcome.status = match wrapper.keyword(&["type"]).as_str() {
        "text" | "json" | "content" if wrapper.has(&["value"]) => outcome.status,
        "error_text" | "error_json" => ToolStatus::Failed,
        "execution_denied" => ToolStatus::Cancelled,
        _ => return false,
    };
    outcome.output =
        wrapper.get(&["value", "reason"]).map(|value| tool::output_text(value, dropped)).unwrap_or_default();
    outcome.wrapped = Some(output.text());
    true
}
