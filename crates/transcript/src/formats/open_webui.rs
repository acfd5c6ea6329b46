//! A chat that Open WebUI exported.

use std::collections::HashSet;

use super::{list, message, openai};
use crate::{
    Cause,
    content::{self, status, tool},
    draft::{Call, Draft, Parent, Piece},
    input::{Json, Object},
};

pub(super) fn is_chat(record: &Object) -> bool {
    record.object(&["chat"]).is_some_and(|chat| chat.has(&["messages", "history"]))
        || record.object(&["history"]).is_some_and(|history| history.has(&["currentId"]))
}

pub(super) fn chat(record: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let inner = record.object(&["chat"]);
    let chat = inner.as_ref().unwrap_or(record);
    draft.id = record.string(&["id"]).or_else(|| chat.string(&["id"]));
    draft.describe(chat);
    draft.describe(record);
    draft.dropped.hidden_messages +=
        usize::from(chat.object(&["params"]).is_some_and(|one| one.filled(&["system"]).is_some()));
    // `history` has every branch, and `messages` only the one in use.
    let history = chat.object(&["history"]);
    draft.current = history.as_ref().and_then(|history| history.string(&["currentId"]));
    draft.dropped.attachments += unattached_files(chat);
    let Some(messages) = history.and_then(|history| history.filled(&["messages"])?.object()) else {
        return list::each(chat.get(&["messages"]), draft, message);
    };
    for (id, one) in messages.fields() {
        draft.at(one.source());
        let one = one.require_object("each message")?;
        if one.has(message::ROLE) {
            message(&one, draft)?;
            draft.turn().id = Some(id.to_owned());
        } else {
            draft.dropped.other += 1;
        }
    }
    Ok(())
}

/// Counts the chat's files that none of its messages has.
fn unattached_files(chat: &Object) -> usize {
    let files = Vec::from_iter(chat.objects(&["files"]));
    if files.is_empty() {
        return 0;
    }
    let name = |file: &Object| file.text(&["id", "url", "name"]);
    let history = chat.object(&["history"]).and_then(|history| history.object(&["messages"]));
    let in_history = history.iter().flat_map(|all| all.fields().filter_map(|(_, one)| one.object()));
    let messages = in_history.chain(chat.objects(&["messages"]));
    let attached: HashSet<_> = messages.flat_map(|one| one.objects(&["files"])).map(|file| name(&file)).collect();
    files.iter().filter(|file| !attached.contains(&name(file))).count()
}

/// Adds the code that ran for an answer, and what it gave.
fn execution(run: &Object, draft: &mut Draft) {
    draft.push(Piece::Call(Call { name: "code_execution".to_owned(), ..tool::read_call(run) }));
    if let Some(result) = run.object(&["result"]) {
        draft.dropped.attachments += result.items(&["files"]).len();
        let lines =
            Vec::from_iter(["output", "error"].iter().filter_map(|field| result.filled(&[field])).map(Json::text));
        tool::answer(status::of(&result), lines.join("\n"), draft);
    }
}

pub(super) fn message(message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let first = draft.turns.len();
    message::read(message, draft)?;
    // Later versions keep an answer as items of the Responses API. Its content is then empty, or only repeats the text.
    let content = message.text(&["content"]);
    let has_text = || message.objects(&["output"]).any(|item| item.has(message::ROLE));
    let is_in_items = !content.contains("<details type=") && (content.is_empty() || has_text());
    if let Some(items) = message.filled(&["output"]).filter(|items| items.is_array() && is_in_items) {
        draft.turn().pieces.retain(|piece| !matches!(piece, Piece::Text(_)));
        list::each(Some(items), draft, openai::item)?;
        content::usage(message, draft);
    }
    // The answer that was made from those of several models.
    if let Some(merged) = message.object(&["merged"]) {
        content::text(&merged.text(&["content"]), draft);
    }
    message.objects(&["code_executions"]).for_each(|run| execution(&run, draft));
    for source in message.objects(&["sources"]).filter_map(|found| found.object(&["source"])) {
        content::cite(&source, draft);
    }
    draft.dropped.other += usize::from(message.filled(&["error"]).is_some_and(|error| error.source() != "false"));
    let time = draft.turns[first].time;
    for turn in &mut draft.turns[first..] {
        (turn.id, turn.time) = (message.string(&["id"]), time);
    }
    // Other programs write a null `parentId` for every message that is not in a thread.
    let is_own = draft.is_export() || message.has(&["childrenIds"]);
    if is_own || message.get(&["parentId"]).is_some() {
        draft.turns[first].parent = Parent::named(message, "parentId");
    }
    Ok(())
}
