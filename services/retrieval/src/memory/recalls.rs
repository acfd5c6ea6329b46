//! Counts of searches, and of how often each memory is recalled. No query is kept.
//!
//! The counts gather in memory and are written each second. So a search waits for no write, and a crash loses one
//! second of counts.

use std::{
    collections::HashMap,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use custody_proto::retrieval::v1::{GetRecallReportResponse, Hit, hit::Source};
use custody_runtime::{
    Result,
    background::{Job, rest},
    input::ids::TenantId,
    store::{Db, Tx, sql},
};
use uuid::Uuid;

const BETWEEN_WRITES: Duration = Duration::from_secs(1);

type Tallies = HashMap<(TenantId, Uuid), Tally>;

#[derive(Clone)]
pub struct Recalls {
    db: Db,
    unwritten: Arc<Mutex<Tallies>>,
}

#[derive(Default)]
struct Tally {
    searches: i64,
    empty: i64,
    unmatched: i64,
    hits: HashMap<Uuid, i64>,
}

impl Recalls {
    pub fn new(db: Db) -> Self {
        Self { db, unwritten: Arc::default() }
    }

    fn unwritten(&self) -> MutexGuard<'_, Tallies> {
        self.unwritten.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Counts one search. `matched` says whether any memory had a word of the query.
    pub fn note(&self, tenant: TenantId, scope: Uuid, hits: &[Hit], matched: bool) {
        let id = |hit: &Hit| if let Some(Source::Memory(memory)) = &hit.source { memory.id.parse().ok() } else { None };
        let recalled = Vec::from_iter(hits.iter().filter_map(id));
        let mut unwritten = self.unwritten();
        let tally = unwritten.entry((tenant, scope)).or_default();
        tally.searches += 1;
        tally.empty += i64::from(recalled.is_empty());
        tally.unmatched += i64::from(!matched);
        recalled.into_iter().for_each(|id| *tally.hits.entry(id).or_default() += 1);
    }
}

impl Job for Recalls {
    const NAME: &'static str = "recall counts";

    async fn round(&mut self) -> Result<()> {
        rest(BETWEEN_WRITES).await?;
        let tallies = mem::take(&mut *self.unwritten());
        let mut outcome = Ok(());
        // If one scope's counts cannot be written they are dropped, and the other scopes' counts are still written.
        for ((tenant, scope), tally) in tallies {
            outcome = outcome.and(self.write(tenant, scope, tally).await);
        }
        outcome
    }
}

impl Recalls {
    async fn write(&self, tenant: TenantId, scope: Uuid, tally: Tally) -> Result<()> {
        let (ids, counts): (Vec<Uuid>, Vec<i64>) = tally.hits.into_iter().unzip();
        let mut tx = self.db.begin(tenant).await?;
        // This does not lock the scope, so it skips a memory whose row a write has locked.
        sql::query!(
                "WITH recalled AS (
                     UPDATE retrieval.memories
                     SET recall_time = now(), recall_count = recall_count + ($4::bigint[])[array_position($3::uuid[], id)]
                     WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY (ARRAY(
                         SELECT id FROM retrieval.memories WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3)
                         FOR NO KEY UPDATE SKIP LOCKED))
                 )
                 INSERT INTO retrieval.recall_days AS d (scope_id, day, searches, empty, unmatched, hits)
                 SELECT $2, (now() AT TIME ZONE 'UTC')::date, $5, $6, $7, $8
                 WHERE NOT EXISTS (SELECT FROM retrieval.scopes WHERE tenant_id = $1 AND id = $2 AND gone) AND NOT is_erased(ARRAY[$2::uuid])
                 ON CONFLICT (tenant_id, scope_id, day) DO UPDATE
                 SET searches = d.searches + $5, empty = d.empty + $6, unmatched = d.unmatched + $7, hits = d.hits + $8",
                tenant,
                scope,
                &ids,
                &counts,
                tally.searches,
                tally.empty,
                tally.unmatched,
                counts.iter().sum::<i64>(),
            )
            .execute(&mut *tx)
            .await?;
        tx.commit().await
    }
}

pub async fn report(tx: &mut Tx, scope: Uuid, days: i32) -> Result<GetRecallReportResponse> {
    let report = sql::query_as!(
        GetRecallReportResponse,
        r#"WITH first AS (SELECT (now() AT TIME ZONE 'UTC')::date - ($3::integer - 1) AS day)
           SELECT coalesce(searches, 0)::bigint AS "search_count!", coalesce(empty, 0)::bigint AS "empty_count!",
                  coalesce(unmatched, 0)::bigint AS "unmatched_count!", coalesce(hits, 0)::bigint AS "hit_count!",
                  memories AS "memory_count!", recalled AS "recalled_count!"
           FROM (SELECT sum(searches) AS searches, sum(empty) AS empty, sum(unmatched) AS unmatched, sum(hits) AS hits
                 FROM retrieval.recall_days WHERE tenant_id = $1 AND scope_id = $2 AND day >= (SELECT day FROM first)) d,
                (SELECT count(*) AS memories,
                        count(*) FILTER (WHERE (recall_time AT TIME ZONE 'UTC')::date >= (SELECT day FROM first)) AS recalled
                 FROM retrieval.memories
                 WHERE tenant_id = $1 AND scope_id = $2 AND state = MEMORY_STATE_ACTIVE()
                   AND retrieval.is_unexpired(expire_time)) m"#,
        tx.tenant(),
        scope,
        days,
    );
    Ok(report.fetch_one(&mut **tx).await?)
}
