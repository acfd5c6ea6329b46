//! The outbox: work that commits with the change that caused it, and is delivered at least once.
//!
//! Rows are claimed and then deleted, because a cursor over ids would skip a row that commits late. Tenants are served
//! round-robin, so one tenant's backlog blocks no other.
//!
//! The table is mostly empty, so its planner statistics are misleading when there is a backlog. Statements that name
//! rows by id are therefore replanned each time, and wrap their other conditions in `IS TRUE` so that the planner does
//! not scan all of a consumer's rows through its index.

mod consumers;
mod failure;
mod job;

use std::{marker::PhantomData, time::Duration};

use prost::Message;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::{Db, Tx};
use crate::{
    Error, Result,
    background::{detach, guarded, rest, waiting},
    input::ids::TenantId,
    store::sql,
};

pub use self::job::QueueJob;
pub(crate) use self::job::QueueLoop;
pub(super) use self::{consumers::Consumers, failure::try_given_up_again};

/// How long a claim on a row lasts. Repeating work does no harm, so the lease is short and a crash delays little.
const LEASE: Duration = Duration::from_secs(10);
/// How often a lease is renewed. It must be well within `LEASE`.
const RENEWAL: Duration = Duration::from_secs(3);
/// How often a replica polls for rows whose lease or backoff has ended. It is woken at once for the rows that it
/// writes.
const POLL: Duration = Duration::from_secs(4);
/// The pause after a row fails in an outage, so that a worker does not spin through a large backlog.
const AFTER_OUTAGE: Duration = Duration::from_millis(20);

/// The rows for one consumer. `M` must hold only ids, enums and counts: the table is shared by
/// all tenants.
pub struct Queue<M> {
    pub consumer: &'static str,
    may_give_up: bool,
    item: PhantomData<fn(M) -> M>,
}

pub struct Claimed<M> {
    pub id: i64,
    pub tenant: TenantId,
    pub item: M,
    /// How long it has been due.
    pub waited: Duration,
}

/// What is left of a row's work.
pub enum Next {
    Done,
    /// The row goes back in the queue, and comes up again after this long.
    After(Duration),
}

fn decode<M: Message + Default>(item: &[u8]) -> Result<M> {
    M::decode(item).map_err(|_| Error::internal("an outbox row is unreadable"))
}

impl<M: Message + Default> Queue<M> {
    /// Defines a queue that retries failing work for ever.
    pub const fn new(consumer: &'static str) -> Self {
        Self { consumer, may_give_up: false, item: PhantomData }
    }

    /// Defines a queue of indexing work, which gives a row up if it keeps failing. Rows with the same item must mean
    /// the same work.
    pub const fn of_index(consumer: &'static str) -> Self {
        Self { consumer, may_give_up: true, item: PhantomData }
    }

    pub async fn push(&self, tx: &mut Tx, items: impl IntoIterator<Item = M>) -> Result<()> {
        self.push_after(tx, Duration::ZERO, items).await
    }

    /// Queues items that cannot be claimed until `delay` has passed.
    pub async fn push_after(&self, tx: &mut Tx, delay: Duration, items: impl IntoIterator<Item = M>) -> Result<()> {
        let items: Vec<_> = items.into_iter().map(|item| item.encode_to_vec()).collect();
        sql::query!(
            "INSERT INTO outbox (consumer, item, due_time, available_at)
             SELECT $1, item, due, due FROM unnest($2::bytea[]) AS item, (SELECT now() + make_interval(secs => $3)) AS t (due)",
            self.consumer,
            &items,
            delay.as_secs_f64(),
        )
            .execute(&mut **tx)
            .await?;
        if delay.is_zero() {
            tx.ring_on_commit(self.consumer);
        }
        Ok(())
    }

    /// Claims up to `most` rows, taking the tenants round-robin and each tenant's oldest rows first. Nobody else can
    /// claim them until the lease expires.
    pub async fn claim(&self, db: &Db, most: i64) -> Result<Vec<Claimed<M>>> {
        self.claim_except(db, most, &[]).await
    }

    /// Claims rows like `claim`, but skips these tenants.
    pub async fn claim_except(&self, db: &Db, most: i64, tenants: &[Uuid]) -> Result<Vec<Claimed<M>>> {
        let consumer = db.consumers.get(self.consumer);
        let last_served = *consumer.last_served();
        let rows = sql::query!(
            r#"SELECT id AS "id!", tenant_id AS "tenant_id!", item AS "item!", extract(epoch FROM now() - due_time)::float8 AS "waited!"
               FROM claim_outbox($1, $2, $3, $4, $5)"#,
            self.consumer,
            most,
            LEASE.as_secs_f64(),
            last_served,
            tenants,
        )
        .fetch_all(db.without_tenant())
        .await?;
        if rows.len() as i64 == most {
            // There may be more rows, so wake another of this replica's workers.
            consumer.bell.notify_one();
        }
        let mut claimed = Vec::new();
        for row in rows {
            let id = row.id;
            let tenant = TenantId(row.tenant_id);
            let waited = Duration::try_from_secs_f64(row.waited).unwrap_or_default();
            *consumer.last_served() = tenant.0;
            match decode(&row.item) {
                Ok(item) => claimed.push(Claimed { id, tenant, item, waited }),
                Err(_) => self.fail_alone(db, tenant, id).await?,
            }
        }
        Ok(claimed)
    }

