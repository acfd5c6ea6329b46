//! Retries of outbox rows whose work fails.
//!
//! In an outage a row is retried within seconds, for as long as the outage lasts. Any other failure counts against the
//! row, and doubles its backoff. After `TRIES` of those it counts as failed: `doctor` and a metric show it. A queue
//! that may give up then sets it aside, and retries it only once an hour or when an operator asks. Any other queue goes
//! on retrying each minute.

use std::time::Duration;

use prost::Message;
use uuid::Uuid;

use super::{Claimed, Queue, decode};
use crate::{
    Result,
    background::{LONGEST_PAUSE, TRIES},
    input::ids::TenantId,
    store::{Db, Tx, sql},
};

const LONGEST_PAUSE_IN_OUTAGE: Duration = Duration::from_secs(10);

impl<M: Message + Default> Queue<M> {
    /// Schedules a retry of rows that failed in an outage, without counting a failure. The delay grows with a row's
    /// age.
    pub async fn postpone(&self, db: &Db, ids: &[i64]) -> Result<()> {
        sql::query!(
            "UPDATE outbox SET available_at = now() + least(interval '250ms' + (now() - due_time) / 4, make_interval(secs => $3))
             WHERE id = ANY ($2) AND (consumer = $1 AND is_pending(available_at)) IS TRUE",
            self.consumer,
            ids,
            LONGEST_PAUSE_IN_OUTAGE.as_secs_f64(),
        )
        .persistent(false)
        .execute(db.without_tenant())
        .await?;
        db.consumers.get(self.consumer).ring_after(Duration::from_secs(1));
        Ok(())
    }

    /// Counts a failure against these rows of the transaction's tenant, and returns the items that it has given up.
    pub async fn fail(&self, tx: &mut Tx, ids: &[i64]) -> Result<Vec<M>> {
        let failed = sql::query_scalar!(
            "UPDATE outbox SET failures = failures + 1, due_time = CASE WHEN $3 AND failures + 1 >= $4 THEN now() ELSE due_time END,
                   available_at = CASE WHEN $3 AND failures + 1 >= $4 THEN 'infinity'
                                       ELSE now() + make_interval(secs => least(2 ^ least(failures, $4), $5)) END
               WHERE id = ANY ($2) AND (consumer = $1 AND tenant_id = current_tenant() AND is_pending(available_at)) IS TRUE
               RETURNING CASE WHEN is_given_up(available_at) THEN item END",
            self.consumer,
            ids,
            self.may_give_up,
            TRIES,
            LONGEST_PAUSE.as_secs_f64(),
        );
        let failed = failed.persistent(false).fetch_all(&mut **tx).await?;
        let given_up = Vec::from_iter(failed.into_iter().flatten());
        if given_up.is_empty() {
            return Ok(Vec::new());
        }
        tracing::error!(consumer = self.consumer, tenant = %tx.tenant(), "work kept failing, and is given up");
        // Keep only the newest of the given-up rows that have the same item.
        sql::query!(
            "DELETE FROM outbox o
             WHERE consumer = $1 AND tenant_id = current_tenant() AND item = ANY ($2) AND is_given_up(available_at)
               AND EXISTS (SELECT FROM outbox WHERE consumer = $1 AND tenant_id = o.tenant_id AND item = o.item
                                                AND is_given_up(available_at) AND id > o.id)",
            self.consumer,
            &given_up,
        )
        .persistent(false)
        .execute(&mut **tx)
        .await?;
        Ok(readable(given_up))
    }

    /// Counts a failure against one row, in a transaction of its own.
    pub async fn fail_alone(&self, db: &Db, tenant: TenantId, id: i64) -> Result<()> {
        let mut tx = db.begin(tenant).await?;
        self.fail(&mut tx, &[id]).await?;
        tx.commit().await
    }

