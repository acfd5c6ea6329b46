//! Gives passages their vectors, after they can already be found by keyword.
//!
//! A scope is in the queue for as long as its vectors are behind. It goes to the back after each
//! batch, so a large import does not keep a single message waiting.

use std::time::Duration;

use custody_runtime::{
    Result,
    background::Job,
    ids::{self, TenantId},
    store::{Tx, outbox::Queue},
};
use uuid::Uuid;

use super::{Marks, passages::searchable};
use crate::{Retrieval, model::Encoder};

pub const BEHIND: Queue<Behind> = Queue::new("embedder");
const BATCH: i64 = 16;
const LEASE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_secs(1);

#[derive(Clone, prost::Message)]
pub struct Behind {
    #[prost(string, tag = "1")]
    scope_id: String,
}

pub async fn queue(tx: &mut Tx, scope: Uuid) -> Result<()> {
    BEHIND.push(tx, [Behind { scope_id: scope.to_string() }]).await
}

pub struct Embedder {
    pub retrieval: Retrieval,
    pub encoder: Encoder,
}

impl Job for Embedder {
    const NAME: &'static str = "embedder";

    async fn round(&mut self) -> Result<()> {
        let Retrieval { db, progress, .. } = &self.retrieval;
        let indexed_more = progress.notified();
        let Some(claimed) = BEHIND.claim(db, 1, LEASE).await?.pop() else {
            _ = tokio::time::timeout(POLL, indexed_more).await;
            return Ok(());
        };
        let caught_up = self.embed_batch(claimed.tenant, ids::parse("scope_id", &claimed.item.scope_id)?).await?;
        progress.notify_waiters();
        if caught_up { BEHIND.acknowledge(db, &[claimed.id]).await } else { BEHIND.release(db, &[claimed.id]).await }
    }
}

struct Waiting {
    sequence: i64,
    part: i32,
    label: Vec<u8>,
    text: Vec<u8>,
}

impl Embedder {
    /// A batch is from one scope. Returns whether the scope's vectors have caught up.
    async fn embed_batch(&self, tenant: TenantId, scope: Uuid) -> Result<bool> {
        let db = &self.retrieval.db;
        let passages = waiting(&mut db.begin(tenant).await?, scope, BATCH).await?;
        let (mut sequences, mut parts, mut vectors) = (Vec::new(), Vec::new(), Vec::new());
        for Waiting { sequence, part, label, text } in passages {
            let text = searchable(&String::from_utf8_lossy(&label), &String::from_utf8_lossy(&text));
            vectors.push(self.encoder.embed(text).await?);
            sequences.push(sequence);
            parts.push(part);
        }

        let mut tx = db.begin(tenant).await?;
        let marks = Marks::lock(&mut tx, scope).await?;
        // A passage may have been retracted meanwhile, or embedded by another replica.
        sqlx::query!(
            "INSERT INTO retrieval.vectors (scope_id, sequence, part, model, embedding)
             SELECT $2, new.sequence, new.part, $3, new.embedding
             FROM unnest($4::bigint[], $5::integer[], $6::halfvec[]) AS new (sequence, part, embedding),
                  LATERAL (SELECT FROM retrieval.passages
                           WHERE tenant_id = $1 AND scope_id = $2 AND sequence = new.sequence AND part = new.part LIMIT 1) p
             ON CONFLICT DO NOTHING",
            tenant.0,
            scope,
            self.encoder.model(),
            &sequences,
            &parts,
            &vectors as _,
        )
        .execute(&mut *tx)
        .await?;
        let next = waiting(&mut tx, scope, 1).await?.pop();
        let embedded = next.as_ref().map_or(marks.indexed, |passage| passage.sequence - 1);
        sqlx::query!(
            "UPDATE retrieval.scopes SET embedded_sequence = $3 WHERE tenant_id = $1 AND id = $2",
            tenant.0,
            scope,
            embedded
        )
        .execute(&mut *tx)
        .await?;
        tx.commit().await?;
        crate::counters::PASSAGES_EMBEDDED.add(vectors.len() as u64);
        Ok(next.is_none())
    }
}

/// The first passages that have no vector.
async fn waiting(tx: &mut Tx, scope: Uuid, most: i64) -> Result<Vec<Waiting>> {
    let passages = sqlx::query_as!(
        Waiting,
        "SELECT sequence, part, label, text FROM retrieval.passages p
         WHERE tenant_id = $1 AND scope_id = $2
           AND sequence > (SELECT embedded_sequence FROM retrieval.scopes WHERE tenant_id = $1 AND id = $2)
           AND (SELECT true FROM retrieval.vectors
                WHERE tenant_id = $1 AND scope_id = $2 AND sequence = p.sequence AND part = p.part) IS NULL
         ORDER BY sequence, part LIMIT $3",
        tx.tenant().0,
        scope,
        most,
    );
    Ok(passages.fetch_all(&mut **tx).await?)
}
