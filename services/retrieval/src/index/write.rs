//! Changes to one scope's passages and postings.

use std::{sync::Arc, time::Duration};

use custody_runtime::{
    Result,
    background::compute,
    deadline,
    ids::TenantId,
    store::{Db, Tx, column},
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{
    Marks,
    cut::Cut,
    embedder,
    passages::{Changes, Passage, Source},
};

/// Emptying a large scope is one statement. Cut short, it would fail again at every try.
const PATIENCE: Duration = Duration::from_secs(3600);
const BATCH: usize = 500;

pub async fn begin(db: &Db, tenant: TenantId) -> Result<Tx> {
    deadline::until(Instant::now() + PATIENCE, db.begin(tenant)).await
}

#[derive(Default)]
pub struct Counts {
    pub added: i64,
    pub removed: i64,
}

/// Applies what was read after the sequence `after`. `None` if the scope no longer stands there.
pub async fn apply(mut tx: Tx, scope: Uuid, after: i64, changes: &Changes) -> Result<Option<Counts>> {
    let marks = Marks::lock(&mut tx, scope).await?;
    if marks.gone || marks.indexed != after {
        return Ok(None);
    }
    insert(&mut tx, scope, &changes.passages).await?;
    let (removed, removed_length) = retract(&mut tx, scope, &changes.retracted).await?;
    let added = changes.passages.len() as i64;
    let added_length: i64 = changes.passages.iter().map(|passage| i64::from(passage.length)).sum();
    sqlx::query!(
        "UPDATE retrieval.scopes
         SET indexed_sequence = $3, passage_count = passage_count + $4, total_length = total_length + $5
         WHERE tenant_id = $1 AND id = $2",
        tx.tenant().0,
        scope,
        changes.last_sequence,
        added - removed,
        added_length - removed_length,
    )
    .execute(&mut *tx)
    .await?;
    // A scope whose vectors were already behind is in the embedder's queue.
    if marks.embedded == marks.indexed {
        embedder::queue(&mut tx, scope).await?;
    }
    tx.commit().await?;
    Ok(Some(Counts { added, removed }))
}

/// Returns how many passages it added: none if the scope has them already, or is gone.
pub async fn document(mut tx: Tx, scope: Uuid, cut: Arc<Cut>) -> Result<i64> {
    let (marks, count, mut length) = (Marks::lock(&mut tx, scope).await?, cut.count(), 0);
    if marks.gone || marks.indexed > 0 {
        return Ok(0);
    }
    for start in (0..count).step_by(BATCH) {
        let cut = cut.clone();
        let passages =
            compute(move || Ok(Vec::from_iter((start..count.min(start + BATCH)).map(|at| cut.passage(at))))).await?;
        length += passages.iter().map(|passage| i64::from(passage.length)).sum::<i64>();
        insert(&mut tx, scope, &passages).await?;
    }
    sqlx::query!(
        "UPDATE retrieval.scopes SET document = true, indexed_sequence = $3, passage_count = $3, total_length = $4
         WHERE tenant_id = $1 AND id = $2",
        tx.tenant().0,
        scope,
        count as i64,
        length,
    )
    .execute(&mut *tx)
    .await?;
    embedder::queue(&mut tx, scope).await?;
    tx.commit().await?;
    Ok(count as i64)
}

/// Empties a scope once for each rebuild, however often that work is delivered.
pub async fn start_over(mut tx: Tx, scope: Uuid, rebuild: Uuid) -> Result<i64> {
    Marks::lock(&mut tx, scope).await?;
    let noted = sqlx::query!(
        "UPDATE retrieval.scopes SET rebuild_id = $3 WHERE tenant_id = $1 AND id = $2 AND rebuild_id IS DISTINCT FROM $3",
        tx.tenant().0,
        scope,
        rebuild,
    );
    let is_new = noted.execute(&mut *tx).await?.rows_affected() > 0;
    if is_new { clear(tx, scope, false).await } else { Ok(0) }
}

/// Empties a scope for good.
pub async fn forget(mut tx: Tx, scope: Uuid) -> Result<i64> {
    Marks::lock(&mut tx, scope).await?;
    clear(tx, scope, true).await
}

/// Returns how many passages the locked scope had.
async fn clear(mut tx: Tx, scope: Uuid, gone: bool) -> Result<i64> {
    let removed = sqlx::query!(
        "WITH unposted AS (DELETE FROM retrieval.postings WHERE tenant_id = $1 AND scope_id = $2),
              reset AS (UPDATE retrieval.scopes
                        SET indexed_sequence = 0, embedded_sequence = 0, passage_count = 0, total_length = 0, gone = gone OR $3
                        WHERE tenant_id = $1 AND id = $2)
         DELETE FROM retrieval.passages WHERE tenant_id = $1 AND scope_id = $2",
        tx.tenant().0,
        scope,
        gone,
    )
    .execute(&mut *tx)
    .await?;
    tx.commit().await?;
    Ok(removed.rows_affected() as i64)
}

async fn insert(tx: &mut Tx, scope: Uuid, passages: &[Passage]) -> Result<()> {
    // An array cannot hold arrays of differing lengths, so each passage's lists travel as text.
    // No term holds a space.
    let terms = column(passages, |passage| Vec::from_iter(passage.frequencies.keys().map(String::as_str)).join(" "));
    let counts = column(passages, |passage| Vec::from_iter(passage.frequencies.values().map(i32::to_string)).join(" "));
    let places = column(passages, |passage| match passage.source {
        Source::Document([page, start, end]) => Some(format!("{page} {start} {end}")),
        Source::Entry(..) => None,
    });
    sqlx::query!(
        "WITH new AS (
             SELECT *, string_to_array(term_list, ' ') AS terms
             FROM unnest($2::bigint[], $3::integer[], $4::uuid[], $5::uuid[], $6::bytea[], $7::bytea[], $8::timestamptz[],
                         $9::integer[], $10::text[], $11::text[], $12::text[])
                  AS new (sequence, part, entry_id, author_id, label, text, time, length, term_list, count_list, place)
         ), posted AS (
             INSERT INTO retrieval.postings (scope_id, term, sequence, part, frequency, length)
             SELECT $1, term, sequence, part, frequency, length
             FROM new, unnest(terms, string_to_array(count_list, ' ')::integer[]) AS posting (term, frequency)
         )
         INSERT INTO retrieval.passages (scope_id, sequence, part, entry_id, author_id, label, text, time, terms, length, place)
         SELECT $1, sequence, part, entry_id, author_id, label, text, time, terms, length, string_to_array(place, ' ')::integer[] FROM new",
        scope,
        &column(passages, |passage| passage.sequence),
        &column(passages, |passage| passage.part),
        &column(passages, |passage| if let Source::Entry(id, _) = passage.source { Some(id) } else { None }) as _,
        &column(passages, |passage| passage.author_id),
        &column(passages, |passage| passage.label.as_bytes()) as _,
        &column(passages, |passage| passage.text.as_bytes()) as _,
        &column(passages, |passage| if let Source::Entry(_, time) = passage.source { Some(time) } else { None }) as _,
        &column(passages, |passage| passage.length),
        &terms,
        &counts,
        &places as _,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// The number of passages removed, and their length together.
async fn retract(tx: &mut Tx, scope: Uuid, sequences: &[i64]) -> Result<(i64, i64)> {
    if sequences.is_empty() {
        return Ok((0, 0));
    }
    let tenant = tx.tenant().0;
    let removed = sqlx::query!(
        "DELETE FROM retrieval.passages WHERE tenant_id = $1 AND scope_id = $2 AND sequence = ANY ($3)
         RETURNING sequence, part, terms, length",
        tenant,
        scope,
        sequences,
    )
    .fetch_all(&mut **tx)
    .await?;
    // As a join, this can be planned as a scan of the scope's postings for each passage.
    for passage in &removed {
        sqlx::query!(
            "DELETE FROM retrieval.postings
             WHERE tenant_id = $1 AND scope_id = $2 AND term = ANY ($3) AND sequence = $4 AND part = $5",
            tenant,
            scope,
            &passage.terms,
            passage.sequence,
            passage.part,
        )
        .execute(&mut **tx)
        .await?;
    }
    Ok((removed.len() as i64, removed.iter().map(|passage| i64::from(passage.length)).sum()))
}
