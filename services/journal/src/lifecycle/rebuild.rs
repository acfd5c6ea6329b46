//! Rebuilds a tenant's whole index, and marks the tenant meanwhile so that a search can say that hits may be missing.

use std::time::Duration;

use custody_proto::{fleet::v1::ParcelKind, journal::v1 as pb};
use custody_runtime::{
    Result, Role,
    input::ids::TenantId,
    store::{
        Db, Tx,
        outbox::{Claimed, Next, Queue, QueueJob},
        requests::Made,
        sql,
    },
};
use prost::Message;
use uuid::Uuid;

use crate::model::{
    index_work::{self, DOCUMENTS, WORK},
    parcels::{self, PARCELS},
};

/// Each row is one tenant's rebuild, and holds one of the two stages below.
pub const REBUILDS: Queue<bool> = Queue::new("rebuilds");
/// The journal still has work of the rebuild to hand to retrieval.
const HANDING_OVER: bool = false;
/// Retrieval has all the work, and is finishing its own.
const FINISHING: bool = true;
const BETWEEN_LOOKS: Duration = Duration::from_millis(500);

/// Marks the tenant as rebuilding. Call it in the transaction that queues the rebuild's work.
async fn begin(tx: &mut Tx) -> Result<()> {
    sql::query!("UPDATE journal.tenants SET rebuilding = true WHERE id = $1", tx.tenant()).execute(&mut **tx).await?;
    REBUILDS.push(tx, [HANDING_OVER]).await
}

/// Whether retrieval may not yet have all the work of a rebuild.
pub async fn is_being_queued(db: &Db, tenant: TenantId) -> Result<bool> {
    let consumer = REBUILDS.consumer;
    let item = HANDING_OVER.encode_to_vec();
    let row = sql::query!(
        "SELECT id FROM outbox WHERE consumer = $1 AND tenant_id = $2 AND item = $3 LIMIT 1",
        consumer,
        tenant,
        item
    );
    Ok(row.fetch_optional(db.without_tenant()).await?.is_some())
}

/// The job that clears a tenant's "rebuilding" flag once the rebuild of its index is finished.
pub struct Lookout(pub Db);

impl QueueJob for Lookout {
    type Item = bool;

    const NAME: &'static str = "rebuilds";
    const QUEUE: Queue<bool> = REBUILDS;

    /// Checks a rebuild's progress. The rebuild waits first for the journal's indexing queues to empty, and then for
    /// retrieval to finish the work that it took from those queues.
    async fn work(&self, &Claimed { id: row, tenant, item: stage, .. }: &Claimed<bool>) -> Result<Next> {
        let db = &self.0;
        let mut left = PARCELS[parcels::place(Role::Retrieval)].count(db, tenant).await?;
        if stage == HANDING_OVER {
            left += WORK.count(db, tenant).await? + DOCUMENTS.count(db, tenant).await?;
        }
        if left > 0 {
            return Ok(Next::After(BETWEEN_LOOKS));
        }
        let mut tx = db.begin(tenant).await?;
        if REBUILDS.take(&mut tx, row).await? == Some(HANDING_OVER) {
            parcels::push_bare(&mut tx, ParcelKind::Reindexed).await?;
            REBUILDS.push(&mut tx, [FINISHING]).await?;
        }
        sql::query!(
            "UPDATE journal.tenants SET rebuilding = false
             WHERE id = $1 AND NOT EXISTS (SELECT FROM outbox WHERE consumer = $2 AND tenant_id = $1)",
            tenant,
            REBUILDS.consumer,
        )
        .execute(&mut *tx)
        .await?;
        tx.commit().await.map(|()| Next::Done)
    }
}

/// How many documents and conversations were queued for the index.
pub struct Queued {
    pub documents: i64,
    pub conversations: i64,
}

/// A request's record has room for only one number, so the count of conversations is stored in this many low bits, and
/// the count of documents above them.
const CONVERSATION_BITS: u32 = 32;

impl Queued {
    pub fn to_made(&self) -> Made {
        Made::number(self.documents << CONVERSATION_BITS | self.conversations)
    }

    pub fn from_made(made: &Made) -> Self {
        Self { documents: made.number >> CONVERSATION_BITS, conversations: made.number % (1 << CONVERSATION_BITS) }
    }
}

/// Starts a rebuild of the tenant's whole index.
pub async fn queue_everything(tx: &mut Tx) -> Result<Queued> {
    let rebuild = Uuid::now_v7();
    let documents = queue_scopes(tx, rebuild, true).await?;
    let conversations = queue_scopes(tx, rebuild, false).await?;
    begin(tx).await?;
    Ok(Queued { documents, conversations })
}

/// Queues every document version, or every conversation, and returns how many are live. Deleted and superseded ones are
/// queued too, so that nothing of them stays in the index.
async fn queue_scopes(tx: &mut Tx, rebuild: Uuid, documents: bool) -> Result<i64> {
    let queue = if documents { DOCUMENTS } else { WORK };
    let mut after = Uuid::nil();
    let mut live = 0;
    loop {
        let rows = sql::query!(
            r#"SELECT id AS "id!", delete_time IS NULL AS "live!" FROM journal.conversations
               WHERE tenant_id = $1 AND id > $2 AND NOT $3
               UNION ALL SELECT v.id, i.delete_time IS NULL AND v.index_state <> $4
               FROM journal.versions v JOIN journal.items i ON i.tenant_id = $1 AND i.id = v.item_id
               WHERE v.tenant_id = $1 AND v.id > $2 AND v.index_state <> INDEX_STATE_UNSPECIFIED() AND $3
               ORDER BY 1 LIMIT 5000"#,
            tx.tenant(),
            after,
            documents,
            pb::IndexState::Superseded as i32,
        )
        .fetch_all(&mut **tx)
        .await?;
        let Some(last) = rows.last() else { return Ok(live) };
        after = last.id;
        live += rows.iter().filter(|row| row.live).count() as i64;
        queue.push(tx, index_work::of_scopes(rows.iter().map(|row| row.id), Some(rebuild))).await?;
    }
}
