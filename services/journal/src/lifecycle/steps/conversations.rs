//! The step that removes whole conversations. Depending on the order, those are the conversation that it targets, the
//! expired ones, or an erased member's: both those that the member owns, and ownerless ones that were kept only for the
//! member's posts.

use custody_proto::journal::v1::ParticipantRole;
use custody_runtime::{
    Result,
    input::ids::ConversationId,
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{Act, Kind},
    },
    store::sql,
};
use uuid::Uuid;

use super::{AT_ONCE, Fate, OrderKind, ParcelKind, Progress, Stepper, Store, Target};
use crate::{chat::conversation, model::wake::Topic};

impl Stepper {
    pub(super) async fn conversations(&mut self) -> Progress {
        let ids = self.next_conversations().await?;
        let is_real = !self.order.is_counting();
        let is_clean_up = self.order.kind == OrderKind::CleanUp;
        let member = self.order.target.member();
        sql::query!(
            "SELECT FROM journal.conversations WHERE tenant_id = $1 AND id = ANY ($2) AND $3 ORDER BY id FOR NO KEY UPDATE",
            self.tenant(),
            &ids,
            is_real,
        )
        .execute(&mut *self.tx)
        .await?;
        // Nothing is kept for an author who is being erased too, since that erasure may be past this step.
        let rows = sql::query!(
            r#"SELECT id, journal.is_held(c, $3) AS "held!", journal.is_shared(c) AS "shared!",
                      $5::uuid IS NOT NULL AND EXISTS (
                          SELECT FROM journal.entries WHERE tenant_id = $1 AND conversation_id = c.id AND journal.has_words(kind, body)
                            AND author_id <> $5 AND author_id NOT IN (SELECT id FROM journal.members WHERE tenant_id = $1 AND erasing)) AS "has_others_words!",
                      journal.has_expired(update_time, delete_time, $4::timestamptz[]) AS "expired!"
               FROM journal.conversations c WHERE tenant_id = $1 AND id = ANY ($2) ORDER BY id"#,
            self.tenant(),
            &ids,
            &self.held,
            self.cutoffs(self.policy.conversations) as _,
            member,
        );
        let mut fates = Vec::from_iter(rows.fetch_all(&mut *self.tx).await?.into_iter().map(|row| match () {
            () if is_clean_up && !row.expired => (row.id, Fate::Revived),
            () if row.held => (row.id, Fate::Held),
            () if member.is_some() && row.shared => (row.id, Fate::HandedOver),
            () if row.has_others_words => (row.id, Fate::KeptForOthers),
            () => (row.id, Fate::Removed),
        }));
        // A conversation that has been cleaned up has no row, but what was derived from it must still be removed.
        if matches!(self.order.target, Target::Conversation(_)) && fates.is_empty() {
            fates.extend(ids.iter().map(|id| (*id, Fate::Removed)));
        }
        self.keep_to_resolution(&mut fates).await?;
        for (id, fate) in fates.iter().filter(|_| is_real) {
            match fate {
                Fate::HandedOver => self.hand_over(*id).await?,
                Fate::KeptForOthers => self.close(*id).await?,
                _ => {}
            }
        }
        let doomed = self.settle(Store::Conversations, fates).await?;
        if is_real {
            conversation::mark_doomed(&mut self.tx, &doomed).await?;
            self.woken.extend(doomed.iter().map(|id| Topic::from(ConversationId(*id))));
        }
        self.destroy(if is_clean_up { ParcelKind::ExpiredConversations } else { ParcelKind::Conversations }, &doomed)
            .await?;
        Ok(ids.last().map(|id| (*id, 0)))
    }

    async fn next_conversations(&mut self) -> Result<Vec<Uuid>> {
        let tenant = self.tenant();
        let after = self.order.last.0;
        Ok(match self.order.target {
            Target::Conversation(id) => Vec::from_iter(Some(id).filter(|id| *id > after)),
            Target::Member(owner) => {
                let owned = sql::query_scalar!(
                    r#"(SELECT id AS "id!" FROM journal.conversations WHERE tenant_id = $1 AND owner_id = $2 AND id > $3 ORDER BY id LIMIT $4)
                       UNION ALL SELECT id FROM journal.conversations c WHERE tenant_id = $1 AND owner_id = journal.nobody() AND id > $3 AND EXISTS (
                           SELECT FROM journal.entries
                           WHERE tenant_id = $1 AND author_id = $2 AND conversation_id = c.id AND journal.has_words(kind, body))
                       ORDER BY 1 LIMIT $4"#,
                    tenant,
                    owner,
                    after,
                    AT_ONCE,
                );
                owned.fetch_all(&mut *self.tx).await?
            }
            _ if self.order.is_counting() => {
                let expired = sql::query_scalar!(
                    "SELECT id FROM journal.conversations
                     WHERE tenant_id = $1 AND id > $2 AND journal.has_expired(update_time, delete_time, $3::timestamptz[]) ORDER BY id LIMIT $4",
                    tenant,
                    after,
                    self.cutoffs(self.policy.conversations) as _,
                    AT_ONCE,
                );
                expired.fetch_all(&mut *self.tx).await?
            }
            _ => self.previewed(false).await?,
        })
    }

    /// Marks a conversation as deleted, and clears its owner, title and metadata. Former participants' posts stay, for their
    /// exports.
    async fn close(&mut self, id: Uuid) -> Result<()> {
        sql::query!(
            "UPDATE journal.conversations SET owner_id = journal.nobody(), title = '', metadata = '{}' WHERE tenant_id = $1 AND id = $2",
            self.tenant(),
            id,
        )
        .execute(&mut *self.tx)
        .await?;
        conversation::mark_deleted(&mut self.tx, &[id], None).await
    }

    /// Passes a conversation to another participant, and clears its title and metadata. It prefers one who is not suspended, then
    /// the highest role, then whoever joined first.
    async fn hand_over(&mut self, id: Uuid) -> Result<()> {
        let heir = sql::query!(
            "WITH heir AS (
                 UPDATE journal.grants SET role = $3 WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = (
                     SELECT h.id FROM journal.conversations c, journal.heirs(c) h WHERE c.tenant_id = $1 AND c.id = $2
                     ORDER BY h.suspended, h.role DESC, h.since, h.id LIMIT 1)
                 RETURNING member_id, id AS grant_id),
             gone AS (DELETE FROM journal.grants WHERE tenant_id = $1 AND conversation_id = $2 AND role = $3)
             UPDATE journal.conversations SET owner_id = heir.member_id, title = '', metadata = '{}' FROM heir WHERE tenant_id = $1 AND id = $2
             RETURNING heir.member_id, heir.grant_id",
            self.tenant(),
            id,
            ParticipantRole::Owner as i32,
        );
        let heir = heir.fetch_one(&mut *self.tx).await?;
        let ids = [self.order.target.id(&self.tx), heir.member_id, heir.grant_id];
        let by_erasure = true;
        Act::new(Kind::RoomPassing, id).ids(ids).numbers([by_erasure.into()]).record(&mut self.tx).await?;
        let resource = Resource::Conversation(ConversationId(id));
        Event::new(&self.tx, Actor::Service, Action::ConversationHandOver, resource).record(&mut self.tx).await
    }
}
