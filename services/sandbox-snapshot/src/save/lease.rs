//! A save's row, and its pins, which are records that stop the collector from removing the chunks that the save uses.
//!
//! A chunk is pinned in the transaction that finds or stores it, and the collector reads the pins under the same lock.
//! So once a save has been told that a chunk exists, the chunk stays until that save ends.

use std::time::Duration;

use custody_runtime::{
    Error, Reason, Result,
    peers::journal::{Write, Writing},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{Header, Named};
use crate::{
    Permit, Snapshots,
    pack::{Index, Pack, PackId},
    snapshot::{self, Choice, Snapshot},
    workspace::Workspace,
};

#[derive(Clone)]
pub struct Lease {
    service: Snapshots,
    permit: Permit<Write>,
    workspace: Workspace,
    pub id: Uuid,
    /// The number of the workspace's last snapshot when this save began.
    base: i64,
    pub parent_is_whole: bool,
}

impl Lease {
    pub async fn begin(service: &Snapshots, header: &Header) -> Result<Self> {
        let workspace = header.workspace;
        let id = Uuid::new_v4();
        let window = service.settings.resume_window;
        let mut tx = workspace.lock(&service.db).await?;
        let state = sql::query!(
            r#"SELECT last_snapshot, last_saved_id,
                      EXISTS (SELECT FROM sandbox_snapshot.chunks WHERE workspace_id = $1 AND damaged) AS "damaged!"
               FROM sandbox_snapshot.workspaces WHERE id = $1"#,
            workspace.id
        )
        .fetch_one(&mut *tx)
        .await?;
        // The parent must be either the latest snapshot that still exists, or the last one that was saved. The last
        // saved snapshot has the newest files, even if it has since been deleted.
        if let Some(latest) = snapshot::find(&mut tx, workspace, Choice::Latest).await?
            && ![Some(latest.id), state.last_saved_id].contains(&header.parent)
        {
            return Err(stale(&latest));
        }
        let pin_parent = sql::query!(
            "WITH save AS (INSERT INTO sandbox_snapshot.saves (workspace_id, id, expire_time)
                           VALUES ($1, $2, now() + make_interval(secs => $3)))
             INSERT INTO sandbox_snapshot.pins (workspace_id, save_id, chunks, named)
             SELECT $1, $2, chunks, false FROM sandbox_snapshot.snapshots
             WHERE workspace_id = $1 AND id = $4 AND ended IS NULL",
            workspace.id,
            id,
            window.as_secs_f64(),
            header.parent,
        );
        let parent_is_whole = pin_parent.execute(&mut *tx).await?.rows_affected() == 1 && !state.damaged;
        workspace.collect_in(&mut tx, window).await?;
        workspace.mark_used(&mut tx).await?;
        tx.commit().await?;
        let service = service.clone();
        let permit = header.permit.clone();
        Ok(Self { service, permit, workspace, id, base: state.last_snapshot, parent_is_whole })
    }

    /// Locks the workspace and renews the lease, for a step that only stages chunks. No caller can see staged chunks,
    /// so such a step checks neither the claim's fence nor, a second time, the caller's access. An erasure stops the
    /// step by removing the save's row.
    async fn lock(&self) -> Result<Tx> {
        let mut tx = self.workspace.lock(&self.service.db).await?;
        self.renew(&mut tx).await?;
        Ok(tx)
    }

    /// Locks the workspace for the step that makes the snapshot visible, which commits through the caller's permit.
    pub async fn lock_to_publish(&self) -> Result<Writing> {
        let mut tx = self.workspace.lock_for(&self.permit).await?;
        self.renew(&mut tx).await?;
        Ok(tx)
    }

    /// Extends the save's lease, or fails if the save has ended. Publishing a snapshot ends every save of the
    /// workspace, so a save whose row still exists cannot have an outdated parent.
    async fn renew(&self, tx: &mut Tx) -> Result<()> {
        let renew = sql::query!(
            "UPDATE sandbox_snapshot.saves SET expire_time = now() + make_interval(secs => $3)
             WHERE workspace_id = $1 AND id = $2",
            self.workspace.id,
            self.id,
            self.service.settings.resume_window.as_secs_f64(),
        );
        if renew.execute(&mut **tx).await?.rows_affected() == 1 {
            return Ok(());
        }
        Err(match snapshot::find(tx, self.workspace, Choice::Latest).await? {
            Some(latest) if latest.number > self.base => stale(&latest),
            _ => expired(),
        })
    }

    pub async fn end(&self) -> Result<()> {
        let mut tx = self.workspace.lock(&self.service.db).await?;
        sql::query!(
            "DELETE FROM sandbox_snapshot.saves WHERE workspace_id = $1 AND id = $2",
            self.workspace.id,
            self.id
        )
        .execute(&mut *tx)
        .await?;
        self.workspace.collect_in(&mut tx, Duration::ZERO).await?;
        tx.commit().await
    }

    /// Pins the chunks that the workspace has, and returns the positions of the others.
    pub async fn offer(&self, hashes: &[Vec<u8>]) -> Result<Vec<u32>> {
        let mut tx = self.lock().await?;
        let sizes = self.pin(&mut tx, hashes, false).await?;
        tx.commit().await?;
        Ok((0..).zip(sizes).filter_map(|(position, size)| (size == 0).then_some(position)).collect())
    }

    /// Checks that the workspace has these chunks, and marks them as the snapshot's own.
    pub async fn name(&self, named: Vec<Named>) -> Result<()> {
        if named.is_empty() {
            return Ok(());
        }
        let (hashes, sizes): (Vec<_>, Vec<_>) = named.into_iter().unzip();
        let mut tx = self.lock().await?;
        if !self.pin(&mut tx, &hashes, true).await?.into_iter().map(|size| size as u32).eq(sizes) {
            let cause = "an entry names a chunk that the workspace does not have whole and at that size";
            return Err(Error::new(Reason::ChunkMissing, format!("{cause}; save again, and offer every chunk")));
        }
        tx.commit().await
    }

    /// Pins the chunks that the workspace has. Returns each chunk's size, or zero if it is missing or damaged.
    async fn pin(&self, tx: &mut Tx, hashes: &[Vec<u8>], named: bool) -> Result<Vec<i32>> {
        let sizes = sql::query_scalar!(
            r#"WITH found AS (
                   SELECT asked.position, c.number, c.size
                   FROM unnest($3::bytea[]) WITH ORDINALITY AS asked (hash, position)
                   LEFT JOIN LATERAL (SELECT number, size, damaged FROM sandbox_snapshot.chunks
                                      WHERE workspace_id = $1 AND hash = asked.hash LIMIT 1) c ON NOT c.damaged),
               pinned AS (
                   INSERT INTO sandbox_snapshot.pins (workspace_id, save_id, chunks, named)
                   SELECT $1, $2, range_agg(int8range(number, number + 1)), $4 FROM found WHERE number IS NOT NULL
                   HAVING count(*) > 0)
               SELECT ARRAY(SELECT coalesce(size, 0) FROM found ORDER BY position) AS "sizes!""#,
            self.workspace.id,
            self.id,
            hashes,
            named,
        );
        Ok(sizes.fetch_one(&mut **tx).await?)
    }

    /// Writes a pack, and pins its chunks. Returns its size.
    pub async fn store(self, Pack { bytes, index }: Pack) -> Result<u64> {
        let service = &self.service;
        let size = bytes.len();
        if size == 0 {
            return Ok(0);
        }
        self.permit.confirm().await?;
        let mut tx = self.lock().await?;
        let pack = PackId::reserve(service, &mut tx, self.workspace, size).await?;
        self.check_quota(&mut tx).await?;
        tx.commit().await?;

        service.objects.put(&pack.key(), bytes).await?;

        let mut tx = match self.lock_with(pack).await {
            Ok(tx) => tx,
            Err(error) => return pack.remove(service).await.and(Err(error)),
        };
        self.insert(&mut tx, pack, &index).await?;
        self.pin(&mut tx, &index.hashes, false).await?;
        tx.commit().await?;
        crate::counters::STORED_BYTES.add(size as u64);
        Ok(size as u64)
    }

    async fn lock_with(&self, pack: PackId) -> Result<Tx> {
        let mut tx = self.lock().await?;
        if pack.make_ready(&mut tx).await? { Ok(tx) } else { Err(expired()) }
    }

    async fn check_quota(&self, tx: &mut Tx) -> Result<()> {
        let quota = self.service.settings.quota;
        let mut tenant = 0;
        if quota.tenant_bytes.is_some() {
            tx.lock(custody_runtime::input::ids::hashed(&[b"quota", self.workspace.tenant.0.as_bytes()])).await?;
            let sum = sql::query_scalar!(
                r#"SELECT coalesce(sum(size), 0)::bigint AS "sum!" FROM sandbox_snapshot.packs WHERE state <> 'removing'"#
            );
            tenant = sum.fetch_one(&mut **tx).await?;
        }
        quota.check_stored(self.workspace.stored_bytes(tx).await? as u64, tenant as u64)
    }

    /// Adds a pack's chunks to the index. A chunk that is already there keeps its place unless it is damaged, and the
    /// new copy is then garbage.
    async fn insert(&self, tx: &mut Tx, pack: PackId, index: &Index) -> Result<()> {
        sql::query!(
            "WITH counted AS (UPDATE sandbox_snapshot.workspaces SET last_chunk = last_chunk + cardinality($3::bytea[])
                              WHERE id = $1 RETURNING last_chunk - cardinality($3::bytea[]) AS before)
             INSERT INTO sandbox_snapshot.chunks AS c (workspace_id, pack_id, hash, number, size, start, length, checksum)
             SELECT DISTINCT ON (hash) $1, $2, hash, before + position, size, start, length, checksum
             FROM counted, unnest($3::bytea[], $4::integer[], $5::integer[], $6::integer[], $7::bigint[])
                           WITH ORDINALITY AS packed (hash, size, start, length, checksum, position)
             ON CONFLICT (tenant_id, workspace_id, hash) DO UPDATE
             SET pack_id = excluded.pack_id, start = excluded.start, length = excluded.length,
                 checksum = excluded.checksum, damaged = false
             WHERE c.damaged",
            self.workspace.id,
            pack.id,
            &index.hashes,
            &index.sizes,
            &index.starts,
            &index.lengths,
            &index.checksums,
        )
        .execute(&mut **tx)
        .await?;
        Ok(())
    }
}

fn stale(latest: &Snapshot) -> Error {
    let message = format!(
        "the workspace's latest snapshot is {}, which is not this save's parent; restore it first, or name it as the \
         parent to go on from these files",
        latest.id
    );
    Error::new(Reason::ParentStale, message).with("latest", latest.id)
}

fn expired() -> Error {
    let cause = "the save made no progress for service.resume_window, or all the workspace's snapshots were deleted";
    Error::new(Reason::SaveExpired, format!("{cause}; save again"))
}
