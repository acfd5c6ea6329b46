//! Finds the best passages by keyword and by meaning, best first. No statistic comes from outside the searched scopes,
//! so a score reveals nothing about other scopes.

use std::collections::HashSet;

use custody_runtime::{
    Result,
    store::{Tx, sql},
};
use sqlx::AssertSqlSafe;
use uuid::Uuid;

use super::rank::{Candidate, Key, Match, sorted};
use crate::{
    Retrieval,
    embedding::{Embedding, Vector},
};

const K1: f64 = 1.2;
const B: f64 = 0.75;
/// How many results an HNSW graph is asked for, and how many nodes it keeps in view while it is searched.
const GRAPH_CANDIDATES: usize = 100;
const GRAPH_BREADTH: usize = 200;

/// Vectors are stored as 16-bit floats, so a vector's similarity to itself can be slightly under or over 1. This makes it 1.
pub fn without_rounding(similarity: f64) -> f64 {
    if similarity > 0.999 { 1.0 } else { similarity }
}

/// Sizes and other facts about the scopes that one search covers.
pub struct Survey {
    pub embedding: Option<Embedding>,
    pub conversations: HashSet<Uuid>,
    /// The scopes that have passages, split into `small` and `large`. A large scope has more than `exact_passages`
    /// passages, and the vectors beyond that number are in an HNSW graph.
    small: Vec<Uuid>,
    large: Vec<Uuid>,
    passages: f64,
    length: f64,
    /// If set, only the passages with these sequences count.
    only: Option<Vec<i64>>,
}

