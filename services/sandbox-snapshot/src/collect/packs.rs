//! Removes or rewrites the packs whose due time has passed. The object store is never called while a lock is held.

use std::time::{Duration, Instant};

use custody_runtime::{Result, store::sql};

use crate::{
    Snapshots,
    pack::{
        Pack, PackId, Sealed, checksum,
        fetch::{self, Place},
    },
    workspace::Workspace,
};

/// A pack is due again after this long, in case its removal or rewrite fails.
const RETRY: Duration = Duration::from_secs(60);

pub async fn tend(service: &Snapshots, workspace: Workspace, budget: Duration) -> Result<()> {
    let started = Instant::now();
    while started.elapsed() < budget {
        let mut tx = workspace.lock(&service.db).await?;
        // A pack whose write was abandoned is first marked as `removing`, so that its writer, if still running, cannot
        // finish it.
        let due = sql::query!(
            r#"UPDATE sandbox_snapshot.packs
               SET state = CASE state WHEN 'ready' THEN 'ready' ELSE 'removing' END,
                   due_time = now() + make_interval(secs => $2)
               WHERE workspace_id = $1 AND id = (SELECT id FROM sandbox_snapshot.packs
                                                 WHERE workspace_id = $1 AND due_time <= now() ORDER BY due_time LIMIT 1)
               RETURNING id, size, state = 'ready' AS "ready!""#,
            workspace.id,
            RETRY.as_secs_f64(),
        );
        let Some(due) = due.fetch_optional(&mut *tx).await? else { break };
        tx.commit().await?;
        let pack = PackId { workspace, id: due.id };
        if due.ready {
            rewrite(service, pack).await?;
        } else {
            pack.remove(service).await?;
            crate::counters::REMOVED_BYTES.add(due.size as u64);
        }
    }
    Ok(())
}

/// Copies the chunks that are still in use from the `old` pack to a new one. The next sweep finds the old pack empty.
async fn rewrite(service: &Snapshots, old: PackId) -> Result<()> {
    let workspace = old.workspace;
    let places = sql::query_as!(
        Place,
        "SELECT hash, size, pack_id, start, length, checksum, damaged FROM sandbox_snapshot.chunks
         WHERE workspace_id = $1 AND pack_id = $2 ORDER BY start",
        workspace.id,
        old.id,
    );
    let places = places.fetch_all(&mut *workspace.begin(&service.db).await?).await?;
    let mut pack = Pack::default();
    let mut unreadable = Vec::new();
    for (place, frame) in fetch::read(service, old, places).await? {
        // One bad read must not replace a good copy, so a frame that fails its checksum for the first time is left out.
        // If the chunk is already marked as damaged, its frame is copied as it is, keeping its checksum and that mark,
        // so that the deleted data in the same pack can be removed.
        match frame.filter(|frame| place.damaged || checksum(frame) == place.checksum) {
            Some(frame) => {
                pack.add(Sealed { hash: place.hash, size: place.size as u32, checksum: place.checksum, frame })
            }
            None => unreadable.push(place),
        }
    }
    // Unreadable chunks stay in the old pack, since its object may only be out of reach, or may yet be put back.
    fetch::mark(service, workspace, &unreadable, true).await?;
    if pack.bytes.is_empty() {
        return Ok(());
    }

    let mut tx = workspace.lock(&service.db).await?;
    let new = PackId::reserve(service, &mut tx, workspace, pack.bytes.len()).await?;
    tx.commit().await?;
    service.objects.put(&new.key(), pack.bytes).await?;
    let mut tx = workspace.lock(&service.db).await?;
    if !new.make_ready(&mut tx).await? {
        drop(tx);
        return new.remove(service).await;
    }
    // If a chunk was removed while it was being copied, the new pack holds garbage too, so it is due at once.
    sql::query!(
        "WITH moved AS (
             UPDATE sandbox_snapshot.chunks c SET pack_id = $3, start = copied.start
             FROM unnest($4::bytea[], $5::integer[]) AS copied (hash, start),
                  LATERAL (SELECT ctid FROM sandbox_snapshot.chunks
                           WHERE workspace_id = $1 AND hash = copied.hash LIMIT 1) AS found
             WHERE c.ctid = found.ctid AND c.pack_id = $2 RETURNING 1)
         UPDATE sandbox_snapshot.packs SET due_time = now()
         WHERE workspace_id = $1 AND id = $3 AND (SELECT count(*) FROM moved) < cardinality($4)",
        workspace.id,
        old.id,
        new.id,
        &pack.index.hashes,
        &pack.index.starts,
    )
    .execute(&mut *tx)
    .await?;
    workspace.collect_in(&mut tx, Duration::ZERO).await?;
    tx.commit().await
}
