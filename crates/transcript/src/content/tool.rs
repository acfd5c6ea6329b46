//! Reads tool calls and results in each provider's spelling.

use custody_proto::journal::v1::ToolStatus;

use super::{attachment, push_line, reasoning, status, words};
use crate::{
    Dropped,
    draft::{Call, Draft, Outcome, Piece},
    formats::vercel,
    input::{Json, Object},
};

const CALL_ID: &[&str] = &["call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId"];
const NAME: &[&str] = &["name", "tool_name", "toolName"];
const ARGUMENTS: &[&str] = &["arguments", "input", "args", "action", "actions", "operation", "queries", "code"];
const OUTPUT: &[&str] = &["content", "output", "outputs", "result", "results", "text", "value", "error", "tools"];

pub(crate) fn is_call(kind: &str) -> bool {
    kind.ends_with("tool_use") || kind.ends_with("_call") || kind == "program"
}

pub(crate) fn is_result(kind: &str) -> bool {
    kind.ends_with("tool_result")
        || kind.ends_with("_call_output")
        || matches!(kind, "program_output" | "tool_search_output" | "function_call_result" | "tool_error")
}

pub(crate) fn read_call(call: &Object) -> Call {
    let nested = call.object(&["function", "custom"]);
    let details = nested.as_ref().unwrap_or(call);
    Call {
        id: call.string(CALL_ID).or_else(|| call.string(&["id"])),
        name: details.string(NAME).or_else(|| built_in(call)).unwrap_or_default(),
        arguments: details.get(ARGUMENTS).map(Json::text).unwrap_or_default(),
    }
}

/// Returns the name of a tool that the provider runs, which is in the item's type.
fn built_in(call: &Object) -> Option<String> {
    let kind = call.keyword(&["type"]);
    let name = if kind == "program" { &kind } else { kind.strip_suffix("_call")? };
    (!matches!(name, "function" | "tool" | "custom_tool" | "invalid_tool")).then(|| name.to_owned())
}

/// Adds a tool call, and its result too if the provider ran the tool and wrote both in one item.
pub(crate) fn call(call: &Object, draft: &mut Draft) {
    draft.push(Piece::Call(read_call(call)));
    match built_in(call).as_deref() {
        Some("image_generation") if call.get(&["result"]).is_some() => {
            attachment::from_value(call.string(&["result"]), String::new(), String::new(), draft);
        }
        Some(_) if call.get(&["output", "outputs", "results", "error"]).is_some() => {
            let outcome = read_result(call, &mut draft.dropped);
            draft.push(Piece::Result(Outcome { is_with_call: true, ..outcome }));
        }
        kind => result_in_call(call, kind.is_some(), draft),
    }
}

/// Adds the result that a program wrote into the call itself, or the failure that the call's status reports.
fn result_in_call(call: &Object, is_built_in: bool, draft: &mut Draft) {
    let output = call.get(&["result", "output", "response"]).or_else(|| call.object(&["function"])?.get(&["output"]));
    let status = status::of(call);
    let has_ended = status == ToolStatus::Failed || (is_built_in && status == ToolStatus::Cancelled);
    // LangChain's `error` says that the arguments did not parse, so no tool ran.
    let is_unparsed = call.keyword(&["type"]) == "invalid_tool_call";
    if output.is_some() || (has_ended && !is_unparsed) {
        let output = output.or(call.filled(&["error"]));
        let output = output.map(|output| output_text(output, &mut draft.dropped)).unwrap_or_default();
        let call_id = call.string(CALL_ID).or_else(|| call.string(&["id"]));
        let outcome = Outcome { call_id, status, output, ..Outcome::default() };
        draft.push(Piece::Result(Outcome { is_with_call: true, is_fallback: true, ..outcome }));
    }
}

pub(crate) fn result(result: &Object, draft: &mut Draft) {
    let outcome = read_result(result, &mut draft.dropped);
    draft.push(Piece::Result(outcome));
}

/// Adds the result of the call that was added last.
pub(crate) fn answer(status: ToolStatus, output: String, draft: &mut Draft) {
    draft.push(Piece::Result(Outcome { is_with_call: true, status, output, ..Outcome::default() }));
}

pub(crate) fn read_result(result: &Object, dropped: &mut Dropped) -> Outcome {
    let output = result.get(OUTPUT);
    let mut outcome = Outcome {
        call_id: result.string(CALL_ID),
        name: result.string(NAME),
        status: status::of(result),
        ..Outcome::default()
    };
    if !vercel::unwrap_output(result, &mut outcome, dropped) {
        outcome.output = output.map(|output| output_text(output, dropped)).unwrap_or_default();
    }
    outcome
}

/// Converts a tool's output to text. Content parts become lines, and anything else is the tool's own data and stays as
/// JSON.
pub(crate) fn output_text(output: Json, dropped: &mut Dropped) -> String {
    let mut has_parts = false;
    let mut text = String::new();
    for item in output.items() {
        match item.object().filter(|part| part.has(&["type"])).and_then(|part| part_text(&part, dropped)) {
            Some(line) => {
                has_parts = true;
                line.iter().for_each(|line| push_line(&mut text, line));
            }
            None => push_line(&mut text, &item.text()),
        }
    }
    if has_parts { text } else { output.text() }
}

/// Returns `None` for what is not a content part, and no line for a part that is dropped.
fn part_text(part: &Object, dropped: &mut Dropped) -> Option<Option<String>> {
    let has_payload = attachment::has_payload(part);
    if reasoning::is_block(part) {
        return has_payload.then(|| reasoning::count_block(part, dropped)).map(|()| None);
    }
    if has_payload && attachment::is_kind(&part.keyword(&["type"])) {
        let link = attachment::link(part);
        dropped.attachments += usize::from(link.is_none());
        return Some(link.map(|link| link.uri));
    }
    words(part).map(Some)
}