impl Survey {
    pub async fn take(tx: &mut Tx, retrieval: &Retrieval, scopes: &[Uuid]) -> Result<Self> {
        let found = sql::query!(
            r#"SELECT (SELECT provider FROM retrieval.providers WHERE tenant_id = $1),
                      array_agg(id) FILTER (WHERE kind = 'conversation') AS conversations,
                      array_agg(id) FILTER (WHERE passage_count <= $3) AS small,
                      array_agg(id) FILTER (WHERE passage_count > $3) AS large,
                      sum(passage_count)::float8 AS passages, sum(total_length)::float8 AS length
               FROM retrieval.scopes WHERE tenant_id = $1 AND id = ANY ($2) AND passage_count > 0"#,
            tx.tenant(),
            scopes,
            retrieval.tuning.exact_passages,
        );
        let found = found.fetch_one(&mut **tx).await?;
        Ok(Self {
            embedding: Embedding::choose(found.provider.as_deref(), retrieval.models.queries.as_ref())?,
            conversations: found.conversations.into_iter().flatten().collect(),
            small: found.small.unwrap_or_default(),
            large: found.large.unwrap_or_default(),
            passages: found.passages.unwrap_or_default(),
            length: found.length.unwrap_or_default(),
            only: None,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.small.is_empty() && self.large.is_empty()
    }

    /// Whether the scopes are so small that the keyword search takes less time than embedding the query. Running it on
    /// a second database connection then gains nothing.
    pub fn is_quick(&self, retrieval: &Retrieval) -> bool {
        self.passages <= retrieval.tuning.exact_passages as f64
    }

    /// Limits a search of one scope to these sequences. An HNSW graph misses rows under a narrow filter, so the scope
    /// is then scanned exactly.
    pub fn narrow_to(&mut self, sequences: Vec<i64>) {
        self.small.append(&mut self.large);
        self.only = Some(sequences);
    }

    /// Ranks passages by Okapi BM25, with the form of inverse document frequency that is never negative.
    pub(super) async fn by_keyword(&self, tx: &mut Tx, terms: Vec<String>, most: usize) -> Result<Vec<Match>> {
        let rows = sql::query!(
            r#"WITH rarities AS MATERIALIZED (
                   SELECT term, ln((greatest($7::float8, holders) + 1) / (holders + 0.5)) AS rarity
                   FROM (SELECT DISTINCT unnest($3::text[]) AS term) asked,
                        LATERAL (SELECT count(*)::float8 AS holders FROM retrieval.postings p
                                 WHERE tenant_id = $1 AND scope_id = ANY ($2) AND p.term = asked.term) counted
               )
               SELECT scope_id, sequence, part,
                      round(1e9 * sum(rarity * frequency * ($5::float8 + 1)
                                      / (frequency + $5 * (1 - $6::float8 + $6 * length / $8::float8)))) / 1e9 AS "bm25!",
                      round(1e9 * sum(rarity) / (SELECT sum(rarity) FROM rarities)) / 1e9 AS "cover!"
               FROM rarities, LATERAL (SELECT scope_id, sequence, part, frequency, length FROM retrieval.postings p
                                       WHERE tenant_id = $1 AND scope_id = ANY ($2) AND p.term = rarities.term OFFSET 0) held
               WHERE $9::bigint[] IS NULL OR sequence IN (SELECT unnest($9))
               GROUP BY scope_id, sequence, part ORDER BY 4 DESC, sequence DESC, scope_id, part LIMIT $4"#,
            tx.tenant(),
            &[&self.small[..], &self.large].concat(),
            &terms,
            most as i64,
            K1,
            B,
            self.passages,
            self.length.max(1.0) / self.passages,
            self.only.as_deref(),
        );
        let matches = rows.fetch_all(&mut **tx).await?.into_iter().map(|row| Match {
            key: Key { scope: row.scope_id, sequence: row.sequence, part: row.part },
            bm25: row.bm25,
            cover: row.cover,
        });
        Ok(matches.collect())
    }

    /// Ranks passages by the cosine similarity of their vectors to the query's.
    pub async fn by_meaning(&self, tx: &mut Tx, model: &str, query: &Vector, most: usize) -> Result<Vec<Candidate>> {
        if self.large.is_empty() {
            return self.scan(tx, [&self.small, &[]], model, query, most).await;
        }
        let fewer = most.min(GRAPH_CANDIDATES);
        let near = self.walk(tx, model, query, fewer).await?;
        // The graph also holds other scopes' rows, and deleted rows for a while. If those crowded out our results, the
        // scopes are scanned exactly.
        if near.len() < fewer {
            return self.scan(tx, [&[&self.small[..], &self.large].concat(), &[]], model, query, most).await;
        }
        let mut all = sorted([near, self.scan(tx, [&self.small, &self.large], model, query, fewer).await?].concat());
        all.truncate(fewer);
        Ok(all)
    }

    /// Compares the query with every vector of the scopes in `whole`, and with those of the scopes in `ungraphed` that
    /// are in no graph.
    async fn scan(
        &self,
        tx: &mut Tx,
        [whole, ungraphed]: [&[Uuid]; 2],
        model: &str,
        query: &Vector,
        most: usize,
    ) -> Result<Vec<Candidate>> {
        let rows = sql::query!(
            r#"SELECT scope_id AS "scope!", sequence AS "sequence!", part AS "part!", embedding <#> $5::halfvec AS "distance!"
               FROM (SELECT * FROM retrieval.vectors WHERE tenant_id = $1 AND scope_id = ANY ($2)
                     UNION ALL SELECT * FROM retrieval.vectors WHERE tenant_id = $1 AND scope_id = ANY ($3) AND graph IS NULL
                                                                 AND cardinality($3) > 0) v
               WHERE model = $4 AND ($7::bigint[] IS NULL OR sequence IN (SELECT unnest($7)))
               ORDER BY 4, sequence DESC, scope_id, part LIMIT $6"#,
            tx.tenant(),
            whole,
            ungraphed,
            model,
            &query.0 as _,
            most as i64,
            self.only.as_deref(),
        );
        let rows = rows.fetch_all(&mut **tx).await?.into_iter();
        Ok(rows.map(|row| (Key { scope: row.scope, sequence: row.sequence, part: row.part }, -row.distance)).collect())
    }

    /// Searches the large scopes' HNSW graph. The vector's width is part of the index's definition, so it goes in the
    /// statement's text and not in a parameter.
    async fn walk(&self, tx: &mut Tx, model: &str, query: &Vector, most: usize) -> Result<Vec<Candidate>> {
        let settings = format!(
            "SET LOCAL hnsw.ef_search = {GRAPH_BREADTH}; SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL enable_sort = off"
        );
        sqlx::raw_sql(AssertSqlSafe(settings)).execute(&mut **tx).await?;
        let nearest = format!(
            "SELECT scope_id, sequence, part, embedding::halfvec({0}) <#> $4::halfvec({0}) FROM retrieval.vectors
             WHERE graph = {0} AND tenant_id = $1 AND scope_id = ANY ($2) AND model = $3 ORDER BY 4 LIMIT $5",
            query.width()
        );
        let nearest = sqlx::query_as(AssertSqlSafe(nearest)).bind(tx.tenant()).bind(&self.large).bind(model);
        let rows: Vec<(Uuid, i64, i32, f64)> = nearest.bind(&query.0).bind(most as i64).fetch_all(&mut **tx).await?;
        sqlx::raw_sql("SET LOCAL enable_sort TO DEFAULT").execute(&mut **tx).await?;
        Ok(rows
            .into_iter()
            .map(|(scope, sequence, part, distance)| (Key { scope, sequence, part }, -distance))
            .collect())
    }
}
