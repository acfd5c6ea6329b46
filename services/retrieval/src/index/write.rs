//! Changes to one scope's passages and to its postings, which are the rows of the keyword index.

use std::{sync::Arc, time::Duration};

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
};
use crate::{Retrieval, memory};

const BATCH: usize = 500;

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
    let (removed, removed_length) = retract(tx, scope, &changes.retracted).await?;
    let added = changes.passages.len() as i64;
    let added_length: i64 = changes.passages.iter().map(|passage| i64::from(passage.length)).sum();
    sql::query!(
        "UPDATE retrieval.scopes
         SET indexed_sequence = $3, passage_count = passage_count + $4, total_length = total_length + $5
         WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        scope,
        changes.last_sequence,
        added - removed,
        added_length - removed_length,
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
    let mut length = 0;
    if marks.gone || marks.indexed > 0 {
        return Ok(0);
    }
    let rules_version = cut.rules_version();
    for start in (0..count).step_by(BATCH) {
        let cut = cut.clone();
        let passages =
            compute(move || Ok(Vec::from_iter((start..count.min(start + BATCH)).map(|at| cut.passage(at))))).await?;
        length += passages.iter().map(|passage| i64::from(passage.length)).sum::<i64>();
        insert(&mut tx, scope, &passages, rules_version).await?;
    }
    sql::query!(
        "UPDATE retrieval.scopes SET kind = 'document', indexed_sequence = $3, passage_count = $3, total_length = $4
         WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        scope,
        count as i64,
        length,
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
    let removed = sql::query!(
        "WITH unposted AS (DELETE FROM retrieval.postings WHERE tenant_id = $1 AND scope_id = $2),
              unnumbered AS (UPDATE retrieval.memories SET sequence = NULL
                             WHERE tenant_id = $1 AND scope_id = $2 AND state = MEMORY_STATE_ACTIVE()),
              reset AS (UPDATE retrieval.scopes
                        SET indexed_sequence = 0, embedded_sequence = 0, passage_count = 0, total_length = 0, gone = gone OR $3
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
    let terms = column(passages, |passage| list(passage.frequencies().keys()));
    let counts = column(passages, |passage| list(passage.frequencies().values()));
    let places = column(passages, |passage| match passage.source {
        Source::Document(place) => Some(list(place.to_column())),
        Source::Entry(..) | Source::Memory(_) => None,
    });
    sql::query!(
        "WITH new AS (
             SELECT *, term_list::text[] AS terms
             FROM unnest($2::bigint[], $3::integer[], $4::uuid[], $5::uuid[], $6::bytea[], $7::bytea[], $8::timestamptz[],
                         $9::integer[], $10::text[], $11::text[], $12::text[], $14::uuid[])
                  AS new (sequence, part, entry_id, author_id, label, text, time, length, term_list, count_list, place, memory_id)
         ), posted AS (
             INSERT INTO retrieval.postings (scope_id, term, sequence, part, frequency, length)
             SELECT $1, term, sequence, part, frequency, length
             FROM new, unnest(terms, count_list::integer[]) AS posting (term, frequency)
         )
         INSERT INTO retrieval.passages (scope_id, sequence, part, entry_id, author_id, label, text, time, terms, length, place,
                                         rules_version, memory_id)
         SELECT $1, sequence, part, entry_id, author_id, label, text, time, terms, length, place::integer[], $13,
                memory_id
         FROM new",
        scope,
        &column(passages, |passage| passage.sequence),
        &column(passages, |passage| passage.part),
        &column(passages, |passage| if let Source::Entry(id, _) = passage.source { Some(id) } else { None }) as _,
        &column(passages, |passage| passage.author_id),
        &column(passages, |passage| passage.label().as_bytes()) as _,
        &column(passages, |passage| passage.text().as_bytes()) as _,
        &column(passages, |passage| if let Source::Entry(_, time) = passage.source { Some(time) } else { None }) as _,
        &column(passages, |passage| passage.length),
        &terms,
        &counts,
        &places as _,
        rules_version,
        &column(passages, |passage| if let Source::Memory(id) = passage.source { Some(id) } else { None }) as _,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Removes the passages with these sequences. Returns their number and their total length.
async fn retract(tx: &mut Tx, scope: Uuid, sequences: &[i64]) -> Result<(i64, i64)> {
    if sequences.is_empty() {
        return Ok((0, 0));
    }
    // This uses a subquery, since a join can be planned as a scan of the scope's postings for each passage.
    let removed = sql::query!(
        r#"WITH removed AS (
               DELETE FROM retrieval.passages WHERE tenant_id = $1 AND scope_id = $2 AND sequence = ANY ($3)
               RETURNING sequence, part, terms, length
           ), unposted AS (
               DELETE FROM retrieval.postings WHERE ctid = ANY (ARRAY(
                   SELECT (SELECT ctid FROM retrieval.postings p
                           WHERE tenant_id = $1 AND scope_id = $2 AND p.term = t.term AND p.sequence = r.sequence AND p.part = r.part)
                   FROM removed r, unnest(r.terms) AS t (term)))
           )
           SELECT count(*) AS "count!", coalesce(sum(length), 0) AS "length!" FROM removed"#,
        tx.tenant(),
        scope,
        sequences,
    );
    Ok(removed.fetch_one(&mut **tx).await.map(|removed| (removed.count, removed.length))?)
}
