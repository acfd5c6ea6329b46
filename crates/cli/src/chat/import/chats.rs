//! Gives each conversation of an export a chat of its own, and remembers which.
//!
//! A chat's external id is free again once the chat is deleted. So the member's private state keeps the id of each chat
//! that an import made, and a later import can tell a deleted conversation from a new one.

use anyhow::Result;
use custody_client::{
    ErrorReason, Member,
    proto::journal::v1::{
        Conversation, CreateConversationRequest, ReadStateRequest, StatePut, StateRecord, StateSpace,
        WriteStateRequest, state_record::Value,
    },
};
use custody_transcript::{About, Transcript};
use indicatif::ProgressBar;

use super::{batch::Refused, export::Export, plan::Plan, tally::Tally};
use crate::output::time;

const SPACE: &str = "custody.imported-chats";

pub struct Chats<'a> {
    pub caller: &'a Member,
    /// The export, unless its files are to be dropped.
    pub files: Option<&'a Export>,
    pub include_deleted: bool,
}

pub struct Imported {
    pub chat: Conversation,
    pub is_new: bool,
    pub tally: Tally,
}

impl Chats<'_> {
    /// Imports a conversation. Returns `None` if it was imported before and its chat is gone.
    pub async fn import(&self, transcript: Transcript) -> Result<Option<Imported>> {
        let Self { caller, files, include_deleted } = *self;
        let (key, about) = (transcript.id.clone(), transcript.about.clone());
        let earlier = match self.recall(&key).await? {
            None => None,
            Some(id) => match caller.get_conversation(&id).await {
                Err(error) if error.reason() == Some(ErrorReason::ConversationNotFound) && include_deleted => None,
                Err(error) if error.reason() == Some(ErrorReason::ConversationNotFound) => return Ok(None),
                found => Some(found?),
            },
        };
        let is_remembered = earlier.is_some();
        let mut chat = match earlier {
            Some(chat) => chat,
            None => {
                let (title, metadata) = (about.title.clone(), labels(&about).collect());
                let request =
                    CreateConversationRequest { title, external_id: key.clone(), metadata, ..Default::default() };
                caller.get_or_create_conversation(request).await?
            }
        };
        let is_new = chat.head == 0;

        let plan = Plan::new(caller, &chat.id, transcript).await?;
        if let Err(error) = plan.check(&ProgressBar::hidden()).await {
            if is_new && !is_remembered && error.is::<Refused>() {
                // A tenant can forbid this. The empty chat then stays, and the refusal is still what matters.
                let _ = caller.delete_conversation(&chat.id).await;
            }
            return Err(error);
        }
        if !is_remembered {
            self.remember(key, &chat.id).await?;
        }
        let (tally, _) = plan.write(files, &ProgressBar::hidden()).await?;

        if is_new && (about.archived || about.pinned) {
            (chat.archived, chat.pinned) = (about.archived, about.pinned);
            caller.update_conversation(chat.clone(), &["archived", "pinned"]).await?;
        } else if !is_new && tally.added > 0 {
            chat.metadata.extend(labels(&about));
            caller.update_conversation(chat.clone(), &["metadata"]).await?;
        }
        Ok(Some(Imported { chat, is_new, tally }))
    }

    async fn recall(&self, key: &str) -> Result<Option<String>> {
        let request = ReadStateRequest { space: space(), keys: vec![key.to_owned()], ..Default::default() };
        let value = self.caller.read_state(request).await?.records.pop().and_then(|record| record.value);
        Ok(if let Some(Value::Text(chat)) = value { Some(chat) } else { None })
    }

    async fn remember(&self, key: String, chat: &str) -> Result<()> {
        let record = Some(StateRecord { key, value: Some(Value::Text(chat.to_owned())), ..Default::default() });
        let puts = vec![StatePut { record, ..Default::default() }];
        self.caller.write_state(WriteStateRequest { space: space(), puts, ..Default::default() }).await?;
        Ok(())
    }
}

fn space() -> Option<StateSpace> {
    Some(StateSpace { conversation_id: String::new(), name: SPACE.to_owned() })
}

/// The metadata of a conversation's chat.
fn labels(about: &About) -> impl Iterator<Item = (String, String)> {
    let source = Some(about.source.to_owned()).filter(|source| !source.is_empty());
    let pairs = [("source", source), ("created_at", time(about.create_time)), ("updated_at", time(about.update_time))];
    pairs.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)))
}
