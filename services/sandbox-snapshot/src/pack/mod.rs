//! Packs: zstd frames end to end, one object each. Their index is the `chunks` table.
//!
//! A pack's row is written before its object and removed after it, so no crash leaves an object that no row names.

pub mod fetch;

use custody_objects::Path;
use custody_runtime::{
    Result,
    store::{Tx, sql},
};
use custody_snapshot_format::chunk;
use uuid::Uuid;

use crate::{Snapshots, workspace::Workspace};

const FULL_BYTES: usize = 8 << 20;
const FULL_CHUNKS: usize = 10_000;

/// A compressed chunk (a zstd frame) whose content is known to match its hash.
pub struct Sealed {
    pub hash: Vec<u8>,
    pub size: u32,
    pub checksum: i64,
    pub frame: Vec<u8>,
}

impl Sealed {
    pub fn compress(hash: chunk::Hash, data: &[u8]) -> Self {
        let frame = chunk::compress(data);
        Self { hash: hash.to_vec(), size: data.len() as u32, checksum: checksum(&frame), frame }
    }

    pub fn verify(hash: Vec<u8>, size: u32, frame: Vec<u8>) -> Option<Self> {
        let fits = (1..=chunk::MOST_BYTES).contains(&(size as usize));
        (fits && chunk::expand(&frame, size, &hash).is_some()).then(|| Self {
            hash,
            size,
            checksum: checksum(&frame),
            frame,
        })
    }
}

/// Returns a frame's checksum. It reveals a changed byte without expanding the frame, even if the frame would expand to
/// the same data.
pub fn checksum(frame: &[u8]) -> i64 {
    let [a, b, c, d, e, f, g, h, ..] = chunk::hash(frame);
    i64::from_le_bytes([a, b, c, d, e, f, g, h])
}

/// A pack that is being filled.
#[derive(Default)]
pub struct Pack {
    pub bytes: Vec<u8>,
    pub index: Index,
}

/// Rows of `chunks`, by column.
#[derive(Default)]
pub struct Index {
    pub hashes: Vec<Vec<u8>>,
    pub sizes: Vec<i32>,
    pub starts: Vec<i32>,
    pub lengths: Vec<i32>,
    pub checksums: Vec<i64>,
}

impl Pack {
    pub fn add(&mut self, chunk: Sealed) {
        self.index.hashes.push(chunk.hash);
        self.index.sizes.push(chunk.size as i32);
        self.index.starts.push(self.bytes.len() as i32);
        self.index.lengths.push(chunk.frame.len() as i32);
        self.index.checksums.push(chunk.checksum);
        self.bytes.extend_from_slice(&chunk.frame);
    }

    pub fn is_full(&self) -> bool {
        self.bytes.len() >= FULL_BYTES || self.index.hashes.len() >= FULL_CHUNKS
    }
}

#[derive(Clone, Copy)]
pub struct PackId {
    pub workspace: Workspace,
    pub id: Uuid,
}

impl PackId {
    pub fn key(self) -> Path {
        format!("snapshots/{}/{}/{}", self.workspace.tenant, self.workspace.id, self.id).into()
    }

    /// Adds a new pack's row. This is the first step of writing a pack, and must commit before the object is put.
    pub async fn reserve(service: &Snapshots, tx: &mut Tx, workspace: Workspace, size: usize) -> Result<Self> {
        let id = Uuid::new_v4();
        let window = service.settings.resume_window;
        sql::query!(
            "INSERT INTO sandbox_snapshot.packs (workspace_id, id, size, state, due_time)
             VALUES ($1, $2, $3, 'writing', now() + make_interval(secs => $4))",
            workspace.id,
            id,
            size as i64,
            window.as_secs_f64(),
        )
        .execute(&mut **tx)
        .await?;
        workspace.collect_in(tx, window).await?;
        Ok(Self { workspace, id })
    }

    /// Marks a pack as ready, which is the last step of writing it. Returns false if a collector has given the pack up
    /// meanwhile.
    pub async fn make_ready(self, tx: &mut Tx) -> Result<bool> {
        let update = sql::query!(
            "UPDATE sandbox_snapshot.packs SET state = 'ready', due_time = NULL
             WHERE workspace_id = $1 AND id = $2 AND state = 'writing'",
            self.workspace.id,
            self.id,
        );
        Ok(update.execute(&mut **tx).await?.rows_affected() == 1)
    }

    /// Removes a pack's object and then its row. The pack must not be in the state `ready`, and no writer may still be
    /// able to put it in that state.
    pub async fn remove(self, service: &Snapshots) -> Result<()> {
        service.objects.remove(&self.key()).await?;
        let mut tx = self.workspace.begin(&service.db).await?;
        sql::query!(
            "DELETE FROM sandbox_snapshot.packs WHERE workspace_id = $1 AND id = $2",
            self.workspace.id,
            self.id
        )
        .execute(&mut *tx)
        .await?;
        tx.commit().await
    }
}
