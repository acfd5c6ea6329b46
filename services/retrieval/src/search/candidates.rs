//! The best passages by each kind of evidence, best first. Nothing outside the searched scopes is
//! read, so nothing there can move a score.

use custody_runtime::{Result, store::Tx};
use pgvector::HalfVector;

use super::rank::{Candidate, Key};
use crate::journal::Readable;

const K1: f64 = 1.2;
const B: f64 = 0.75;

/// Okapi BM25, with the inverse document frequency that is never negative.
pub async fn by_keyword(tx: &mut Tx, readable: &Readable, terms: &[String], most: usize) -> Result<Vec<Candidate>> {
    let rows = sqlx::query!(
        r#"WITH corpus AS (
               SELECT sum(passage_count)::float8 AS passages,
                      sum(total_length)::float8 / nullif(sum(passage_count), 0)::float8 AS mean_length
               FROM retrieval.scopes WHERE tenant_id = $1 AND id = ANY ($2)
           ), matched AS (
               SELECT scope_id, sequence, part, frequency::float8, length::float8,
                      (count(*) OVER (PARTITION BY term))::float8 AS holders
               FROM retrieval.postings WHERE tenant_id = $1 AND scope_id = ANY ($2) AND term = ANY ($3)
           )
           SELECT scope_id, sequence, part,
                  round(1e9 * sum(ln(1 + (passages - holders + 0.5) / (holders + 0.5)) * frequency * ($5::float8 + 1)
                                  / (frequency + $5 * (1 - $6::float8 + $6 * length / mean_length)))) / 1e9 AS "score!"
           FROM matched, corpus GROUP BY scope_id, sequence, part
           ORDER BY 4 DESC, sequence DESC, scope_id, part LIMIT $4"#,
        tx.tenant().0,
        readable.scopes(),
        terms,
        most as i64,
        K1,
        B,
    )
    .fetch_all(&mut **tx)
    .await?;
    let key = |scope, sequence, part| Key { scope, sequence, part };
    Ok(rows.into_iter().map(|row| (key(row.scope_id, row.sequence, row.part), row.score)).collect())
}

/// Cosine similarity, by an exact scan: an approximate index misses rows under a narrow filter.
pub async fn by_meaning(
    tx: &mut Tx,
    readable: &Readable,
    model: &str,
    query: HalfVector,
    most: usize,
) -> Result<Vec<Candidate>> {
    let rows = sqlx::query!(
        r#"SELECT scope_id, sequence, part, embedding <#> $4::halfvec AS "distance!"
           FROM retrieval.vectors WHERE tenant_id = $1 AND scope_id = ANY ($2) AND model = $3
           ORDER BY 4, sequence DESC, scope_id, part LIMIT $5"#,
        tx.tenant().0,
        readable.scopes(),
        model,
        query as _,
        most as i64,
    )
    .fetch_all(&mut **tx)
    .await?;
    let key = |scope, sequence, part| Key { scope, sequence, part };
    Ok(rows.into_iter().map(|row| (key(row.scope_id, row.sequence, row.part), -row.distance)).collect())
}
