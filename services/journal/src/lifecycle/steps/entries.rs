//! The steps that blank entries in conversations that are kept. A blanked entry loses its content and keeps its
//! sequence.

use custody_runtime::{
    Result,
    input::ids::ConversationId,
    store::{column, sql},
};
use uuid::Uuid;

use super::{Fate, Parcel, ParcelKind, Progress, Stepper, Target};
use crate::{chat::withdrawal, lifecycle::order::Parameter};

const AT_ONCE: i64 = 1000;

struct Found {
    conversation_id: Uuid,
    sequence: i64,
}

impl Stepper {
    /// Blanks the entries that the order names, or the next batch of a member's posts.
    pub(super) async fn entries(&mut self) -> Progress {
        match self.order.target.clone() {
            Target::Entries(conversation, sequences, ids) => {
                self.chosen(conversation, &sequences, &ids).await.map(|()| None)
            }
            target => {
                let posts = sql::query_as!(
                    Found,
                    "SELECT conversation_id, sequence FROM journal.entries
                     WHERE tenant_id = $1 AND author_id = $2 AND (conversation_id, sequence) > ($3, $4)
                       AND journal.has_words(kind, body) ORDER BY conversation_id, sequence LIMIT $5",
                    self.tenant(),
                    target.member(),
                    self.order.last.0,
                    self.order.last.1,
                    AT_ONCE,
                );
                let posts = posts.fetch_all(&mut *self.tx).await?;
                self.blank_first_conversation(posts).await
            }
        }
    }

