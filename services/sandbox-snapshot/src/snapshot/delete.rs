//! Deleting ends access. What it frees is the collector's to remove.

use std::time::Duration;

use custody_proto::sandbox_snapshot::v1::{self as pb, delete_snapshots_request::Choice};
use custody_runtime::{
    Error, Result,
    audit::{Action, Actor, Event, Resource},
    ids::{self, TenantId},
    ledger::{Act, Kind},
    store::requests::{Attempt, Made},
};

use crate::{Snapshots, access::Permit, pack::PackId, workspace::Workspace};

/// Returns how many were deleted.
pub async fn delete(service: &Snapshots, permit: &Permit, request: &pb::DeleteSnapshotsRequest) -> Result<i64> {
    let attempt = Attempt::new("DeleteSnapshots", &request.request_id, request)?;
    let only = match &request.choice {
        Some(Choice::SnapshotId(id)) => Some(ids::parse("snapshot_id", id)?),
        Some(Choice::All(true)) => None,
        Some(Choice::All(false)) | None => {
            return Err(Error::invalid("snapshot_id", "is required, unless `all` is true"));
        }
    };
    let workspace = Workspace::find_or_create(&service.db, permit).await?;
    let mut tx = workspace.lock(&service.db).await?;
    if let Some(made) = attempt.earlier(&mut tx, permit.member.0).await? {
        return Ok(made.number);
    }
    let end = sqlx::query!(
        "UPDATE sandbox_snapshot.snapshots SET ended = 'deleted'
         WHERE workspace_id = $1 AND id = coalesce($2, id) AND ended IS NULL",
        workspace.id,
        only
    );
    let count = end.execute(&mut *tx).await?.rows_affected();
    let mut unfinished = Vec::new();
    if only.is_none() {
        // Such a pack's row keeps its due time, in case its writer lives and puts the object after all.
        let end_saves = sqlx::query_scalar!(
            "WITH ended AS (DELETE FROM sandbox_snapshot.saves WHERE workspace_id = $1)
             UPDATE sandbox_snapshot.packs SET state = 'removing' WHERE workspace_id = $1 AND state = 'writing' RETURNING id",
            workspace.id
        );
        unfinished = end_saves.fetch_all(&mut *tx).await?;
    } else if count == 0 {
        return Err(super::not_found());
    }
    if count > 0 {
        let (actor, resource) = (Actor::Member(permit.member), Resource::Workspace(workspace.id));
        Event::new(&tx, actor, Action::SnapshotDelete, resource).count(count as usize).record(&mut tx).await?;
    }
    Act::new(Kind::SnapshotDeletion, workspace.id).ids(only).record(&mut tx).await?;
    workspace.collect_in(&mut tx, Duration::ZERO).await?;
    attempt.record(&mut tx, permit.member.0, Made { ids: Vec::new(), number: count as i64 }).await?;
    tx.commit().await?;
    for id in unfinished {
        // If this fails, the collector removes it when the row is due.
        _ = service.objects.remove(&PackId { workspace, id }.key()).await;
    }
    Ok(count as i64)
}

/// After a restore.
pub async fn again(service: &Snapshots, tenant: TenantId, act: &Act) -> Result<()> {
    let workspace = Workspace { tenant, id: act.id };
    let mut tx = workspace.lock(&service.db).await?;
    sqlx::query!(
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
