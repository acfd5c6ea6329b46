//! The outbox: work that commits with the change that caused it, and is delivered at least once.
//!
//! Rows are claimed and then deleted. A cursor over ids would skip a row that commits late.
//!
//! The table is mostly empty, so its statistics say little of a backlog. Statements about known rows are therefore planned
//! afresh, and `IS TRUE` keeps them from going through all of a consumer's rows by its index.

use std::{marker::PhantomData, time::Duration};

use prost::Message;

use super::{Db, Tx};
use crate::{Error, Result, ids::TenantId};

/// The rows for one consumer. `M` must hold only ids, enums and counts: the table is shared by
/// all tenants.
pub struct Queue<M> {
    pub consumer: &'static str,
    item: PhantomData<fn(M) -> M>,
}

pub struct Claimed<M> {
    pub id: i64,
    pub tenant: TenantId,
    pub item: M,
}

impl<M: Message + Default> Queue<M> {
    pub const fn new(consumer: &'static str) -> Self {
        Self { consumer, item: PhantomData }
    }

    pub async fn push(&self, tx: &mut Tx, items: impl IntoIterator<Item = M>) -> Result<()> {
        self.push_after(tx, Duration::ZERO, items).await
    }

    /// Nobody gets the rows until `delay` has passed.
    pub async fn push_after(&self, tx: &mut Tx, delay: Duration, items: impl IntoIterator<Item = M>) -> Result<()> {
        let items: Vec<_> = items.into_iter().map(|item| item.encode_to_vec()).collect();
        sqlx::query!(
            "INSERT INTO outbox (consumer, item, due_time, available_at)
             SELECT $1, item, due, due FROM unnest($2::bytea[]) AS item, (SELECT now() + make_interval(secs => $3)) AS t (due)",
            self.consumer,
            &items,
            delay.as_secs_f64(),
        )
            .execute(&mut **tx)
            .await?;
        Ok(())
    }

    /// Takes the rows that have waited longest. Nobody else gets them until the lease is over.
    pub async fn claim(&self, db: &Db, most: i64, lease: Duration) -> Result<Vec<Claimed<M>>> {
        let rows = sqlx::query!(
            r#"SELECT id AS "id!", tenant_id AS "tenant_id!", item AS "item!" FROM claim_outbox($1, $2, $3)"#,
            self.consumer,
            most,
            lease.as_secs_f64(),
        )
        .fetch_all(db.without_tenant())
        .await?;
        // A row that cannot be read stays in the table, and holds up no other.
        let claimed = rows.into_iter().filter_map(|row| {
            let item = M::decode(&row.item[..]).map_err(|_| Error::internal("an outbox row is unreadable")).ok()?;
            Some(Claimed { id: row.id, tenant: TenantId(row.tenant_id), item })
        });
        Ok(claimed.collect())
    }

    pub async fn acknowledge(&self, db: &Db, ids: &[i64]) -> Result<()> {
        sqlx::query!("DELETE FROM outbox WHERE id = ANY ($2) AND (consumer = $1) IS TRUE", self.consumer, ids)
            .persistent(false)
            .execute(db.without_tenant())
            .await?;
        Ok(())
    }

    /// As `acknowledge`, with the rest of `tx`. It returns the item, unless another has acknowledged it.
    pub async fn take(&self, tx: &mut Tx, id: i64) -> Result<Option<M>> {
        let taken = sqlx::query_scalar!(
            "DELETE FROM outbox WHERE id = $2 AND (consumer = $1) IS TRUE AND tenant_id = current_tenant() RETURNING item",
            self.consumer,
            id,
        );
        let decode = |item: Vec<u8>| M::decode(&item[..]).map_err(|_| Error::internal("an outbox row is unreadable"));
        taken.fetch_optional(&mut **tx).await?.map(decode).transpose()
    }

    /// Ends a lease early, which puts the rows at the back of the queue.
    pub async fn release(&self, db: &Db, ids: &[i64]) -> Result<()> {
        self.renew(db, ids, Duration::ZERO).await
    }

    /// Starts the rows' lease afresh.
    pub async fn renew(&self, db: &Db, ids: &[i64], lease: Duration) -> Result<()> {
        sqlx::query!(
            "UPDATE outbox SET available_at = now() + make_interval(secs => $3) WHERE id = ANY ($2) AND (consumer = $1) IS TRUE",
            self.consumer,
            ids,
            lease.as_secs_f64(),
        )
        .persistent(false)
        .execute(db.without_tenant())
        .await?;
        Ok(())
    }

    /// A tenant's rows that are not acknowledged, claimed or not.
    pub async fn count(&self, db: &Db, tenant: TenantId) -> Result<i64> {
        let count = sqlx::query_scalar!(
            r#"SELECT count(*) AS "count!" FROM outbox WHERE consumer = $1 AND tenant_id = $2"#,
            self.consumer,
            tenant.0
        );
        Ok(count.fetch_one(db.without_tenant()).await?)
    }
}
