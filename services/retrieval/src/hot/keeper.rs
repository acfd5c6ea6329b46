//! Makes every replica forget what has been removed from the index.
//!
//! A replica holds segments only under a lease, which is a row of `replicas`. An erasure adds its tenant to each such row,
//! and waits until each replica has answered or lost its lease. A replica that cannot renew its lease empties its memory
//! before the lease ends.

use std::{collections::BTreeSet, time::Duration};

use custody_index::segment::Kind;
use custody_runtime::{
    Error, Result,
    background::{Job, Task, detach, rest, waiting},
    input::ids::TenantId,
    store::{Db, column, sql},
};
use tokio::time::{Instant, sleep_until, timeout};
use uuid::Uuid;

use super::{Hot, load};

const LEASE: Duration = Duration::from_secs(10);
/// A replica takes its lease to end this much earlier than the database does.
const MARGIN: Duration = Duration::from_secs(2);
const BETWEEN_RENEWALS: Duration = Duration::from_millis(500);
/// How often a replica drops, unasked, what is no longer stored. That covers the removals that no order waits for.
const BETWEEN_SWEEPS: Duration = Duration::from_secs(60);
const LONGEST_IDLE: Duration = Duration::from_secs(30 * 60);
const BETWEEN_LOOKS: Duration = Duration::from_millis(25);

/// Returns once no replica holds anything of the tenant's that was removed from the index before this call.
pub async fn forget_everywhere(hot: &Hot, db: &Db, tenant: TenantId) -> Result<()> {
    let asked = sql::query!(
        r#"UPDATE retrieval.replicas SET asked_ids = asked_ids || $1::uuid
           WHERE id IN (SELECT id FROM retrieval.replicas WHERE lease_end > clock_timestamp() ORDER BY id FOR UPDATE)
           RETURNING id, answer_count + cardinality(asked_ids) AS "place!""#,
        tenant,
    );
    let asked = asked.fetch_all(db.without_tenant()).await?;
    hot.0.asked.notify_one();
    loop {
        rest(BETWEEN_LOOKS).await?;
        let is_awaited = sql::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM retrieval.replicas JOIN unnest($1::uuid[], $2::bigint[]) AS asked (id, place) USING (id)
                              WHERE answer_count < place AND lease_end > clock_timestamp()) AS "awaited!""#,
            &column(&asked, |row| row.id),
            &column(&asked, |row| row.place),
        );
        if !is_awaited.fetch_one(db.without_tenant()).await? {
            return Ok(());
        }
    }
}

/// Keeps this replica's lease, and answers what it is asked.
pub struct Keeper {
    hot: Hot,
    db: Db,
    /// The replica's row, while it has a lease.
    id: Option<Uuid>,
    /// The forgetting in progress, which returns how many requests it answers. The lease is renewed meanwhile.
    forgetting: Option<Task<i32>>,
    answered: i32,
    swept: Instant,
}

impl Job for Keeper {
    const NAME: &'static str = "index keeper";

    async fn round(&mut self) -> Result<()> {
        let asked = self.renew().await?;
        if self.forgetting.is_none() && (!asked.is_empty() || self.swept.elapsed() > BETWEEN_SWEEPS) {
            self.forgetting = Some(self.start_forgetting(asked));
        }
        let _wait = waiting(BETWEEN_RENEWALS);
        match &mut self.forgetting {
            None => _ = timeout(BETWEEN_RENEWALS, self.hot.0.asked.notified()).await,
            Some(task) => {
                if let Ok(answered) = timeout(BETWEEN_RENEWALS, task.ended()).await {
                    self.forgetting = None;
                    self.answered = answered?;
                }
            }
        }
        Ok(())
    }
}

impl Keeper {
    pub fn new(hot: Hot, db: Db) -> Self {
        detach(empty_without_a_lease(hot.clone()));
        Self { hot, db, id: None, forgetting: None, answered: 0, swept: Instant::now() }
    }

