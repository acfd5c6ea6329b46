//! Changes to one scope's passages, and to the segments that are made from them.

use std::{sync::Arc, time::Duration};

use custody_index::segment::{Kind, Segment};
use custody_runtime::{
    Result,
    background::compute,
    call::deadline,
    input::ids::TenantId,
    store::{Db, Tx, column, list, sql},
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Marks,
    cut::Cut,
    embedder,
    passages::{Changes, Passage, Source},
    segments,
};
use crate::{Retrieval, memory};

const BATCH: usize = 512;

/// Begins a transaction for emptying a scope, and locks the scope. The time limit grows with the scope's size: emptying
/// is a single statement, so with too short a limit it would fail at every try.
async fn begin_emptying(db: &Db, tenant: TenantId, scope: Uuid) -> Result<Tx> {
    let passages = Marks::read(&mut db.begin(tenant).await?, scope).await?.passages;
    let patience = Duration::from_secs(120) + Duration::from_millis(20 * passages.unsigned_abs());
    let mut tx = deadline::until(Instant::now() + patience, db.begin(tenant)).await?;
    Marks::lock(&mut tx, scope).await.map(|_| tx)
}

#[derive(Default)]
pub struct Counts {
    pub added: i64,
    pub removed: i64,
}

/// Adds and removes a scope's passages, and moves its mark. The scope must be locked, and `marks` read under that lock.
pub async fn apply(tx: &mut Tx, scope: Uuid, marks: &Marks, changes: &Changes) -> Result<Counts> {
    insert(tx, scope, &changes.passages, changes.rules_version).await?;
    let removed = retract(tx, scope, &changes.retracted).await?;
    let added = changes.passages.len() as i64;
    sql::query!(
        "UPDATE retrieval.scopes
         SET indexed_sequence = $3, passage_count = passage_count + $4, generation = retrieval.new_generation()
         WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        scope,
        changes.last_sequence,
        added - removed,
    )
    .execute(&mut **tx)
    .await?;
    // Only a scope whose vectors were up to date needs to be queued. Any other scope is already in the embedder's
    // queue, has been given up by the embedder, or is waiting for a model.
    if marks.embedded == marks.indexed && changes.last_sequence > marks.indexed {
        embedder::queue(tx, &[scope]).await?;
    } else {
        embedder::try_again(tx, scope).await?;
    }
    Ok(Counts { added, removed })
}

/// Stores a document's passages, and returns how many it added. It adds none if the scope has them already, or is gone.
pub async fn document(mut tx: Tx, scope: Uuid, cut: Arc<Cut>) -> Result<i64> {
    let marks = Marks::lock(&mut tx, scope).await?;
    let count = cut.count();
    if marks.gone || marks.indexed > 0 {
        return Ok(0);
    }
    let rules_version = cut.rules_version();
    for start in (0..count).step_by(BATCH) {
        let cut = cut.clone();
        let passages =
            compute(move || Ok(Vec::from_iter((start..count.min(start + BATCH)).map(|at| cut.passage(at))))).await?;
        insert(&mut tx, scope, &passages, rules_version).await?;
    }
    sql::query!(
        "UPDATE retrieval.scopes
         SET kind = 'document', indexed_sequence = $3, passage_count = $3, generation = retrieval.new_generation()
         WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        scope,
        count as i64,
    )
    .execute(&mut *tx)
    .await?;
    embedder::queue(&mut tx, &[scope]).await?;
    tx.commit().await?;
    Ok(count as i64)
}

/// Empties a scope once for each rebuild, however often that work is delivered.
pub async fn start_over(db: &Db, tenant: TenantId, scope: Uuid, rebuild: Uuid) -> Result<i64> {
    let mut tx = begin_emptying(db, tenant, scope).await?;
    let noted = sql::query!(
        "UPDATE retrieval.scopes SET rebuild_id = $3 WHERE tenant_id = $1 AND id = $2 AND rebuild_id IS DISTINCT FROM $3",
        tx.tenant(),
        scope,
        rebuild,
    );
    let is_new = noted.execute(&mut *tx).await?.rows_affected() > 0;
    let removed = if is_new { clear(&mut tx, scope, false).await? } else { 0 };
    tx.commit().await.map(|()| removed)
}

