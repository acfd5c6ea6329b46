//! Entries in conversations that stay. Each loses its content, and keeps its place.

use custody_runtime::{
    Result,
    ids::{self, ConversationId},
    store::column,
};
use uuid::Uuid;

use super::{Fate, Parcel, Progress, Subject, Target, Turn};

const AT_ONCE: i64 = 1000;

struct Found {
    conversation_id: Uuid,
    sequence: i64,
}

impl Turn {
    pub(super) async fn entries(&mut self) -> Progress {
        let mut found = self.next_entries().await?;
        let Some(conversation) = found.first().map(|first| first.conversation_id) else { return Ok(None) };
        found.retain(|one| one.conversation_id == conversation);
        let (member, is_first) = (self.order.target.member(), self.order.last.0 != conversation);
        let standing = sqlx::query!(
            r#"SELECT journal.is_held(c, $3) AS "held!", owner_id = $4 AND NOT journal.is_shared(c) AS private
               FROM journal.conversations c WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE"#,
            self.tenant(),
            conversation,
            &self.held,
            member,
        );
        // A private conversation that is not held goes whole.
        let standing =
            standing.fetch_optional(&mut *self.tx).await?.filter(|found| found.held || found.private != Some(true));
        let Some(standing) = standing else { return Ok(Some((conversation, i64::MAX))) };
        let last = found.last().map(|last| (conversation, last.sequence)).filter(|_| member.is_some());
        if standing.held {
            return self.count("entries", Fate::Held, found.len(), &[]).await.map(|()| last);
        }
        let mut sequences = column(&found, |one| one.sequence);
        // A plan has counted a conversation's summaries with its first entries.
        if is_first || !self.order.is_counting() {
            sequences.extend(self.derived(conversation, &sequences).await?);
        }
        if !self.order.is_counting() {
            sqlx::query!(
                "WITH detached AS (DELETE FROM journal.attachments WHERE tenant_id = $1 AND conversation_id = $3 AND sequence = ANY ($4)),
                      fenced AS (UPDATE journal.conversations SET blank_head = head, blank_time = now() WHERE tenant_id = $1 AND id = $3)
                 SELECT FROM journal.blank_entries($2, $3, $4)",
                self.tenant(),
                self.order.id,
                conversation,
                &sequences,
            )
            .execute(&mut *self.tx)
            .await?;
            self.woken.push(ConversationId(conversation).into());
        }
        self.count("entries", Fate::Removed, sequences.len(), &[]).await?;
        let parcel = Parcel {
            subject: Subject::Entries.into(),
            conversation_id: ids::text_or_empty(Some(conversation)),
            sequences,
            ..Default::default()
        };
        self.send_parcel(parcel).await.map(|()| last)
    }

    async fn next_entries(&mut self) -> Result<Vec<Found>> {
        Ok(match &self.order.target {
            Target::Entries(conversation, sequences, ids) if self.order.last.0.is_nil() => {
                let chosen = sqlx::query_as!(
                    Found,
                    "SELECT conversation_id, sequence FROM journal.entries
                     WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = ANY ($3) AND id = ANY ($4)
                       AND kind <> 'retraction' AND body <> '' ORDER BY sequence",
                    self.tenant(),
                    conversation,
                    sequences,
                    ids,
                );
                chosen.fetch_all(&mut *self.tx).await?
            }
            Target::Member(author) => {
                let posts = sqlx::query_as!(
                    Found,
                    "SELECT conversation_id, sequence FROM journal.entries
                     WHERE tenant_id = $1 AND author_id = $2 AND (conversation_id, sequence) > ($3, $4)
                       AND kind <> 'retraction' AND body <> '' ORDER BY conversation_id, sequence LIMIT $5",
                    self.tenant(),
                    author,
                    self.order.last.0,
                    self.order.last.1,
                    AT_ONCE,
                );
                posts.fetch_all(&mut *self.tx).await?
            }
            _ => Vec::new(),
        })
    }

    /// Every later summary, since one often repeats the one before it, and the results of chosen calls.
    async fn derived(&mut self, conversation: Uuid, sequences: &[i64]) -> Result<Vec<i64>> {
        let derived = sqlx::query_scalar!(
            r#"SELECT sequence AS "sequence!" FROM (
                 SELECT * FROM journal.entries WHERE tenant_id = $1 AND conversation_id = $2 AND sequence > ($3::bigint[])[1] AND kind = 'summary'
                 UNION ALL SELECT * FROM journal.entries
                           WHERE $4::uuid IS NULL AND tenant_id = $1 AND conversation_id = $2 AND sequence > $3[1]
                             AND kind = 'tool_result' AND target_sequence = ANY ($3)) later
             WHERE body <> '' AND sequence <> ALL ($3) AND author_id IS DISTINCT FROM $4"#,
            self.tenant(),
            conversation,
            sequences,
            self.order.target.member(),
        );
        Ok(derived.fetch_all(&mut *self.tx).await?)
    }
}
