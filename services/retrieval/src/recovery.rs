//! Finishes migrations/retrieval/0005_origins.sql: rows that were there before it get the origins that only the journal
//! knows.

use std::time::Duration;

use custody_proto::journal::v1::EntryReference;
use custody_runtime::{
    Result,
    background::Job,
    input::ids,
    store::{
        outbox::{Claimed, Next, Queue},
        sql,
    },
};
use uuid::Uuid;

use crate::Retrieval;

pub const SCOPES: Queue<Scope> = Queue::new("origins");
const AT_ONCE: i64 = 100;

#[derive(prost::Message)]
pub struct Scope {
    #[prost(string, tag = "1")]
    id: String,
    /// The id of the last row that has been done.
    #[prost(string, tag = "2")]
    after: String,
}

pub struct Recovery(pub Retrieval);

impl Job for Recovery {
    const NAME: &'static str = "origins";

    async fn round(&mut self) -> Result<()> {
        // Nothing but the migration starts such work, so an empty queue need not be watched closely.
        let Some(claimed) = SCOPES.claim(&self.0.db, 1).await?.pop() else {
            return custody_runtime::background::rest(Duration::from_secs(30)).await;
        };
        SCOPES.attempt(&self.0.db, &claimed, self.do_a_batch(&claimed)).await
    }
}

impl Recovery {
    async fn do_a_batch(&self, Claimed { tenant, item, .. }: &Claimed<Scope>) -> Result<Next> {
        let scope = ids::parse("id", &item.id)?;
        let after = ids::parse_optional("after", &item.after)?;
        let mut tx = self.0.db.begin(*tenant).await?;
        // A memory's events include those of the memories that it was derived from.
        let rows = sql::query!(
            r#"SELECT id AS "id!", events AS "events!", conversations AS "conversations!", sequences AS "sequences!" FROM (
                   (SELECT m.id, ARRAY(WITH RECURSIVE line AS (
                                           SELECT m.id UNION SELECT unnest(a.source_ids) FROM line JOIN retrieval.memories a USING (id))
                                       SELECT DISTINCT unnest(event_sequences) FROM line JOIN retrieval.memories USING (id) LIMIT 10000) AS events,
                           m.entry_conversations AS conversations, m.entry_sequences AS sequences
                    FROM retrieval.live_memories($2, true) m WHERE m.id > $3 ORDER BY m.id LIMIT $4)
                   UNION ALL (SELECT id, event_sequences, '{}', '{}' FROM retrieval.experiences
                              WHERE tenant_id = $1 AND project_id = $2 AND id > $3 ORDER BY id LIMIT $4)
               ) derived ORDER BY id LIMIT $4"#,
            *tenant,
            scope,
            after.unwrap_or_default(),
            AT_ONCE,
        );
        let rows = rows.fetch_all(&mut *tx).await?;
        for row in rows.iter().filter(|row| !row.events.is_empty() || !row.sequences.is_empty()) {
            let entry = |(conversation, &sequence): (&Uuid, _)| EntryReference {
                conversation_id: conversation.to_string(),
                sequence,
                entry_id: String::new(),
            };
            let entries = row.conversations.iter().zip(&row.sequences).map(entry).collect();
            let (origins, _) = self.0.feed.origins(*tenant, scope, row.events.clone(), entries).await?;
            origins.record(&mut tx, row.id).await?;
        }
        if let Some(last) = rows.get(AT_ONCE as usize - 1) {
            SCOPES.push(&mut tx, [Scope { id: item.id.clone(), after: last.id.to_string() }]).await?;
        }
        tx.commit().await.map(|()| Next::Done)
    }
}
