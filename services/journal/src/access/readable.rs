//! Everything that a member or a claim may read: the rule of `Standing::seat`, applied to many rows at once.

use std::collections::{HashMap, HashSet};

use custody_proto::journal::v1::{self as pb, Effect, ResourceKind};
use custody_runtime::{
    Result,
    caller::Principal,
    ids::{self, ConversationId, MemberId},
    paging::{Cursor, Pager},
    store::Tx,
};
use uuid::Uuid;

use super::{
    Act, MemberPermit,
    claim::{self, ClaimPermit},
};
use crate::{Journal, conversation::Row};

pub struct Reader {
    pub tx: Tx,
    pub member: MemberId,
    /// For a claim: the conversations that its grant lets it read, each with the last sequence.
    granted: Option<HashMap<Uuid, i64>>,
}

pub async fn reader(journal: &Journal, principal: &Principal) -> Result<Reader> {
    let ClaimPermit { mut tx, delegate } = match principal {
        Principal::Claim(claimant) => claim::check(journal, claimant).await?,
        Principal::Member(caller) => {
            let MemberPermit { tx, member, .. } = super::act(journal, caller).await?;
            return Ok(Reader { tx, member, granted: None });
        }
    };
    let rows = sqlx::query!(
        "SELECT resource_id, revision FROM journal.allowances
         WHERE tenant_id = $1 AND grant_id = $2 AND kind = $3 AND effect = $4",
        tx.tenant().0,
        delegate.grant,
        ResourceKind::Conversation as i32,
        Effect::Read as i32,
    );
    let granted =
        rows.fetch_all(&mut *tx).await?.into_iter().map(|row| (row.resource_id, row.revision.unwrap_or(i64::MAX)));
    let granted = granted.filter(|(id, _)| delegate.room.reaches(ConversationId(*id)));
    Ok(Reader { tx, member: delegate.member, granted: Some(granted.collect()) })
}

impl Reader {
    /// Starts with the conversation that the member was given last.
    pub async fn conversations(&mut self, pager: &Pager) -> Result<(Vec<pb::Conversation>, String)> {
        let granted = self.granted.as_ref().map(|granted| Vec::from_iter(granted.keys().copied()));
        let rows = sqlx::query!(
            "SELECT c.id, c.title, c.owner_id, c.profile, c.head, c.create_time, c.update_time, g.role, g.create_time AS grant_time
             FROM journal.grants g
             JOIN journal.conversations c ON c.tenant_id = g.tenant_id AND c.id = g.conversation_id
             WHERE g.tenant_id = $1 AND g.member_id = $2 AND c.delete_time IS NULL
               AND ($6::uuid[] IS NULL OR c.id = ANY ($6)) AND (g.create_time, g.conversation_id) < ($3, $4)
             ORDER BY g.create_time DESC, g.conversation_id DESC LIMIT $5",
            self.tx.tenant().0,
            self.member.0,
            pager.before_time()?,
            pager.after_id(),
            pager.fetch(),
            granted.as_deref(),
        )
        .fetch_all(&mut *self.tx)
        .await?;
        Ok(pager.page(rows.into_iter().map(|row| {
            let (id, title, owner_id, head) = (row.id, row.title, row.owner_id, row.head);
            let conversation = Row {
                id,
                title,
                owner_id,
                profile: row.profile,
                head,
                create_time: row.create_time,
                update_time: row.update_time,
            };
            (Cursor::at_time(row.grant_time, id), conversation.seen_as(row.role))
        })))
    }

    pub async fn entries(&mut self, asked: &[pb::EntryReference]) -> Result<pb::FilterReadableEntriesResponse> {
        let (mut conversations, mut sequences, mut entries) = (Vec::new(), Vec::new(), Vec::new());
        for entry in asked {
            let conversation = ids::parse("entries.conversation_id", &entry.conversation_id)?;
            if self
                .granted
                .as_ref()
                .is_some_and(|granted| granted.get(&conversation).is_none_or(|last| *last < entry.sequence))
            {
                continue;
            }
            conversations.push(conversation);
            sequences.push(entry.sequence);
            entries.push(ids::parse("entries.entry_id", &entry.entry_id)?);
        }
        let rows = sqlx::query!(
            r#"SELECT asked.id AS "id!", c.id AS conversation_id, c.title
               FROM unnest($3::uuid[], $4::bigint[], $5::uuid[]) AS asked (conversation_id, sequence, id),
               LATERAL (SELECT FROM journal.grants
                        WHERE tenant_id = $1 AND conversation_id = asked.conversation_id AND member_id = $2 LIMIT 1) g,
               LATERAL (SELECT id, title FROM journal.conversations
                        WHERE tenant_id = $1 AND id = asked.conversation_id AND delete_time IS NULL LIMIT 1) c,
               LATERAL (SELECT FROM journal.entries
                        WHERE tenant_id = $1 AND conversation_id = asked.conversation_id
                          AND sequence = asked.sequence AND id = asked.id LIMIT 1) e
               WHERE (SELECT true FROM journal.entries
                      WHERE tenant_id = $1 AND conversation_id = asked.conversation_id
                        AND kind = 'retraction' AND target_sequence = asked.sequence LIMIT 1) IS NULL"#,
            self.tx.tenant().0,
            self.member.0,
            &conversations,
            &sequences,
            &entries,
        )
        .fetch_all(&mut *self.tx)
        .await?;
        let entry_ids = rows.iter().map(|row| row.id.to_string()).collect();
        let titles: HashMap<_, _> = rows.into_iter().map(|row| (row.conversation_id.to_string(), row.title)).collect();
        Ok(pb::FilterReadableEntriesResponse { entry_ids, titles: titles.into_iter().collect() })
    }
}

/// Those of the member's grants that name a conversation, or a workspace in one, which they have lost.
pub async fn grants_with_lost_sources(permit: &mut MemberPermit<Act>, grants: &[Uuid]) -> Result<HashSet<Uuid>> {
    let lost = sqlx::query_scalar!(
        "SELECT a.grant_id FROM journal.allowances a
         WHERE a.tenant_id = $1 AND a.grant_id = ANY ($3) AND a.kind IN ($4, $5) AND NOT EXISTS (
             SELECT FROM journal.grants g JOIN journal.conversations c ON c.tenant_id = $1 AND c.id = g.conversation_id
             WHERE g.tenant_id = $1 AND g.conversation_id = a.resource_id AND g.member_id = $2 AND c.delete_time IS NULL)",
        permit.tx.tenant().0,
        permit.member.0,
        grants,
        ResourceKind::Conversation as i32,
        ResourceKind::Workspace as i32,
    );
    Ok(lost.fetch_all(&mut *permit.tx).await?.into_iter().collect())
}
