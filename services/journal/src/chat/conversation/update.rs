//! Changing a conversation's title and metadata, and a participant's own marks on it.

use custody_proto::{FieldMask, journal::v1 as pb};
use custody_runtime::{
    Error, Result,
    input::redaction::{Authored, Redacted},
    record::audit::Action,
    store::{Tx, requests::Done, sql},
};

use super::{create::Labels, owners_event};
use crate::access::conversation::{Owner, Seat};

/// The new value of each field that is to change.
#[derive(Default)]
pub struct Changes<'a> {
    pub title: Option<&'a Redacted<Authored>>,
    pub metadata: Option<&'a Redacted<Authored>>,
    pub archived: Option<bool>,
    pub pinned: Option<bool>,
}

impl<'a> Changes<'a> {
    pub fn parse(mask: Option<&FieldMask>, given: &pb::Conversation, labels: &'a Labels) -> Result<Self> {
        let invalid = || Error::invalid("update_mask", "must name some of title, metadata, archived and pinned");
        let mut changes = Self::default();
        for path in &mask.filter(|mask| !mask.paths.is_empty()).ok_or_else(invalid)?.paths {
            match path.as_str() {
                "title" => changes.title = Some(&labels.title),
                "metadata" => changes.metadata = Some(&labels.metadata),
                "archived" => changes.archived = Some(given.archived),
                "pinned" => changes.pinned = Some(given.pinned),
                _ => return Err(invalid()),
            }
        }
        Ok(changes)
    }

    pub fn needs_owner(&self) -> bool {
        self.title.or(self.metadata).is_some()
    }

    /// Makes all the changes.
    pub async fn by_owner(&self, tx: &mut Tx, seat: &Seat<Owner>) -> Result<Done> {
        sql::query!(
            "UPDATE journal.conversations
             SET title = coalesce($3, title), metadata = coalesce($4::text::jsonb, metadata), rules_version = coalesce($5, rules_version),
                 update_time = CASE WHEN $3 IS NULL THEN update_time ELSE clock_timestamp() END
             WHERE tenant_id = $1 AND id = $2",
            tx.tenant(),
            seat.conversation,
            self.title.map(|title| title.as_str()),
            self.metadata.map(|metadata| metadata.as_str()),
            self.title.map(|title| title.rules_version()),
        )
        .execute(&mut **tx)
        .await?;
        Ok(self.marks(tx, seat).await?.and(owners_event(tx, seat, Action::ConversationRename)))
    }

    /// Changes only the participant's own marks. That is not audited, since the event would show who has access.
    pub async fn marks<A>(&self, tx: &mut Tx, seat: &Seat<A>) -> Result<Done> {
        if self.archived.or(self.pinned).is_some() {
            sql::query!(
                "UPDATE journal.grants SET archived = coalesce($4, archived), pinned = coalesce($5, pinned)
                 WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = $3",
                tx.tenant(),
                seat.conversation,
                seat.member,
                self.archived,
                self.pinned,
            )
            .execute(&mut **tx)
            .await?;
        }
        Ok(Done::default())
    }
}
