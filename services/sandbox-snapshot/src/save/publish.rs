//! The last step of a save: one row makes the snapshot visible.

use std::time::Duration;

use custody_runtime::{
    Result,
    store::{requests::Made, sql},
};
use custody_snapshot_format::chunk::Hash;
use uuid::Uuid;

use super::Save;
use crate::{
    manifest::FORMAT,
    snapshot::{self, Choice, Snapshot},
    workspace::retention::Retention,
};

/// Publishes a save. Every chunk of its files and of its manifest must have been stored, and checked by `Lease::name`.
pub(super) async fn publish(save: &Save, root: Hash, archive_digest: Option<Hash>) -> Result<Snapshot> {
    let Save { service, header, lease, manifest, .. } = save;
    let workspace = header.workspace;
    let id = Uuid::new_v4();
    let mut tx = lease.lock_to_publish().await?;
    sql::query!(
        "WITH counted AS (UPDATE sandbox_snapshot.workspaces SET last_snapshot = last_snapshot + 1, last_saved_id = $3
                          WHERE id = $1 RETURNING last_snapshot)
         INSERT INTO sandbox_snapshot.snapshots (workspace_id, id, number, chunks, parent_id, journal_sequence,
                                                 file_count, size_bytes, added_bytes, format, root, archive_digest)
         SELECT $1, $3, last_snapshot,
                (SELECT range_agg(chunks) FROM sandbox_snapshot.pins WHERE workspace_id = $1 AND save_id = $2 AND named),
                $4, $5, $6, $7, $8, $9, $10, $11
         FROM counted",
        workspace.id,
        lease.id,
        id,
        header.parent,
        header.journal_sequence,
        manifest.count as i64 - 1,
        manifest.data_bytes as i64,
        save.added_bytes as i64,
        FORMAT,
        &root[..],
        archive_digest.as_ref().map(Hash::as_slice),
    )
    .execute(&mut **tx)
    .await?;
    // The workspace's other saves now have an outdated parent, so they are ended too.
    sql::query!("DELETE FROM sandbox_snapshot.saves WHERE workspace_id = $1", workspace.id).execute(&mut **tx).await?;
    workspace.mark_used(&mut tx).await?;
    Retention::of(&mut tx, workspace, &service.settings).await?.apply(&mut tx, workspace).await?;
    workspace.collect_in(&mut tx, Duration::ZERO).await?;
    header.attempt.record(&mut tx, header.permit.member.0, Made::id(id)).await?;
    let published = snapshot::find(&mut tx, workspace, Choice::Id(id)).await?.ok_or_else(snapshot::not_found)?;
    tx.commit().await?;
    crate::counters::SAVES.add(1);
    Ok(published)
}
