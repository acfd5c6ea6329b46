//! A conversation that LibreChat exported, as a flat list or as a tree of `children`.

use custody_proto::journal::v1::{DataPart, MessageRole, ToolStatus, part::Content};

use super::list;
use crate::{
    Cause,
    content::{self, attachment, tool},
    draft::{Draft, Parent, Piece, TIME},
    input::Object,
};

const MESSAGES: &[&str] = &["messagesTree", "messages"];

pub(super) fn is_conversation(record: &Object) -> bool {
    let is_own = || record.objects(MESSAGES).next().is_some_and(|first| first.has(&["isCreatedByUser"]));
    record.has(&["messagesTree"]) || (record.has(&["conversationId"]) && (record.has(&["exportAt"]) || is_own()))
}

pub(super) fn conversation(conversation: &Object, draft: &mut Draft) -> Result<(), Cause> {
    draft.id = conversation.string(&["conversationId"]);
    draft.describe(conversation);
    let options = conversation.object(&["options"]);
    draft.dropped.hidden_messages += usize::from(options.is_some_and(|one| one.filled(&["promptPrefix"]).is_some()));
    list::each(conversation.get(MESSAGES), draft, |root, draft| list::tree(root.start, message, draft))
}

pub(super) fn message(message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    let sender = message.text(&["sender"]);
    let is_user = match message.get(&["isCreatedByUser"]) {
        Some(_) => message.is_true(&["isCreatedByUser"]),
        None => sender.eq_ignore_ascii_case("user"),
    };
    let time = draft.time(message, TIME)?;
    let turn = draft.begin(if is_user { MessageRole::User } else { MessageRole::Assistant })?;
    (turn.id, turn.parent) = (message.string(&["messageId"]), Parent::named(message, "parentMessageId"));
    (turn.time, turn.answer.agent) = (time, sender);
    content::usage(message, draft);
    match message.filled(&["content"]) {
        Some(parts) if parts.is_array() => message.objects(&["content"]).try_for_each(|one| part(&one, draft))?,
        text => content::parts(text, draft)?,
    }
    if !draft.turn().pieces.iter().any(|piece| matches!(piece, Piece::Text(_))) {
        content::parts(message.get(&["text"]), draft)?;
    }
    attachment::listed(message, draft);
    draft.dropped.other += message.items(&["plugins", "plugin"]).len();
    draft.keep_blank();
    Ok(())
}

fn part(part: &Object, draft: &mut Draft) -> Result<(), Cause> {
    if let Some(call) = part.object(&["tool_call"]) {
        // A call of the Assistants API has its details under the name of its type.
        let kind = call.keyword(&["type"]);
        let nested = call.object(&[&kind]);
        let details = nested.as_ref().unwrap_or(&call);
        let mut read = tool::read_call(details);
        read.id = call.string(&["id"]);
        if read.name.is_empty() {
            read.name = kind;
        }
        draft.push(Piece::Call(read));
        if let Some(output) = details.get(&["output", "outputs"]) {
            let output = tool::output_text(output, &mut draft.dropped);
            let has_failed = output.starts_with("Error processing tool") || output.starts_with("Error: ");
            tool::answer(if has_failed { ToolStatus::Failed } else { ToolStatus::Succeeded }, output, draft);
        }
    } else if let Some(error) = part.get(&["error", "text"]).filter(|_| part.keyword(&["type"]) == "error") {
        draft.push(Piece::Attached(Content::Data(DataPart {
            r#type: "error".to_owned(),
            json: error.source().to_owned(),
        })));
    } else {
        content::part(part, draft)?;
    }
    Ok(())
}
