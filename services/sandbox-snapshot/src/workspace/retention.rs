//! How long a workspace keeps its snapshots. Its member and the operator can each set limits, and the stricter one
//! applies.

use std::time::Duration;

use custody_proto::sandbox_snapshot::v1 as pb;
use custody_runtime::{
    Error, Result,
    input::limits::not_negative,
    peers::journal::Manage,
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Tx,
        requests::{Attempt, Done},
        sql,
    },
};

use super::Workspace;
use crate::{
    Permit, Snapshots,
    settings::{LONGEST_TIME, Settings},
    snapshot::{self, Choice},
};

pub struct Retention {
    keep_last: Option<i32>,
    pub idle_seconds: Option<i64>,
}

impl Retention {
    fn operators(settings: &Settings) -> Self {
        Self { keep_last: settings.keep_last, idle_seconds: settings.idle_expiry.map(|time| time.as_secs() as i64) }
    }

    pub async fn of(tx: &mut Tx, workspace: Workspace, settings: &Settings) -> Result<Self> {
        let operators = Self::operators(settings);
        let retention = sql::query_as!(
            Self,
            "SELECT least(keep_last, $2) AS keep_last, least(idle_seconds, $3) AS idle_seconds
             FROM sandbox_snapshot.workspaces WHERE id = $1",
            workspace.id,
            operators.keep_last,
            operators.idle_seconds,
        );
        Ok(retention.fetch_one(&mut **tx).await?)
    }

    /// Ends the snapshots that these limits no longer keep. The workspace must be locked.
    pub async fn apply(&self, tx: &mut Tx, workspace: Workspace) -> Result<()> {
        let idle = sql::query!(
            "UPDATE sandbox_snapshot.schedule SET use_time = NULL
             WHERE tenant_id = $1 AND workspace_id = $2 AND use_time + $3::bigint * interval '1s' <= now()",
            workspace.tenant,
            workspace.id,
            self.idle_seconds,
        );
        let is_idle = idle.execute(&mut **tx).await?.rows_affected() > 0;
        let Some(keep) = is_idle.then_some(0).or(self.keep_last) else { return Ok(()) };
        let expire = sql::query!(
            "UPDATE sandbox_snapshot.snapshots SET ended = 'expired'
             WHERE workspace_id = $1 AND ended IS NULL AND number <= (
                 SELECT number FROM sandbox_snapshot.snapshots WHERE workspace_id = $1 AND ended IS NULL
                 ORDER BY number DESC OFFSET $2 LIMIT 1)",
            workspace.id,
            i64::from(keep),
        );
        match expire.execute(&mut **tx).await?.rows_affected() as usize {
            0 => Ok(()),
            count => {
                let event = Event::new(tx, Actor::Service, Action::SnapshotExpire, Resource::Workspace(workspace.id));
                event.count(count).record(tx).await
            }
        }
    }
}

pub async fn describe<M>(service: &Snapshots, permit: &Permit<M>) -> Result<pb::Workspace> {
    let mut described = pb::Workspace::default();
    let mut retention = Retention::operators(&service.settings);
    if let Some(workspace) = Workspace::find(permit).await? {
        let mut tx = workspace.begin(&service.db).await?;
        let count = sql::query_scalar!(
            r#"SELECT count(*) AS "count!" FROM sandbox_snapshot.snapshots WHERE workspace_id = $1 AND ended IS NULL"#,
            workspace.id
        );
        described.id = workspace.id.to_string();
        described.snapshot_count = count.fetch_one(&mut *tx).await?;
        described.stored_bytes = workspace.stored_bytes(&mut tx).await?;
        described.latest = snapshot::find(&mut tx, workspace, Choice::Latest).await?.map(|found| found.described);
        retention = Retention::of(&mut tx, workspace, &service.settings).await?;
    }
    let quota = service.settings.quota;
    Ok(pb::Workspace {
        keep_last: retention.keep_last.unwrap_or_default(),
        idle_expiry: retention.idle_seconds.map(|seconds| custody_proto::Duration { seconds, nanos: 0 }),
        quota: Some(pb::Quota {
            snapshot_files: quota.snapshot_files as i64,
            snapshot_bytes: quota.snapshot_bytes as i64,
            workspace_bytes: quota.workspace_bytes as i64,
        }),
        ..described
    })
}

pub async fn update(service: &Snapshots, permit: &Permit<Manage>, request: &pb::UpdateWorkspaceRequest) -> Result<()> {
    let attempt = Attempt::of(request)?;
    not_negative("keep_last", request.keep_last.unwrap_or_default())?;
    let fits =
        |time: custody_proto::Duration| time.nanos == 0 && (0..=LONGEST_TIME.as_secs() as i64).contains(&time.seconds);
    if !request.idle_expiry.is_none_or(fits) {
        return Err(Error::invalid("idle_expiry", "must be whole seconds, from zero to ten years"));
    }
    let workspace = Workspace::find_or_create(permit).await?;
    let change = async |tx: &mut Tx| {
        sql::query!(
            "UPDATE sandbox_snapshot.workspaces
         SET keep_last = nullif(coalesce($2, keep_last), 0), idle_seconds = nullif(coalesce($3, idle_seconds), 0)
         WHERE id = $1",
            workspace.id,
            request.keep_last,
            request.idle_expiry.map(|time| time.seconds),
        )
        .execute(&mut **tx)
        .await?;
        permit.event(tx, Action::WorkspaceUpdate, Resource::Workspace(workspace.id)).record(tx).await?;
        // This can expire snapshots, and the event for that must come after the one above.
        Retention::of(tx, workspace, &service.settings).await?.apply(tx, workspace).await?;
        workspace.collect_in(tx, Duration::ZERO).await?;
        Ok(Done::default())
    };
    workspace.lock_for(permit).await?.once(attempt, change).await.map(drop)
}
