//! A conversation of Claude's data export.

use super::{list, message};
use crate::{
    Cause,
    draft::{Draft, Parent},
    input::Object,
};

pub(super) fn conversation(conversation: &Object, draft: &mut Draft) -> Result<(), Cause> {
    draft.id = conversation.string(&["uuid"]);
    draft.current = conversation.string(&["current_leaf_message_uuid"]);
    draft.describe(conversation);
    draft.dropped.other += usize::from(conversation.filled(&["summary"]).is_some());
    let model = conversation.name(&["model"]);
    list::each(conversation.get(&["chat_messages"]), draft, |one, draft| {
        message(one, draft)?;
        if draft.turn().answer.model.is_empty() {
            draft.turn().answer.model.clone_from(&model);
        }

        Ok(())
    })
}

/// Reads a message. Its `text` repeats its `content`, reasoning included, so that is read only if the content is empty.
pub(super) fn message(message: &Object, draft: &mut Draft) -> Result<(), Cause> {
    message::read(message, draft)?;
    let turn = draft.turn();
    (turn.id, turn.parent) = (message.string(&["uuid"]), Parent::named(message, "parent_message_uuid"));
    Ok(())
}