    /// Returns when there may be rows to claim.
    pub async fn wait(&self, db: &Db) {
        let _wait = waiting(POLL);
        let consumer = db.consumers.get(self.consumer);
        _ = tokio::time::timeout(POLL, consumer.bell.notified()).await;
    }

    /// Claims one row. If there is none, it waits briefly and returns `None`.
    pub async fn next(&self, db: &Db) -> Result<Option<Claimed<M>>> {
        let claimed = self.claim(db, 1).await?.pop();
        if claimed.is_none() {
            self.wait(db).await;
        }
        Ok(claimed)
    }

    /// Runs a row's work, renews its lease meanwhile, and records the outcome. An error from the work is recorded
    /// against the row and is not returned, so the job goes straight on to the next row.
    pub async fn attempt(&self, db: &Db, row: &Claimed<M>, work: impl Future<Output = Result<Next>>) -> Result<()> {
        let renewer = db.clone();
        let consumer = self.consumer;
        let id = row.id;
        let lease = keep_lease(move || {
            let db = renewer.clone();
            async move { set_available(&db, consumer, &[id], LEASE, false).await }
        });
        let outcome = guarded(work).await;
        drop(lease);
        let error = match outcome {
            Ok(Next::Done) => return self.acknowledge(db, &[row.id]).await,
            Ok(Next::After(pause)) => return self.put_back(db, &[row.id], pause).await,
            Err(error) => error,
        };
        let reason = error.reason().wire_name();
        tracing::warn!(consumer, tenant = %row.tenant, row = row.id, reason, "work failed");
        if !error.is_outage() {
            return self.fail_alone(db, row.tenant, row.id).await;
        }
        self.postpone(db, &[row.id]).await?;
        rest(AFTER_OUTAGE).await
    }

    /// Deletes rows whose work is done, and any earlier given-up rows for the same work.
    pub async fn acknowledge(&self, db: &Db, ids: &[i64]) -> Result<()> {
        sql::query!(
            "WITH done AS (DELETE FROM outbox WHERE id = ANY ($2) AND (consumer = $1) IS TRUE RETURNING id, tenant_id, item)
             DELETE FROM outbox WHERE $3 AND id = ANY (ARRAY(
                 SELECT earlier.id FROM done, LATERAL (
                     SELECT id FROM outbox WHERE consumer = $1 AND tenant_id = done.tenant_id AND item = done.item
                                             AND is_given_up(available_at) AND id < done.id OFFSET 0) earlier))",
            self.consumer,
            ids,
            self.may_give_up,
        )
        .persistent(false)
        .execute(db.without_tenant())
        .await?;
        Ok(())
    }

    /// Deletes a row as part of `tx`, and returns its item. Returns `None` if another worker has acknowledged it.
    pub async fn take(&self, tx: &mut Tx, id: i64) -> Result<Option<M>> {
        let taken = sql::query_scalar!(
            "DELETE FROM outbox WHERE id = $2 AND (consumer = $1) IS TRUE AND tenant_id = current_tenant() RETURNING item",
            self.consumer,
            id,
        );
        taken.fetch_optional(&mut **tx).await?.as_deref().map(decode).transpose()
    }

    /// Requeues rows whose work has made progress and has more to do. They go to the back of their tenants' queues.
    pub async fn put_back(&self, db: &Db, ids: &[i64], pause: Duration) -> Result<()> {
        set_available(db, self.consumer, ids, pause, true).await?;
        if pause < POLL {
            db.consumers.get(self.consumer).ring_after(pause);
        }
        Ok(())
    }

    /// Ends a lease early.
    async fn release(&self, db: &Db, ids: &[i64]) -> Result<()> {
        set_available(db, self.consumer, ids, Duration::ZERO, false).await
    }

    /// Starts the rows' lease afresh.
    pub async fn renew(&self, db: &Db, ids: &[i64]) -> Result<()> {
        set_available(db, self.consumer, ids, LEASE, false).await
    }

    /// Counts a tenant's rows that are neither acknowledged nor given up, whether or not they are claimed.
    pub async fn count(&self, db: &Db, tenant: TenantId) -> Result<i64> {
        let count = sql::query_scalar!(
            r#"SELECT count(*) AS "count!" FROM outbox WHERE consumer = $1 AND tenant_id = $2 AND is_pending(available_at)"#,
            self.consumer,
            tenant
        );
        Ok(count.fetch_one(db.without_tenant()).await?)
    }
}

/// Calls `renew` periodically until the returned handle is dropped. It runs in its own task, so that a renewal does not
/// count as the job's progress. If a renewal fails, another replica may do the same work, which is harmless.
pub fn keep_lease<F>(renew: impl Fn() -> F + Send + 'static) -> AbortOnDropHandle<()>
where
    F: Future<Output = Result<()>> + Send,
{
    AbortOnDropHandle::new(detach(async move {
        loop {
            tokio::time::sleep(RENEWAL).await;
            let renewal = renew();
            _ = renewal.await;
        }
    }))
}

async fn set_available(db: &Db, consumer: &str, ids: &[i64], after: Duration, has_progressed: bool) -> Result<()> {
    sql::query!(
        "UPDATE outbox SET available_at = now() + make_interval(secs => $3), failures = CASE WHEN $4 THEN 0 ELSE failures END
         WHERE id = ANY ($2) AND (consumer = $1 AND is_pending(available_at)) IS TRUE",
        consumer,
        ids,
        after.as_secs_f64(),
        has_progressed,
    )
    .persistent(false)
    .execute(db.without_tenant())
    .await?;
    Ok(())
}
