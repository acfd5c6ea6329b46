//! Signs each tree that has grown, and puts the checkpoint in the object store.
//!
//! A checkpoint's origin is the log's name, which holds the tenant's id and the epoch. No two checkpoints with the same
//! origin may disagree. So if a tree does not extend the last published checkpoint, as after a restore, the tree starts
//! a new epoch, with an event that cites that checkpoint.

use std::time::Duration;

use custody_objects::{Objects, Path};
use custody_runtime::{
    Error, Reloading, Result,
    background::{Job, rest},
    input::ids::{self, TenantId},
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Db, Tx, epoch,
        outbox::{Next, Queue},
        sql,
    },
};
use custody_trail::{Checkpoint, Frontier, Proof, Signers};
use uuid::Uuid;

use super::{Tree, damaged, prove};
use crate::trail::record;

pub const GROWN: Queue<()> = Queue::new("checkpoints");
pub const PREFIX: &str = "audit";
const AT_ONCE: i64 = 20;

pub async fn queue(tx: &mut Tx) -> Result<()> {
    GROWN.push(tx, [()]).await
}

pub struct Publisher {
    pub db: Db,
    pub objects: Objects,
    pub signers: Reloading<Signers>,
    pub interval: Duration,
}

impl Job for Publisher {
    const NAME: &'static str = "checkpoints";

    async fn round(&mut self) -> Result<()> {
        let claimed = GROWN.claim(&self.db, AT_ONCE).await?;
        for row in &claimed {
            GROWN.attempt(&self.db, row, self.publish(row.tenant)).await?;
        }
        if claimed.len() < AT_ONCE as usize { rest(self.interval).await } else { Ok(()) }
    }
}

impl Publisher {
    /// Signs and stores a checkpoint of the tenant's tree. Returns `Next::Done` only if it covers the whole tree.
    async fn publish(&self, tenant: TenantId) -> Result<Next> {
        let mut tx = self.db.begin(tenant).await?;
        let key = Path::from_iter([PREFIX, &tenant.to_string(), "checkpoint"]);
        tx.lock(ids::hashed(&[b"checkpoint", tenant.0.as_bytes()])).await?;
        let last = self.objects.get(&key).await?.and_then(|bytes| Checkpoint::parse(str::from_utf8(&bytes).ok()?));
        let tree = Tree::read(&mut tx).await?;
        if tree.epoch < epoch::number() || !continues(&mut tx, &tree, last.as_ref()).await? {
            return begin_epoch(tx, last.or(Checkpoint::parse(&tree.checkpoint)))
                .await
                .map(|()| Next::After(self.interval));
        }
        let epoch = tree.epoch as u64;
        let size = tree.size as u64;
        let root = tree.frontier()?.root();
        let note = self.signers.current().sign(&Checkpoint { tenant_id: tenant.to_string(), epoch, size, root });
        let note = note.map_err(|_| Error::internal("a checkpoint could not be signed"))?;
        self.objects.put(&key, note.clone().into()).await?;
        let queued = sql::query_scalar!(
            "UPDATE audit.trees SET checkpoint = $2, checkpoint_size = $3, queued = size > $3 WHERE tenant_id = $1 RETURNING queued",
            tenant,
            note,
            tree.size,
        );
        let queued = queued.fetch_one(&mut *tx).await?;
        tx.commit().await.map(|()| if queued { Next::After(self.interval) } else { Next::Done })
    }
}

async fn continues(tx: &mut Tx, tree: &Tree, last: Option<&Checkpoint>) -> Result<bool> {
    let Some(last) = last.filter(|last| last.epoch >= tree.epoch as u64) else { return Ok(true) };
    if last.epoch > tree.epoch as u64 || last.size > tree.size as u64 {
        return Ok(false);
    }
    let roots = prove(tx, Proof::Frontier { size: last.size }).await?;
    Ok(Frontier::new(last.size, roots).ok_or_else(damaged)?.root() == last.root)
}

pub(super) async fn begin_epoch(mut tx: Tx, last: Option<Checkpoint>) -> Result<()> {
    let (published, size, root) = last.map_or((0, 0, [0; 32]), |last| (last.epoch as i64, last.size, last.root.0));
    sql::query!(
        "UPDATE audit.trees SET epoch = greatest(epoch + 1, $2, $3) WHERE tenant_id = $1",
        tx.tenant(),
        published.saturating_add(1),
        epoch::number(),
    )
    .execute(&mut *tx)
    .await?;
    let event = citing_root(&tx, root).count(size as usize);
    record::own(&mut tx, event).await?;
    tracing::warn!(tenant = %tx.tenant(), "the trail was restored, moved or changed, so it begins a new epoch");
    tx.commit().await
}

/// Makes the event that begins an epoch, which cites the last checkpoint's root hash. An event has fields for ids but
/// none for a hash, so the root is split: the first half is the event's resource id, and the second half is its related
/// id.
fn citing_root(tx: &Tx, root: [u8; 32]) -> Event {
    let [first, second] = [&root[..16], &root[16..]].map(|half| Uuid::from_slice(half).unwrap_or_default());
    Event::new(tx, Actor::Service, Action::TrailRestore, Resource::Checkpoint(first)).related(second)
}
