//! Keeps the passages of a locked scope in step with its active memories.

use std::time::Duration;

use custody_runtime::{
    Result,
    background::compute,
    input::{ids, text},
    store::{
        Tx,
        outbox::{Claimed, Next, Queue, QueueJob},
        sql,
    },
};
use uuid::Uuid;

use super::fields;
use crate::{
    Retrieval,
    index::{
        Marks,
        passages::{Changes, Passage},
        write,
    },
};

pub const REBUILDS: Queue<Rebuild> = Queue::of_index("memories");
const REBUILT_AT_ONCE: i64 = 500;

#[derive(Clone, prost::Message)]
pub struct Rebuild {
    #[prost(string, tag = "1")]
    pub scope_id: String,
    /// Set in the work item that empties the scope's index, and empty in the follow-up item that fills the index again.
    #[prost(string, tag = "2")]
    rebuild_id: String,
}

/// A memory's title and searched texts, as its row holds them, so they were redacted when they were stored. Only `add` makes one,
/// from the row that it has just read.
pub struct StoredWords {
    title: String,
    texts: Vec<String>,
}

impl StoredWords {
    pub fn title(&self) -> &str {
        &self.title
    }

    pub fn texts(&self) -> &[String] {
        &self.texts
    }
}

/// Indexes those of `ids` that are active. Each gets the scope's next sequence, and new passages in place of any that
/// it had.
pub async fn add(tx: &mut Tx, scope: Uuid, ids: &[Uuid]) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let marks = Marks::lock_memories(tx, scope).await?;
    // `Row::indexed` says why the id is given as a range.
    let rows = sql::query!(
        r#"WITH old AS MATERIALIZED (
               SELECT found.*, $4::bigint + place AS next FROM unnest($3::uuid[]) WITH ORDINALITY AS given (id, place),
               LATERAL (SELECT id, sequence FROM retrieval.memories
                        WHERE tenant_id = $1 AND scope_id = $2 AND id BETWEEN given.id AND given.id
                          AND (state = MEMORY_STATE_ACTIVE()) IS TRUE ORDER BY id LIMIT 1) found
           )
           UPDATE retrieval.memories m SET sequence = old.next FROM old
           WHERE m.tenant_id = $1 AND m.scope_id = $2 AND m.id = ANY ($3) AND m.id = old.id
           RETURNING m.id, m.title, m.text, m.searched_fields, m.unsearched, m.rules_version,
                     m.writer_ids[1] AS "writer!", old.next AS "next!", old.sequence AS "before?""#,
        tx.tenant(),
        scope,
        ids,
        marks.indexed,
    );
    let rows = rows.fetch_all(&mut **tx).await?;
    let last_sequence = marks.indexed + ids.len() as i64;
    let cut = move || {
        let rules_version = rows.iter().map(|row| row.rules_version).min().unwrap_or_default();
        let mut changes = Changes { last_sequence, rules_version, ..Default::default() };
        for row in rows {
            changes.retracted.extend(row.before);
            if row.unsearched {
                continue;
            }
            let words = StoredWords {
                title: row.title,
                texts: fields::searched(text::stored(row.text)?, &row.searched_fields),
            };
            changes.passages.extend(Passage::of_memory(row.id, row.next, row.writer, &words));
        }
        Ok(changes)
    };
    write::apply(tx, scope, &marks, &compute(cut).await?).await.map(drop)
}

pub async fn remove(tx: &mut Tx, scope: Uuid, sequences: Vec<i64>) -> Result<()> {
    let marks = Marks::lock_memories(tx, scope).await?;
    let changes = Changes { retracted: sequences, last_sequence: marks.indexed, ..Default::default() };
    write::apply(tx, scope, &marks, &changes).await.map(drop)
}

pub async fn queue_rebuild(tx: &mut Tx) -> Result<()> {
    let scopes =
        sql::query_scalar!("SELECT DISTINCT scope_id FROM retrieval.memories WHERE tenant_id = $1", tx.tenant());
    let scopes = scopes.fetch_all(&mut **tx).await?;
    let rebuild_id = Uuid::now_v7().to_string();
    let work = Vec::from_iter(
        scopes.iter().map(|scope| Rebuild { scope_id: scope.to_string(), rebuild_id: rebuild_id.clone() }),
    );
    REBUILDS.push(tx, work).await
}

/// Empties a scope's index, and then gives its memories their passages again, a batch at a time.
pub struct Rebuilder(pub Retrieval);

impl QueueJob for Rebuilder {
    type Item = Rebuild;
    const NAME: &'static str = "memory rebuilder";
    const QUEUE: Queue<Rebuild> = REBUILDS;

    async fn work(&self, claimed: &Claimed<Rebuild>) -> Result<Next> {
        let Retrieval { db, progress, .. } = &self.0;
        let Rebuild { scope_id, rebuild_id } = &claimed.item;
        let scope = ids::parse("scope_id", scope_id)?;
        if let Some(rebuild) = ids::parse_optional("rebuild_id", rebuild_id)? {
            write::start_over(db, claimed.tenant, scope, rebuild).await?;
            // The rest is queued as work that empties nothing. Otherwise two rebuilds of one scope could keep emptying
            // each other's progress.
            let mut tx = db.begin(claimed.tenant).await?;
            REBUILDS.push(&mut tx, [Rebuild { scope_id: scope_id.clone(), rebuild_id: String::new() }]).await?;
            return tx.commit().await.map(|()| Next::Done);
        }
        let mut tx = db.begin(claimed.tenant).await?;
        Marks::lock_memories(&mut tx, scope).await?;
        let next = sql::query_scalar!(
            "SELECT id FROM retrieval.memories
             WHERE tenant_id = $1 AND scope_id = $2 AND state = MEMORY_STATE_ACTIVE() AND sequence IS NULL LIMIT $3",
            claimed.tenant,
            scope,
            REBUILT_AT_ONCE,
        );
        let next = next.fetch_all(&mut *tx).await?;
        add(&mut tx, scope, &next).await?;
        tx.commit().await?;
        progress.notify_waiters();
        Ok(if next.len() < REBUILT_AT_ONCE as usize { Next::Done } else { Next::After(Duration::ZERO) })
    }
}
