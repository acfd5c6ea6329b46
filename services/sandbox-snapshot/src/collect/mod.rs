//! The collector, which removes data that no snapshot needs. Every replica runs one, and any number can safely work on
//! one workspace at once. Claiming a workspace only spares them doing the same work twice.

mod packs;
mod sweep;

use std::time::Duration;

use custody_runtime::{
    Result,
    background::{Job, Setbacks, rest},
    input::ids::TenantId,
    store::sql,
};

use crate::{Snapshots, workspace::Workspace};

const CLAIM: Duration = Duration::from_secs(20);
const PAUSE: Duration = Duration::from_millis(500);

pub struct Collector {
    service: Snapshots,
    setbacks: Setbacks,
}

impl Job for Collector {
    const NAME: &'static str = "collector";

    async fn round(&mut self) -> Result<()> {
        self.setbacks.forget_old();
        let Some(workspace) = self.claim().await? else {
            self.queue_the_idle().await?;
            return rest(PAUSE).await;
        };
        let visit = |_| async {
            packs::tend(&self.service, workspace, CLAIM / 2).await?;
            // The sweep also schedules the collector's next visit to this workspace. That visit is immediate if any
            // packs are still due for removal or rewriting.
            sweep::sweep(&self.service, workspace).await
        };
        // After a failure, the workspace is visited again once this collector's lease on it ends.
        self.setbacks.attempt(&[workspace.id], visit).await
    }
}

impl Collector {
    pub fn new(service: Snapshots) -> Self {
        Self { service, setbacks: Setbacks::default() }
    }

    async fn claim(&self) -> Result<Option<Workspace>> {
        let claim = sql::query!(
            "UPDATE sandbox_snapshot.schedule SET due_time = now() + make_interval(secs => $1)
             WHERE (tenant_id, workspace_id) = (
                 SELECT tenant_id, workspace_id FROM sandbox_snapshot.schedule WHERE due_time <= now()
                 ORDER BY due_time LIMIT 1 FOR UPDATE SKIP LOCKED)
             RETURNING tenant_id, workspace_id",
            CLAIM.as_secs_f64(),
        );
        let claimed = claim.fetch_optional(self.service.db.without_tenant()).await?;
        Ok(claimed.map(|row| Workspace { tenant: TenantId(row.tenant_id), id: row.workspace_id }))
    }

    /// Schedules a visit to the workspaces that have been idle too long. The operator may have set or shortened the
    /// expiry since their last visit.
    async fn queue_the_idle(&self) -> Result<()> {
        let Some(expiry) = self.service.settings.idle_expiry else { return Ok(()) };
        sql::query!(
            "UPDATE sandbox_snapshot.schedule SET due_time = now()
             WHERE (tenant_id, workspace_id) IN (
                 SELECT tenant_id, workspace_id FROM sandbox_snapshot.schedule
                 WHERE use_time <= now() - make_interval(secs => $1) LIMIT 100 FOR UPDATE SKIP LOCKED)",
            expiry.as_secs_f64(),
        )
        .execute(self.service.db.without_tenant())
        .await?;
        Ok(())
    }
}
