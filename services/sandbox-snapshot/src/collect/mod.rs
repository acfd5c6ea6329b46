//! The collector. Every replica runs one, and any number can work on one workspace at once: a claim
//! only spares them doing the same work twice.

mod packs;
mod sweep;

use std::time::Duration;

use custody_runtime::{Result, background::Job, ids::TenantId};

use crate::{Snapshots, workspace::Workspace};

const CLAIM: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(500);

pub struct Collector(pub Snapshots);

impl Job for Collector {
    const NAME: &'static str = "collector";

    async fn round(&mut self) -> Result<()> {
        let Some(workspace) = self.claim().await? else {
            self.queue_the_idle().await?;
            tokio::time::sleep(PAUSE).await;
            return Ok(());
        };
        packs::tend(&self.0, workspace, CLAIM / 2).await?;
        // It sets the next visit, which is at once if it has left packs to tend.
        sweep::sweep(&self.0, workspace).await
    }
}

impl Collector {
    async fn claim(&self) -> Result<Option<Workspace>> {
        let claim = sqlx::query!(
            "UPDATE sandbox_snapshot.schedule SET due_time = now() + make_interval(secs => $1)
             WHERE (tenant_id, workspace_id) = (
                 SELECT tenant_id, workspace_id FROM sandbox_snapshot.schedule WHERE due_time <= now()
                 ORDER BY due_time LIMIT 1 FOR UPDATE SKIP LOCKED)
             RETURNING tenant_id, workspace_id",
            CLAIM.as_secs_f64(),
        );
        let claimed = claim.fetch_optional(self.0.db.without_tenant()).await?;
        Ok(claimed.map(|row| Workspace { tenant: TenantId(row.tenant_id), id: row.workspace_id }))
    }

    /// The operator may have set an expiry, or shortened it, since a workspace was last visited.
    async fn queue_the_idle(&self) -> Result<()> {
        let Some(expiry) = self.0.settings.idle_expiry else { return Ok(()) };
        sqlx::query!(
            "UPDATE sandbox_snapshot.schedule SET due_time = now()
             WHERE (tenant_id, workspace_id) IN (
                 SELECT tenant_id, workspace_id FROM sandbox_snapshot.schedule
                 WHERE use_time <= now() - make_interval(secs => $1) LIMIT 100 FOR UPDATE SKIP LOCKED)",
            expiry.as_secs_f64(),
        )
        .execute(self.0.db.without_tenant())
        .await?;
        Ok(())
    }
}
