//! A line of a Claude Code session, or of its `stream-json` output.

use custody_proto::journal::v1::MessageRole;

use super::{injected, message};
use crate::{
    Cause, content,
    draft::{Draft, Parent, Piece, TIME},
    input::Object,
};

pub(super) fn is_record(record: &Object) -> bool {
    let is_in_session = record.has(&["sessionId", "parentUuid", "leafUuid", "snapshot"])
        || (record.has(&["session_id"]) && record.has(&["subtype", "parent_tool_use_id"]));
    // A message of another program can have a type for its role, and a session's id.
    let is_plain = record.has(message::CONTENT) && !record.has(&["parentUuid", "operation"]);
    record.has(&["type"]) && is_in_session && !is_plain
}

pub(super) fn record(record: &Object, draft: &mut Draft) -> Result<(), Cause> {
    if let Some(title) = record.string(&["customTitle"]) {
        draft.about.title = title;
    } else if draft.about.title.is_empty() {
        draft.about.title = record.text(&["aiTitle", "summary"]);
    }
    let id = record.string(&["uuid"]);
    // A session that was resumed can repeat its earlier lines.
    let is_new = id.as_ref().is_none_or(|id| draft.log.seen.insert(id.clone()));
    let is_subagent = record.is_true(&["isSidechain"]) || record.filled(&["parent_tool_use_id"]).is_some();
    let kind = record.keyword(&["type"]);
    let queued = record.object(&["attachment"]).filter(|one| one.keyword(&["type"]) == "queued_command");
    match (record.object(&["message"]).filter(|_| matches!(kind.as_str(), "user" | "assistant")), queued) {
        _ if !is_new => {
            draft.dropped.other += 1;
            return Ok(());
        }
        (Some(_), _) if record.is_true(&["isMeta"]) => {
            draft.dropped.hidden_messages += 1;
            draft.begin(MessageRole::System)?;
        }
        (Some(message), _) => said(&kind, record, &message, draft)?,
        // What the person typed while the agent was working.
        (None, Some(queued)) => {
            draft.begin(MessageRole::User)?;
            content::parts(queued.get(&["prompt"]), draft)?;
            injected::leave_out(draft);
        }
        (None, None) => {
            draft.dropped.other += 1;
            if id.is_none() {
                return Ok(());
            }
            draft.begin(MessageRole::System)?;
        }
    }
    if let Some(session) = record.string(&["sessionId", "session_id"]) {
        // A subagent's own file has the session's id too.
        let is_own_file = is_subagent && draft.log.latest[0].is_none();
        draft.id = Some(if is_own_file { format!("{session}/{}", record.text(&["agentId"])) } else { session });
    }
    draft.turn().time = draft.time(record, TIME)?;
    link(record, id, is_subagent, draft);
    Ok(())
}

fn said(kind: &str, record: &Object, message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    message::read_as(if record.is_true(&["isCompactSummary"]) { "system" } else { kind }, message, draft)?;
    if kind == "user" {
        injected::leave_out(draft);
    }
    // Each block of a response has a line of its own, and each of those has the response's token counts.
    if let Some(id) = message.string(&["id"]).filter(|_| kind == "assistant" && !draft.turn().pieces.is_empty())
        && let Some((earlier_id, earlier)) = draft.log.response.replace((id.clone(), draft.turns.len() - 1))
        && earlier_id == id
    {
        let answer = &mut draft.turns[earlier].answer;
        (answer.input_tokens, answer.output_tokens) = (0, 0);
    }
    Ok(())
}

/// Gives the last turn its parent. The file also forks wherever tools ran side by side, so only a prompt that went back
/// to an earlier point, or a subagent, starts a branch.
fn link(record: &Object, id: Option<String>, is_subagent: bool, draft: &mut Draft) {
    let turn = draft.turn();
    let is_prompt =
        turn.role == MessageRole::User && !turn.pieces.iter().any(|piece| matches!(piece, Piece::Result(_)));
    let id = id.unwrap_or_else(|| format!("line {}", turn.line));
    let [main, subagent] = draft.log.latest.clone();
    let parent = match Parent::named(record, "parentUuid") {
        Parent::Id(named) if is_prompt && !record.has(&["attachment"]) && draft.log.seen.contains(&named) => {
            Some(named)
        }
        Parent::None if is_subagent => main,
        Parent::None if is_prompt => None,
        _ if is_subagent => subagent.or(main),
        _ => main,
    };
    draft.log.latest[usize::from(is_subagent)] = Some(id.clone());
    draft.current.clone_from(&draft.log.latest[0]);
    let turn = draft.turn();
    (turn.id, turn.parent) = (Some(id), parent.map_or(Parent::None, Parent::Id));
}
