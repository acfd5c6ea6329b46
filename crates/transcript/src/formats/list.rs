//! A list of messages, in any format. With `system` beside it, that is a request to OpenAI, Anthropic or Bedrock.

use custody_proto::journal::v1::MessageRole;

use super::{Format, Reader, exchange};
use crate::{
    Cause, content,
    draft::{Draft, Parent},
    input::{Json, Object, nested},
};

pub(super) fn request(request: &Object, draft: &mut Draft) -> Result<(), Cause> {
    draft.id = request.string(&["id", "conversation_id", "conversationId"]);
    draft.describe(request);
    system(request.filled(&["system"]), draft)?;
    messages(request.get(&["messages", "history"]), draft)?;
    exchange::answers(request, draft)
}

/// Adds instructions that stand apart from the messages.
pub(super) fn system(content: Option<Json>, draft: &mut Draft) -> Result<(), Cause> {
    let Some(content) = content else { return Ok(()) };
    draft.at(content.source());
    draft.begin(MessageRole::System)?;
    content::parts(Some(content), draft)
}

pub(super) fn messages(list: Option<Json>, draft: &mut Draft) -> Result<(), Cause> {
    each(list, draft, |message, draft| match message.filled(&["children"]) {
        Some(_) => tree(message.start, any, draft),
        None => any(message, draft),
    })
}

/// Reads a message in whichever format it has.
pub(super) fn any(message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    Format::of_piece(message, "").read_object(message, draft)
}

/// Reads each object of an array.
pub(super) fn each(
    list: Option<Json>,
    draft: &mut Draft,
    mut read: impl FnMut(&Object, &mut Draft) -> Result<(), Cause>,
) -> Result<(), Cause> {
    let Some(list) = list else { return Ok(()) };
    draft.at(list.source());
    for item in list.array().ok_or(Cause::Type { what: "the list of messages", expected: "an array" })? {
        draft.at(item.source());
        read(&item.require_object("each item")?, draft)?;
    }
    Ok(())
}

/// Reads a message that holds its replies as `children`.
pub(super) fn tree(root: &str, read: Reader, draft: &mut Draft) -> Result<(), Cause> {
    let nodes = nested::flatten(root).ok_or(Cause::Type { what: "each of \"children\"", expected: "a JSON object" })?;
    let mut ends: Vec<Option<usize>> = Vec::new();
    for (message, parent) in nodes {
        let first = draft.turns.len();
        draft.at(message.start);
        read(&message, draft)?;
        if let (Some(turn), Some(parent)) = (draft.turns.get_mut(first), parent.and_then(|parent| ends[parent])) {
            turn.parent = Parent::Turn(parent);
        }
        ends.push(draft.turns.len().checked_sub(1));
    }
    Ok(())
}
