//! Files in the object store. A file is the objects `library/<tenant>/<version>/0`, `1` and so on, so that neither
//! an upload nor a download holds more than one part.

use std::time::Duration;

use custody_objects::{Objects, Path};
use custody_runtime::{
    Context, Error, Reason, Result,
    call::{load::Slots, stream::Outgoing},
    input::ids::{self, TenantId},
    store::{
        Db,
        outbox::{Claimed, Next, Queue, QueueJob},
        sql,
    },
};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    Journal,
    model::{counters, item::Seen, settings::Settings},
};

const PREFIX: &str = "library";
/// The size of each object of a file. Stored files depend on it, so it must never change.
pub const PART_BYTES: usize = 4 << 20;
const PIECE_BYTES: usize = 1 << 20;
pub const LONGEST_UPLOAD: Duration = Duration::from_secs(3600);

/// Uploads to clean up. When one is due, its objects are removed, unless it has become a version by then.
pub const UPLOADS: Queue<Upload> = Queue::new("uploads");

#[derive(Clone, prost::Message)]
pub struct Upload {
    #[prost(string, tag = "1")]
    version_id: String,
}

#[derive(Clone)]
pub struct Files {
    pub objects: Objects,
    pub(super) transfers: Slots,
    /// Limits how many files retrieval downloads at once for indexing. It is separate from `transfers`, so that
    /// indexing a member's documents does not use up that member's own limit on uploads and downloads.
    pub(super) feeds: Slots,
}

fn folder(tenant: TenantId, version: Uuid) -> Path {
    Path::from_iter([PREFIX, &tenant.to_string(), &version.to_string()])
}

fn part(tenant: TenantId, version: Uuid, number: usize) -> Path {
    folder(tenant, version).join(number.to_string())
}

impl Files {
    pub fn new(context: &Context, settings: &Settings) -> anyhow::Result<Self> {
        let slots = || Slots::new("service.transfers", settings.transfers);
        let objects = Objects::open(context, settings.objects.clone(), PREFIX)?;
        Ok(Self { objects, transfers: slots(), feeds: slots() })
    }

    pub(super) async fn put(&self, tenant: TenantId, version: Uuid, number: usize, bytes: Vec<u8>) -> Result<()> {
        self.objects.put(&part(tenant, version, number), bytes).await
    }

    pub(super) async fn send<T>(
        &self,
        tenant: TenantId,
        file: &Seen,
        out: &mut Outgoing<T>,
        wrap: fn(Vec<u8>) -> T,
    ) -> Result<()> {
        self.send_version(tenant, (file.version_id, file.size, &file.digest), out, wrap).await
    }

    /// Streams a version's file. The last part is sent only if the whole file matches its digest.
    pub async fn send_version<T>(
        &self,
        tenant: TenantId,
        (version, size, digest): (Uuid, i64, &[u8]),
        out: &mut Outgoing<T>,
        wrap: fn(Vec<u8>) -> T,
    ) -> Result<()> {
        let damaged = || {
            tracing::error!(%version, "a file is damaged or missing in the object store");
            counters::DAMAGED_READS.add(1);
            Error::new(
                Reason::ItemDamaged,
                "the stored file is damaged or missing; upload it again, or restore the bucket",
            )
        };
        let size = size as usize;
        let mut whole = Sha256::new();
        for (number, start) in (0..size).step_by(PART_BYTES).enumerate() {
            let range = 0..PART_BYTES.min(size - start) as u64;
            let bytes = self
                .objects
                .read(&part(tenant, version, number), &[range])
                .await?
                .pop()
                .flatten()
                .ok_or_else(damaged)?;
            whole.update(&bytes);
            if start + bytes.len() == size && whole.clone().finalize()[..] != *digest {
                return Err(damaged());
            }
            for piece in bytes.chunks(PIECE_BYTES) {
                out.send(wrap(piece.to_vec())).await?;
            }
        }
        Ok(())
    }

    /// Removes a version's objects, and returns how many there were. It goes from the last to the first, so that an
    /// interruption leaves parts that still start at 0. It also removes the part after the last, which may be half
    /// written.
    pub async fn remove(&self, tenant: TenantId, version: Uuid) -> Result<usize> {
        let count = self.count(tenant, version).await?;
        for number in (0..=count).rev() {
            self.objects.remove(&part(tenant, version, number)).await?;
        }
        Ok(count)
    }

    pub async fn count(&self, tenant: TenantId, version: Uuid) -> Result<usize> {
        Ok(self.objects.list(&folder(tenant, version)).await?.len())
    }
}

/// Queues the clean-up of an upload. Call it before writing the first object, so that a crash leaves none behind for
/// good.
pub(super) async fn schedule_removal(db: &Db, tenant: TenantId, version: Uuid) -> Result<()> {
    let mut tx = db.begin(tenant).await?;
    UPLOADS.push_after(&mut tx, 2 * LONGEST_UPLOAD, [Upload { version_id: version.to_string() }]).await?;
    tx.commit().await
}

/// Removes the objects of uploads that never became a version.
pub struct Sweep(pub Journal);

impl QueueJob for Sweep {
    type Item = Upload;

    const NAME: &'static str = "upload sweep";
    const QUEUE: Queue<Upload> = UPLOADS;

    async fn work(&self, upload: &Claimed<Upload>) -> Result<Next> {
        let Journal { db, files, .. } = &self.0;
        let version = ids::parse("version_id", &upload.item.version_id)?;
        let named =
            sql::query!("SELECT number FROM journal.versions WHERE tenant_id = $1 AND id = $2", upload.tenant, version);
        let named = named.fetch_optional(&mut *db.begin(upload.tenant).await?).await?;
        if named.is_none() {
            files.remove(upload.tenant, version).await?;
        }
        Ok(Next::Done)
    }
}
