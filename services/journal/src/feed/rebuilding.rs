//! Marks a tenant while its whole index is being rebuilt, so that a search can say that hits may be missing.

use std::time::Duration;

use custody_proto::fleet::v1::ParcelSubject;
use custody_runtime::{
    Result, Role,
    background::Job,
    ids::TenantId,
    store::{
        Db, Tx,
        outbox::{Next, Queue},
    },
};
use prost::Message;

use super::{DOCUMENTS, WORK};
use crate::lifecycle::{PARCELS, parcel};

/// A row is false while the journal still has work of the rebuild to hand over, and true while retrieval finishes its own.
pub const REBUILDS: Queue<bool> = Queue::new("rebuilds");
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

/// For the transaction that queues the work.
pub async fn begin(tx: &mut Tx) -> Result<()> {
    sqlx::query!("UPDATE journal.tenants SET rebuilding = true WHERE id = $1", tx.tenant().0)
        .execute(&mut **tx)
        .await?;
    REBUILDS.push(tx, [false]).await
}

/// Whether retrieval may not yet have all the work of a rebuild.
pub async fn is_being_queued(db: &Db, tenant: TenantId) -> Result<bool> {
    let (consumer, item) = (REBUILDS.consumer, false.encode_to_vec());
    let row = sqlx::query!(
        "SELECT id FROM outbox WHERE consumer = $1 AND tenant_id = $2 AND item = $3 LIMIT 1",
        consumer,
        tenant.0,
        item
    );
    Ok(row.fetch_optional(db.without_tenant()).await?.is_some())
}

pub struct Lookout(pub Db);

impl Job for Lookout {
    const NAME: &'static str = "rebuilds";

    async fn round(&mut self) -> Result<()> {
        let Some(claimed) = REBUILDS.next(&self.0).await? else { return Ok(()) };
        REBUILDS.attempt(&self.0, &claimed, self.look(claimed.tenant, claimed.id, claimed.item)).await
    }
}

impl Lookout {
    /// The journal's work makes retrieval's, so it waits for the two in that order.
    async fn look(&self, tenant: TenantId, row: i64, has_asked: bool) -> Result<Next> {
        let db = &self.0;
        let mut left = PARCELS[parcel::place(Role::Retrieval)].count(db, tenant).await?;
        if !has_asked {
            left += WORK.count(db, tenant).await? + DOCUMENTS.count(db, tenant).await?;
        }
        if left > 0 {
            return Ok(Next::After(BETWEEN_LOOKS));
        }
        let mut tx = db.begin(tenant).await?;
        if REBUILDS.take(&mut tx, row).await? == Some(false) {
            parcel::push_bare(&mut tx, ParcelSubject::Reindexed).await?;
            REBUILDS.push(&mut tx, [true]).await?;
        }
        sqlx::query!(
            "UPDATE journal.tenants SET rebuilding = false
             WHERE id = $1 AND NOT EXISTS (SELECT FROM outbox WHERE consumer = $2 AND tenant_id = $1)",
            tenant.0,
            REBUILDS.consumer,
        )
        .execute(&mut *tx)
        .await?;
        tx.commit().await.map(|()| Next::Done)
    }
}