    /// Renews the lease, or takes a new one, and reports the answers. Returns the requests that are left.
    async fn renew(&mut self) -> Result<Vec<Uuid>> {
        let lease_end = Instant::now() + LEASE - MARGIN;
        // If the statement fails, the requests are answered again. Counting them twice would skip a later one.
        let answered = std::mem::take(&mut self.answered);
        let renewal = sql::query_scalar!(
            "UPDATE retrieval.replicas
             SET lease_end = clock_timestamp() + make_interval(secs => $2), asked_ids = asked_ids[$3 + 1:], answer_count = answer_count + $3
             WHERE id = $1 AND lease_end > clock_timestamp() RETURNING asked_ids",
            self.id,
            LEASE.as_secs_f64(),
            answered,
        );
        let asked = renewal.fetch_optional(self.db.without_tenant()).await?;
        if asked.is_none() {
            self.give_up();
            let id = Uuid::new_v4();
            let take = sql::query!(
                "WITH ended AS (DELETE FROM retrieval.replicas WHERE lease_end < clock_timestamp())
                 INSERT INTO retrieval.replicas (id, lease_end) VALUES ($1, clock_timestamp() + make_interval(secs => $2))",
                id,
                LEASE.as_secs_f64(),
            );
            take.execute(self.db.without_tenant()).await?;
            self.id = Some(id);
        }
        self.hot.state().lease_end = lease_end;
        Ok(asked.unwrap_or_default())
    }

    fn give_up(&mut self) {
        let mut state = self.hot.state();
        state.lease_end = Instant::now();
        state.empty();
        self.id = None;
        self.forgetting = None;
    }

    fn start_forgetting(&mut self, asked: Vec<Uuid>) -> Task<i32> {
        let mut tenants = BTreeSet::from_iter(asked.iter().copied());
        if self.swept.elapsed() > BETWEEN_SWEEPS {
            self.swept = Instant::now();
            let shelves = &mut self.hot.state().shelves;
            shelves.drop_idle(LONGEST_IDLE);
            tenants.extend(shelves.tenants().iter().map(|tenant| tenant.0));
        }
        let hot = self.hot.clone();
        let db = self.db.clone();
        Task::start(async move {
            // A search that began before the removal may yet shelve what it has read.
            hot.outlast_visits().await;
            for tenant in tenants {
                for kind in Kind::ALL {
                    drop_removed(&hot, &db, TenantId(tenant), kind).await;
                }
            }
            // A later one may still be looking at what has just been dropped.
            hot.outlast_visits().await;
            Ok::<_, Error>(asked.len() as i32)
        })
    }
}

/// Ends the lease when the service stops, so that no erasure has to wait for it to run out.
impl Drop for Keeper {
    fn drop(&mut self) {
        let id = self.id;
        self.give_up();
        let db = self.db.clone();
        detach(async move {
            _ = sql::query!("DELETE FROM retrieval.replicas WHERE id = $1", id).execute(db.without_tenant()).await;
        });
    }
}

/// Empties the replica's memory whenever its lease ends. It has a task of its own, since a renewal can hang.
async fn empty_without_a_lease(hot: Hot) {
    loop {
        let lease_end = hot.state().lease_end;
        sleep_until(lease_end.max(Instant::now() + BETWEEN_RENEWALS)).await;
        let mut state = hot.state();
        if state.lease_end <= Instant::now() {
            state.empty();
        }
    }
}

/// Drops the tenant's segments that are no longer stored or, if the database cannot say which those are, all of them.
async fn drop_removed(hot: &Hot, db: &Db, tenant: TenantId, kind: Kind) {
    let scopes = {
        let mut state = hot.state();
        let entries = state.shelves.of(tenant).entries();
        Vec::from_iter(entries.filter(|((_, of), _)| *of == kind).map(|((scope, _), _)| *scope))
    };
    if scopes.is_empty() {
        return;
    }
    let listings = async { load::list(&mut db.begin_by_index(tenant).await?, kind, &scopes).await };
    let listings = listings.await.unwrap_or_default();
    let stored = foldhash::HashSet::from_iter(listings.iter().flat_map(|one| &one.segments).map(|one| one.stamp));
    let mut state = hot.state();
    let shelf = state.shelves.of(tenant);
    let mut changed = Vec::new();
    let scopes = foldhash::HashSet::from_iter(scopes);
    for (name, entry) in shelf.entries().filter(|((scope, of), _)| *of == kind && scopes.contains(scope)) {
        if entry.segments.iter().any(|one| !stored.contains(&one.stamp)) {
            changed.push((*name, entry.segments.iter().filter(|one| stored.contains(&one.stamp)).cloned().collect()));
        }
    }
    changed.into_iter().for_each(|(name, kept)| shelf.put(name, kept, None));
}
