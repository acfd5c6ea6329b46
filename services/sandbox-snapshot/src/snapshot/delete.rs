//! Deletes snapshots. A deletion only ends access, and the collector later removes the data.

use std::time::Duration;

use custody_proto::sandbox_snapshot::v1::{self as pb, delete_snapshots_request::Choice};
use custody_runtime::{
    Error, Result,
    input::ids::{self, TenantId},
    peers::journal::Manage,
    record::{
        audit::{Action, Resource},
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};

use crate::{Permit, Snapshots, pack::PackId, workspace::Workspace};

/// Returns how many were deleted.
pub async fn delete(service: &Snapshots, permit: &Permit<Manage>, request: &pb::DeleteSnapshotsRequest) -> Result<i64> {
    let attempt = Attempt::of(request)?;
    let only = match &request.choice {
        Some(Choice::SnapshotId(id)) => Some(ids::parse("snapshot_id", id)?),
        Some(Choice::All(true)) => None,
        Some(Choice::All(false)) | None => {
            return Err(Error::invalid("snapshot_id", "is required, unless `all` is true"));
        }
    };
    let workspace = Workspace::find_or_create(permit).await?;
    let mut unfinished = Vec::new();
    let delete = async |tx: &mut Tx| {
        let end = sql::query!(
            "UPDATE sandbox_snapshot.snapshots SET ended = 'deleted'
         WHERE workspace_id = $1 AND id = coalesce($2, id) AND ended IS NULL",
            workspace.id,
            only
        );
        let count = end.execute(&mut **tx).await?.rows_affected();

        if only.is_none() {
            // Deleting everything also ends the saves in progress. The row of a pack that is being written keeps its
            // due time, in case its writer is alive and still puts the object.
            let end_saves = sql::query_scalar!(
            "WITH ended AS (DELETE FROM sandbox_snapshot.saves WHERE workspace_id = $1)
             UPDATE sandbox_snapshot.packs SET state = 'removing' WHERE workspace_id = $1 AND state = 'writing' RETURNING id",
            workspace.id
        );
            unfinished = end_saves.fetch_all(&mut **tx).await?;
        } else if count == 0 {
            return Err(super::not_found());
        }
        Act::new(Kind::SnapshotDeletion, workspace.id).ids(only).record(tx).await?;
        workspace.collect_in(tx, Duration::ZERO).await?;
        let event = permit.event(tx, Action::SnapshotDelete, Resource::Workspace(workspace.id)).count(count as usize);
        Ok(Done::with((count > 0).then_some(event)).made(Made::number(count as i64)))
    };
    let made = workspace.lock_for(permit).await?.once(attempt, delete).await?;
    for id in unfinished {
        // If this fails, the collector removes it when the row is due.
        _ = service.objects.remove(&PackId { workspace, id }.key()).await;
    }
    Ok(made.number)
}

/// Repeats, after a restore, a deletion that the ledger recorded.
pub async fn again(service: &Snapshots, tenant: TenantId, act: &Act) -> Result<()> {
    let workspace = Workspace { tenant, id: act.id };
    let mut tx = workspace.lock(&service.db).await?;
    sql::query!(
        "UPDATE sandbox_snapshot.snapshots SET ended = 'deleted'
         WHERE workspace_id = $1 AND coalesce(id = $2, create_time < $3) AND ended IS NULL",
        workspace.id,
        act.ids.first(),
        act.time,
    )
    .execute(&mut *tx)
    .await?;
    workspace.collect_in(&mut tx, Duration::ZERO).await?;
    tx.commit().await
}
