//! A line of a Codex session. Its messages are items of OpenAI's Responses API, and its events repeat them.

use custody_proto::journal::v1::{MessageRole, ToolStatus};

use super::openai;
use crate::{
    Cause, content,
    draft::{Draft, Piece, TIME},
    input::Object,
};

/// How the messages start that Codex writes to the model in the user's name.
const INJECTED: &[&str] = &[
    "<environment_context>",
    "<user_instructions>",
    "# AGENTS.md instructions for ",
    "<permissions instructions>",
    "<collaboration_mode>",
    "<turn_aborted>",
];
/// How an output starts when Codex could not run the tool.
const FAILURES: &[&str] = &[
    "apply_patch verification failed",
    "apply_patch handler received",
    "patch rejected",
    "failed in sandbox",
    "sandbox error",
    "execution error",
    "exec error",
    "exec_command failed",
    "write_stdin failed",
    "failed to parse function arguments",
    "unsupported call",
    "unsupported custom tool call",
    "approval policy is",
    "unable to locate image",
    "tool call error",
    "err: ",
];
/// How an output starts when the person or a time limit stopped the tool.
const STOPS: &[&str] = &[
    "exec command rejected",
    "patch rejected by user",
    "rejected by user",
    "aborted by user",
    "user rejected",
    "user cancelled",
    "command timed out",
];

pub(super) fn is_record(record: &Object) -> bool {
    let is_wrapped = record.has(&["payload"])
        && matches!(
            record.keyword(&["type"]).as_str(),
            "session_meta" | "response_item" | "event_msg" | "turn_context"
        );
    is_wrapped || is_bare_header(record) || record.keyword(&["record_type"]) == "state"
}

/// Early versions wrote this line, and then the items with nothing around them.
fn is_bare_header(record: &Object) -> bool {
    ["id", "timestamp", "instructions"].iter().all(|field| record.has(&[field])) && !record.has(&["type", "role"])
}

pub(super) fn record(record: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let payload = record.object(&["payload"]);
    let body = payload.as_ref().unwrap_or(record);
    match record.keyword(&["type"]).as_str() {
        kind if kind == "session_meta" || is_bare_header(record) => {
            draft.id = draft.id.take().or_else(|| body.string(&["id"]));
            draft.describe(body);
            draft.dropped.hidden_messages += usize::from(body.filled(&["instructions", "base_instructions"]).is_some());
        }
        "turn_context" => {
            let settings = &mut draft.log.settings;
            (settings.model, settings.effort) = (body.name(&["model"]), body.name(&["effort"]));
        }
        "event_msg" => event(body, draft),
        kind if kind == "response_item" || payload.is_none() => item(record, body, draft)?,
        _ => draft.dropped.other += 1,
    }
    Ok(())
}

fn item(record: &Object, item: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let first = draft.turns.len();
    openai::item(item, draft)?;
    if draft.turns.len() == first {
        return Ok(());
    }
    let (time, settings) = (draft.time(record, TIME)?, draft.log.settings.clone());
    let turn = draft.turn();
    turn.time = time;
    let count = turn.pieces.len();
    let is_injected =
        |piece: &Piece| matches!(piece, Piece::Text(text) if INJECTED.iter().any(|start| text.starts_with(start)));
    match &mut turn.pieces[..] {
        [Piece::Result(outcome)] => outcome.status = status(&outcome.output).unwrap_or(outcome.status),
        _ if turn.role == MessageRole::Assistant => {
            turn.answer = settings;
            draft.log.response = Some((String::new(), first));
        }
        _ => {
            turn.pieces.retain(|piece| !is_injected(piece));
            draft.dropped.hidden_messages += count - draft.turn().pieces.len();
        }
    }
    Ok(())
}

/// Returns the status of a tool whose output says that it did not succeed.
fn status(output: &str) -> Option<ToolStatus> {
    let said =
        output.strip_prefix("Wall time: ").and_then(|rest| rest.split_once('\n')).map_or(output, |(_, rest)| rest);
    let starts_with = |starts: &[&str]| starts.iter().any(|start| said.starts_with(start));
    if said == "aborted" || starts_with(STOPS) {
        return Some(ToolStatus::Cancelled);
    }
    (starts_with(FAILURES) || has_failed(output)).then_some(ToolStatus::Failed)
}

/// Whether a tool's output says that it failed, which a command's does in its metadata or its first lines.
fn has_failed(output: &str) -> bool {
    if let Ok(output) = Object::parse(output) {
        let code = output.object(&["metadata"]).and_then(|metadata| metadata.string(&["exit_code"]));
        return code.is_some_and(|code| code != "0")
            || output.get(&["success"]).is_some_and(|one| one.source() == "false");
    }
    let mut header = output.lines().take(5).take_while(|line| *line != "Output:");
    let code =
        header.find_map(|line| line.strip_prefix("Exit code: ").or(line.strip_prefix("Process exited with code ")));
    code.is_some_and(|code| code.trim() != "0")
}

/// Gives the token counts in an event to the response before it, and counts any other event.
fn event(event: &Object, draft: &mut Draft) {
    match event.object(&["info"]).and_then(|info| Some((info, draft.log.response.take()?.1))) {
        Some((info, response)) => content::usage_of(&info, &mut draft.turns[response]),
        None => draft.dropped.other += 1,
    }
}