    /// Calls `deliver` on the rows as one batch, and acknowledges them. If that fails, the batch is bisected, so that a
    /// bad row does not block the others.
    pub async fn deliver<'a, F>(
        &self,
        db: &Db,
        rows: &'a [Claimed<M>],
        deliver: impl Fn(&'a [Claimed<M>]) -> F,
    ) -> Result<()>
    where
        F: Future<Output = Result<()>>,
    {
        let ids = |rows: &[Claimed<M>]| Vec::from_iter(rows.iter().map(|row| row.id));
        let sifted = crate::background::sift(rows, |group| {
            let delivered = deliver(group);
            let ids = ids(group);
            async move {
                delivered.await?;
                self.acknowledge(db, &ids).await
            }
        });
        match sifted.await {
            Ok(failed) => {
                for row in failed {
                    tracing::warn!(consumer = self.consumer, tenant = %row.tenant, row = row.id, "work failed");
                    self.fail_alone(db, row.tenant, row.id).await?;
                }
                Ok(())
            }
            Err(outage) => self.release(db, &ids(rows)).await.and(Err(outage)),
        }
    }

    /// The tenant's items that have been given up.
    pub async fn given_up(&self, db: &Db, tenant: TenantId) -> Result<Vec<M>> {
        let items = sql::query_scalar!(
            "SELECT item FROM outbox WHERE consumer = $1 AND tenant_id = $2 AND is_given_up(available_at)",
            self.consumer,
            tenant,
        );
        Ok(readable(items.fetch_all(db.without_tenant()).await?))
    }

    /// Returns whether the queue has given up on a row whose item contains `id`, and has no pending row that contains
    /// `id`.
    pub async fn has_given_up_on(&self, db: &Db, tenant: TenantId, id: Uuid) -> Result<bool> {
        let id = id.to_string();
        let found = sql::query_scalar!(
            r#"SELECT CASE WHEN EXISTS (SELECT FROM outbox WHERE consumer = $1 AND tenant_id = $2
                                          AND is_given_up(available_at) AND position($3::bytea IN item) > 0)
                      THEN NOT EXISTS (SELECT FROM outbox WHERE consumer = $1 AND tenant_id = $2
                                         AND is_pending(available_at) AND position($3::bytea IN item) > 0)
                      ELSE false END AS "found!""#,
            self.consumer,
            tenant,
            id.as_bytes(),
        );
        Ok(found.fetch_one(db.without_tenant()).await?)
    }

    /// Retries this item once more, if it has been given up.
    pub async fn try_once_more(&self, tx: &mut Tx, item: M) -> Result<()> {
        let revived = sql::query!(
            "UPDATE outbox SET available_at = now()
             WHERE consumer = $1 AND tenant_id = current_tenant() AND item = $2 AND is_given_up(available_at)",
            self.consumer,
            item.encode_to_vec(),
        );
        if revived.execute(&mut **tx).await?.rows_affected() > 0 {
            tx.ring_on_commit(self.consumer);
        }
        Ok(())
    }

    /// Requeues all the given-up rows of the transaction's tenant with no failures counted, and returns their items.
    pub async fn retry(&self, tx: &mut Tx) -> Result<Vec<M>> {
        let items = sql::query_scalar!(
            "UPDATE outbox SET failures = 0, due_time = now(), available_at = now()
             WHERE consumer = $1 AND tenant_id = current_tenant() AND is_given_up(available_at) RETURNING item",
            self.consumer,
        );
        let items = items.fetch_all(&mut **tx).await?;
        tx.ring_on_commit(self.consumer);
        Ok(readable(items))
    }
}

/// Retries the rows that were given up over an hour ago, since the cause may have passed. A row keeps its count of
/// failures, so it shows as failed until it is done.
pub(crate) async fn try_given_up_again(db: &Db) -> Result<()> {
    sql::query!(
        "UPDATE outbox SET available_at = now() WHERE id = ANY (ARRAY(
             SELECT id FROM outbox WHERE is_given_up(available_at) AND due_time < now() - interval '1 hour'
             LIMIT 100 FOR UPDATE SKIP LOCKED))"
    )
    .execute(db.without_tenant())
    .await?;
    Ok(())
}

fn readable<M: Message + Default>(items: Vec<Vec<u8>>) -> Vec<M> {
    items.iter().filter_map(|item| decode(item).ok()).collect()
}
