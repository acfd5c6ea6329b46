//! A conversation of ChatGPT's data export. Its `mapping` is a tree of nodes, most of which have a message.

mod body;

use custody_proto::journal::v1::{MessageRole, ToolStatus};

use self::body::{pieces, references, with_references};
use crate::{
    Cause,
    content::{self, push_line, reasoning},
    draft::{Call, Draft, Outcome, Parent, Piece},
    input::{Json, Object},
};

/// The author, given as a tool, of the reasoning of the first models that had any.
const THINKER: &str = "a8km123";

pub(super) fn conversation(conversation: &Object, draft: &mut Draft) -> Result<(), Cause> {
    draft.id = conversation.string(&["conversation_id", "id"]);
    draft.current = conversation.string(&["current_node"]);
    draft.describe(conversation);
    let mapping =
        conversation.object(&["mapping"]).ok_or(Cause::Type { what: "\"mapping\"", expected: "an object" })?;
    for (id, node) in mapping.fields() {
        draft.at(node.source());
        let node = node.require_object("each node of \"mapping\"")?;
        let turn = draft.begin(MessageRole::Assistant)?;
        (turn.id, turn.parent) = (Some(id.to_owned()), node.string(&["parent"]).map_or(Parent::None, Parent::Id));
        if let Some(found) = node.object(&["message"]) {
            message(id, &found, draft)?;
        }
    }
    Ok(())
}

fn message(id: &str, message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let author = message.object(&["author"]).ok_or(Cause::Missing { what: "the message", field: "author" })?;
    let Some(content) = message.object(&["content"]) else {
        draft.dropped.other += 1;
        return Ok(());
    };
    let metadata = message.object(&["metadata"]);
    let metadata = metadata.as_ref().unwrap_or(message);
    let (role, kind) = (author.keyword(&["role"]), content.keyword(&["content_type"]));
    let recipient = message.string(&["recipient"]).filter(|recipient| role == "assistant" && recipient != "all");
    let is_analysis = role == "assistant" && recipient.is_none() && message.keyword(&["channel"]) == "analysis";
    if reasoning::is_kind(&kind) || is_analysis || author.keyword(&["name"]) == THINKER {
        reasoning::count_block(&content, &mut draft.dropped);
        return Ok(());
    }
    let is_hidden = metadata.is_true(&["is_visually_hidden_from_conversation"]) || kind.ends_with("editable_context");
    if is_hidden && role != "tool" && recipient.is_none() {
        let has_words =
            |(name, value): (&str, Json)| name != "content_type" && value.items().iter().any(|item| !item.is_empty());
        draft.dropped.hidden_messages +=
            usize::from(content.fields().any(has_words) || metadata.is_true(&["is_user_system_message"]));
        return Ok(());
    }

    draft.turn().time = draft.time(message, &["create_time"])?;
    draft.turn().role = match role.as_str() {
        "user" => MessageRole::User,
        "system" | "developer" => MessageRole::System,
        "assistant" | "tool" => MessageRole::Assistant,
        _ => {
            draft.dropped.other += 1;
            return Ok(());
        }
    };
    let pieces = pieces(&content, metadata, draft);
    if role != "tool" && recipient.is_none() {
        content::usage(metadata, draft);
        let mut references = references(metadata, draft);
        for piece in pieces {
            match piece {
                Piece::Text(text) => content::text(&with_references(&text, &mut references), draft),
                file => draft.push(file),
            }
        }
        draft.keep_blank();
        return Ok(());
    }

    let mut text = String::new();
    let mut files = Vec::new();
    for piece in pieces {
        if let Piece::Text(line) = piece { push_line(&mut text, &line) } else { files.push(piece) }
    }
    if let Some(name) = recipient {
        content::usage(metadata, draft);
        draft.push(Piece::Call(Call { id: Some(id.to_owned()), name, arguments: text }));
    } else {
        let run = metadata.object(&["aggregate_result"]).map(|run| run.keyword(&["status"])).unwrap_or_default();
        let has_failed = kind == "system_error" || run.contains("fail") || run.contains("error");
        let status = if has_failed { ToolStatus::Failed } else { ToolStatus::Succeeded };
        draft.push(Piece::Result(Outcome {
            name: author.string(&["name"]),
            status,
            output: text,
            ..Outcome::default()
        }));
    }
    // A picture that a tool made is shown as the assistant's answer.
    files.into_iter().for_each(|file| draft.push(file));
    Ok(())
}