    /// Blanks the copies, in forks, of the order's conversation or entries.
    pub(super) async fn copies(&mut self) -> Progress {
        let (source, sequences, ids) = self.copied();
        let is_first = self.order.last == Default::default();
        // A real order starts from the top each time, so that it also finds a fork of a fork that was made meanwhile.
        let after = if self.order.is_counting() { self.order.last } else { Default::default() };
        let held = sql::query!(
            r#"SELECT id, count AS "count!" FROM journal.conversations c JOIN (
                   SELECT conversation_id AS id, count(*) FROM journal.copies_of($2, $3, $4) GROUP BY 1) forks USING (id)
               WHERE tenant_id = $1 AND cardinality($5::uuid[]) > 0 AND journal.is_held(c, $5)"#,
            self.tenant(),
            source,
            sequences.as_deref(),
            &ids,
            &self.held,
        );
        let held = held.fetch_all(&mut *self.tx).await?;
        if is_first {
            self.count("entries", Fate::Held, held.iter().map(|fork| fork.count as usize).sum(), &[]).await?;
            let lost = sql::query!(
                r#"SELECT conversation_id AS "fork!", sequences AS "sequences!", head AS "head!" FROM journal.lost_copies_of($1, $2, $3)"#,
                source,
                sequences.as_deref(),
                &ids,
            );
            for lost in lost.fetch_all(&mut *self.tx).await? {
                self.send_entries(lost.fork, lost.sequences, lost.head).await?;
            }
        }
        let copies = sql::query_as!(
            Found,
            "SELECT e.conversation_id, e.sequence FROM journal.copies_of($2, $3, $4) c
             JOIN journal.entries e ON (e.tenant_id, e.conversation_id, e.sequence) = ($1, c.conversation_id, c.sequence)
             WHERE e.body <> '' AND e.conversation_id <> ALL ($5) AND (e.conversation_id, e.sequence) > ($6, $7)
             ORDER BY 1, 2 LIMIT $8",
            self.tenant(),
            source,
            sequences.as_deref(),
            &ids,
            &column(&held, |fork| fork.id),
            after.0,
            after.1,
            AT_ONCE,
        );
        let copies = copies.fetch_all(&mut *self.tx).await?;
        let in_first = copies.iter().filter(|copy| copy.conversation_id == copies[0].conversation_id).count();
        self.count_loss("copies", in_first, &[]).await?;
        self.blank_first_conversation(copies).await
    }

    /// Returns the arguments of the SQL function `copies_of` for the order's target. A member's or an item's id has no
    /// copies.
    fn copied(&self) -> (Uuid, Option<Vec<i64>>, Vec<Uuid>) {
        match &self.order.target {
            Target::Entries(conversation, sequences, ids) => (*conversation, Some(sequences.clone()), ids.clone()),
            target => (target.id(&self.tx), None, Vec::new()),
        }
    }

    /// Blanks the summaries in other conversations that workers derived from the order's target, or from its copies.
    pub(super) async fn summaries(&mut self) -> Progress {
        let (ids, conversation, sequences) = match &self.order.target {
            Target::Entries(conversation, sequences, _) => (Vec::new(), Some(*conversation), sequences.clone()),
            target => (vec![target.id(&self.tx)], None, Vec::new()),
        };
        let (source, copied, copied_ids) = self.copied();
        let rows = sql::query!(
            r#"SELECT conversation_id, sequence, journal.holders(id) && $9 AS "held!" FROM journal.entries e
               WHERE tenant_id = $1 AND kind = 'summary' AND body <> '' AND (conversation_id, sequence) > ($5, $6)
                 AND id IN (SELECT * FROM journal.derived_from($2, $3, $4, $8)
                            UNION ALL SELECT d FROM (SELECT conversation_id, array_agg(sequence) AS sequences
                                                     FROM journal.copies_of($11, $12, $13) GROUP BY 1) fork,
                                                    journal.derived_from('{}', fork.conversation_id, fork.sequences, $8) AS d
                                      WHERE d NOT IN (SELECT id FROM journal.entries
                                                      WHERE tenant_id = $1 AND conversation_id = fork.conversation_id AND kind = 'summary'))
                 AND conversation_id <> ALL ($2) AND conversation_id IS DISTINCT FROM $3 AND author_id <> ALL ($2)
                 AND NOT (SELECT author_ids && $2 AND $10 FROM journal.conversations WHERE tenant_id = $1 AND id = e.conversation_id)
               ORDER BY conversation_id, sequence LIMIT $7"#,
            self.tenant(),
            &ids,
            conversation,
            &sequences,
            self.order.last.0,
            self.order.last.1,
            AT_ONCE,
            i64::MAX,
            &self.held,
            // A plan skips the conversations that the member posted in, since their summaries were already counted with
            // the member's posts.
            self.order.is_counting(),
            source,
            copied.as_deref(),
            &copied_ids,
        );
        let rows = rows.fetch_all(&mut *self.tx).await?;
        if let Some(held) = rows.first().filter(|first| first.held) {
            return self
                .count("entries", Fate::Held, 1, &[])
                .await
                .map(|()| Some((held.conversation_id, held.sequence)));
        }
        let free = rows.into_iter().take_while(|row| !row.held);
        self.blank_first_conversation(
            free.map(|row| Found { conversation_id: row.conversation_id, sequence: row.sequence }).collect(),
        )
        .await
    }

    /// Blanks the chosen entries. What was derived from them is removed even if they are already blank, or their
    /// conversation has been cleaned up. After a restore another entry can have the same sequence, so `ids` identifies
    /// the right ones.
    async fn chosen(&mut self, conversation: Uuid, sequences: &[i64], ids: &[Uuid]) -> Result<()> {
        let rows = sql::query!(
            r#"SELECT sequence, journal.has_words(kind, body) AS "has_content!", id = ANY ($4) OR $4 = '{}' AS "is_chosen!"
               FROM journal.entries WHERE tenant_id = $1 AND conversation_id = $2 AND sequence = ANY ($3) ORDER BY sequence"#,
            self.tenant(),
            conversation,
            sequences,
            ids,
        );
        let rows = rows.fetch_all(&mut *self.tx).await?;
        let full = Vec::from_iter(rows.iter().filter(|row| row.is_chosen && row.has_content).map(|row| row.sequence));
        let mut empty = sequences.to_vec();
        empty.retain(|sequence| {
            !rows.iter().any(|row| row.sequence == *sequence && (row.has_content || !row.is_chosen))
        });
        if !full.is_empty() {
            self.blank(conversation, full).await?;
        }
        if self.order.replayed_held.is_some() && rows.iter().filter(|row| row.is_chosen).count() < sequences.len() {
            self.withdraw(ConversationId(conversation), withdrawal::LOST_ENTRY, true).await?;
        }
        if empty.is_empty() {
            Ok(())
        } else {
            self.send_entries(conversation, empty, self.order.parameter.blanked_head()).await
        }
    }

    async fn blank_first_conversation(&mut self, mut found: Vec<Found>) -> Progress {
        let Some(conversation) = found.first().map(|first| first.conversation_id) else { return Ok(None) };
        found.retain(|one| one.conversation_id == conversation);
        let sequences = column(&found, |one| one.sequence);
        let last = sequences.last().copied().unwrap_or_default();
        Ok(Some((conversation, if self.blank(conversation, sequences).await? { last } else { i64::MAX })))
    }

    /// Blanks these entries and the later ones derived from them. `sequences` must be sorted. Returns false if the
    /// conversation is gone, or will be removed whole.
    async fn blank(&mut self, conversation: Uuid, mut sequences: Vec<i64>) -> Result<bool> {
        let member = self.order.target.member();
        let is_first = self.order.last.0 != conversation;
        let standing = sql::query!(
            r#"SELECT head, journal.is_held(c, $3) AS "held!",
                      $4::uuid IS NOT NULL AND owner_id = $4 AND NOT journal.is_shared(c) AND NOT journal.has_others_words(c, $4) AS "private!"
               FROM journal.conversations c WHERE tenant_id = $1 AND id = $2 FOR NO KEY UPDATE"#,
            self.tenant(),
            conversation,
            &self.held,
            member,
        );
        let standing = standing.fetch_optional(&mut *self.tx).await?.filter(|found| found.held || !found.private);
        let Some(standing) = standing else { return Ok(false) };
        if standing.held {
            return self.count("entries", Fate::Held, sequences.len(), &[]).await.map(|()| true);
        }
        // A plan counts a conversation's summaries only once, with its first batch of entries.
        if is_first || !self.order.is_counting() {
            let derived = self.derived(conversation, &sequences).await?;
            self.count_loss("summaries", derived.len(), &[]).await?;
            sequences.extend(derived);
        }
        self.withdraw(ConversationId(conversation), &sequences, is_first).await?;
        if !self.order.is_counting() {
            sql::query!(
                "WITH fenced AS (UPDATE journal.conversations
                                 SET blank_head = head, blank_time = clock_timestamp(), blank_first = least(blank_first, ($4::bigint[])[1]),
                                     author_ids = array_remove(author_ids, $5) WHERE tenant_id = $1 AND id = $3),
                      copies AS (UPDATE journal.copies SET blank_head = $6
                                 WHERE tenant_id = $1 AND conversation_id = $3 AND sequence = ANY ($4) AND blank_head IS NULL)
                 SELECT FROM journal.blank_entries($2, $3, $4)",
                self.tenant(),
                self.order.id,
                conversation,
                &sequences,
                member,
                standing.head,
            )
            .execute(&mut *self.tx)
            .await?;
            self.woken.push(ConversationId(conversation).into());
            if matches!(self.order.target, Target::Entries(chosen, ..) if chosen == conversation) {
                // Remember the conversation's last sequence. A follow-up order, after a hold's release, finds these
                // entries already blank, and must remove nothing that was derived after this point.
                self.order.parameter = Parameter::blanked_at(standing.head);
            }
        }
        self.count("entries", Fate::Removed, sequences.len(), &[]).await?;
        self.send_entries(conversation, sequences, standing.head).await.map(|()| true)
    }

    /// Removes what goes at once with these entries, or for a plan counts it. A plan counts a conversation's state only
    /// with its first batch, and leaves an erased member's own rows to that member's parcel.
    async fn withdraw(&mut self, conversation: ConversationId, sequences: &[i64], is_first: bool) -> Result<()> {
        let counts = match self.order.is_counting() {
            true => withdrawal::count(&mut self.tx, conversation, sequences, self.order.target.member()).await?,
            false => {
                withdrawal::keep_held(&mut self.tx, conversation, sequences, &self.held).await?;
                withdrawal::remove(&mut self.tx, conversation, sequences).await?
            }
        };
        if is_first || !self.order.is_counting() {
            self.count("state_records", Fate::Removed, counts.state_records as usize, &[]).await?;
        }
        self.count("ratings", Fate::Removed, counts.ratings as usize, &[]).await
    }

    async fn send_entries(&mut self, conversation: Uuid, sequences: Vec<i64>, head: i64) -> Result<()> {
        let kind = ParcelKind::Entries.into();
        let conversation_id = conversation.to_string();
        self.send_parcel(Parcel { kind, conversation_id, sequences, head, ..Default::default() }).await
    }

    /// Returns the entries to blank along with `sequences`: the results of the tool calls among them, and every later
    /// summary, since a summary often repeats the one before it. When a member is erased, the entries that the member
    /// wrote are left out, since those are blanked with the rest of the member's posts.
    async fn derived(&mut self, conversation: Uuid, sequences: &[i64]) -> Result<Vec<i64>> {
        let derived = sql::query_scalar!(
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