/// Empties a scope for good.
pub async fn forget(retrieval: &Retrieval, tenant: TenantId, scope: Uuid) -> Result<i64> {
    let held = retrieval.journal.held(tenant).await?;
    let mut tx = begin_emptying(&retrieval.db, tenant, scope).await?;
    memory::remove::of_deleted(&mut tx, scope, &held).await?;
    crate::continuity::of_deleted(&mut tx, scope, &held).await?;
    let removed = clear(&mut tx, scope, true).await?;
    tx.commit().await.map(|()| removed)
}

/// Empties a scope that is locked, and returns how many passages it had.
async fn clear(tx: &mut Tx, scope: Uuid, gone: bool) -> Result<i64> {
    segments::clear(tx, scope, &Kind::ALL).await?;
    let removed = sql::query!(
        "WITH unnumbered AS (UPDATE retrieval.memories SET sequence = NULL
                             WHERE tenant_id = $1 AND scope_id = $2 AND state = MEMORY_STATE_ACTIVE()),
              reset AS (UPDATE retrieval.scopes
                        SET indexed_sequence = 0, embedded_sequence = 0, embedded_parts = 0, unpacked_sequence = 0,
                            passage_count = 0, generation = retrieval.new_generation(), gone = gone OR $3
                        WHERE tenant_id = $1 AND id = $2)
         DELETE FROM retrieval.passages WHERE tenant_id = $1 AND scope_id = $2",
        tx.tenant(),
        scope,
        gone,
    )
    .execute(&mut **tx)
    .await?;
    // Nothing is left to embed, so one more try will succeed, and the scope will no longer count as failed.
    embedder::try_again(tx, scope).await?;
    Ok(removed.rows_affected() as i64)
}

async fn insert(tx: &mut Tx, scope: Uuid, passages: &[Passage], rules_version: i32) -> Result<()> {
    if passages.is_empty() {
        return Ok(());
    }
    let places = column(passages, |passage| match passage.source {
        Source::Document(place) => Some(list(place.to_column())),
        Source::Entry(..) | Source::Memory(_) => None,
    });
    sql::query!(
        "INSERT INTO retrieval.passages (scope_id, rules_version, sequence, part, entry_id, author_id, label, text, time, place, memory_id)
         SELECT $1, $2, sequence, part, entry_id, author_id, label, text, time, place::integer[], memory_id
         FROM unnest($3::bigint[], $4::integer[], $5::uuid[], $6::uuid[], $7::bytea[], $8::bytea[], $9::timestamptz[], $10::text[],
                     $11::uuid[]) AS new (sequence, part, entry_id, author_id, label, text, time, place, memory_id)",
        scope,
        rules_version,
        &column(passages, |passage| passage.sequence),
        &column(passages, |passage| passage.part),
        &column(passages, |passage| if let Source::Entry(id, _) = passage.source { Some(id) } else { None }) as _,
        &column(passages, |passage| passage.author_id),
        &column(passages, |passage| passage.label().as_bytes()) as _,
        &column(passages, |passage| passage.text().as_bytes()) as _,
        &column(passages, Passage::time) as _,
        &places as _,
        &column(passages, |passage| if let Source::Memory(id) = passage.source { Some(id) } else { None }) as _,
    )
    .execute(&mut **tx)
    .await?;
    segments::append(tx, scope, Segment::of_words(column(passages, |passage| passage.indexed().clone()))).await
}

/// Removes the passages with these sequences, and returns their number.
async fn retract(tx: &mut Tx, scope: Uuid, sequences: &[i64]) -> Result<i64> {
    if sequences.is_empty() {
        return Ok(0);
    }
    segments::remove(tx, scope, sequences).await?;
    let removed = sql::query!(
        "DELETE FROM retrieval.passages WHERE tenant_id = $1 AND scope_id = $2 AND sequence = ANY ($3)",
        tx.tenant(),
        scope,
        sequences,
    );
    Ok(removed.execute(&mut **tx).await?.rows_affected() as i64)
}
