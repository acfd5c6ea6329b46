//! Workspaces. Every change to one is a short transaction under its row's lock, and never waits on the object store or
//! on a caller. So saves and collectors can interleave their steps.

pub mod retention;

use std::time::Duration;

use custody_runtime::{
    Result,
    input::ids::TenantId,
    peers::journal::{Writes, Writing},
    store::{Db, Tx, sql},
};
use uuid::Uuid;

use crate::Permit;

#[derive(Clone, Copy)]
pub struct Workspace {
    pub tenant: TenantId,
    pub id: Uuid,
}

impl Workspace {
    pub async fn find<M>(permit: &Permit<M>) -> Result<Option<Self>> {
        let mut tx = permit.read().await?;
        let id = sql::query_scalar!(
            "SELECT id FROM sandbox_snapshot.workspaces WHERE conversation_id = $1 AND member_id = $2",
            permit.resource().conversation,
            permit.member,
        );
        Ok(id.fetch_optional(&mut **tx).await?.map(|id| Self { tenant: permit.tenant, id }))
    }

    pub async fn find_or_create(permit: &Permit<impl Writes>) -> Result<Self> {
        loop {
            if let Some(workspace) = Self::find(permit).await? {
                return Ok(workspace);
            }
            let mut tx = permit.begin().await?;
            sql::query!(
                "WITH made AS (INSERT INTO sandbox_snapshot.workspaces (conversation_id, member_id) VALUES ($1, $2)
                               ON CONFLICT DO NOTHING RETURNING id)
                 INSERT INTO sandbox_snapshot.schedule (workspace_id) SELECT id FROM made",
                permit.resource().conversation,
                permit.member,
            )
            .execute(&mut **tx)
            .await?;
            tx.commit().await?;
        }
    }

    /// Begins a transaction for reading.
    pub async fn begin(self, db: &Db) -> Result<Tx> {
        let mut tx = db.begin(self.tenant).await?;
        plan_by_index(&mut tx).await?;
        Ok(tx)
    }

    /// Locks the workspace for a change that its member asked for and will see. The commit goes through their permit.
    pub async fn lock_for(self, permit: &Permit<impl Writes>) -> Result<Writing> {
        let mut tx = permit.begin().await?;
        plan_by_index(&mut tx).await?;
        self.lock_row(&mut tx).await?;
        Ok(tx)
    }

    /// Locks the workspace with no permit. The collector and orders do this, and so do the steps of a save before it is
    /// published, whose chunks no caller can see.
    pub async fn lock(self, db: &Db) -> Result<Tx> {
        let mut tx = self.begin(db).await?;
        self.lock_row(&mut tx).await?;
        Ok(tx)
    }

    async fn lock_row(self, tx: &mut Tx) -> Result<()> {
        sql::query!("SELECT FROM sandbox_snapshot.workspaces WHERE id = $1 FOR NO KEY UPDATE", self.id)
            .execute(&mut **tx)
            .await?;
        Ok(())
    }

    /// Schedules the collector's next visit, no later than `delay` from now.
    pub async fn collect_in(self, tx: &mut Tx, delay: Duration) -> Result<()> {
        sql::query!(
            "UPDATE sandbox_snapshot.schedule SET due_time = least(due_time, now() + make_interval(secs => $3))
             WHERE tenant_id = $1 AND workspace_id = $2",
            self.tenant,
            self.id,
            delay.as_secs_f64(),
        )
        .execute(&mut **tx)
        .await?;
        Ok(())
    }

    /// Restarts the workspace's idle time.
    pub async fn mark_used(self, tx: &mut Tx) -> Result<()> {
        sql::query!(
            "UPDATE sandbox_snapshot.schedule SET use_time = now() WHERE tenant_id = $1 AND workspace_id = $2",
            self.tenant,
            self.id,
        )
        .execute(&mut **tx)
        .await?;
        Ok(())
    }

    /// Returns the size of the workspace's packs. Those that are being written count, and those that are being removed
    /// do not.
    pub async fn stored_bytes(self, tx: &mut Tx) -> Result<i64> {
        let sum = sql::query_scalar!(
            r#"SELECT coalesce(sum(size), 0)::bigint AS "sum!" FROM sandbox_snapshot.packs
               WHERE workspace_id = $1 AND state <> 'removing'"#,
            self.id
        );
        Ok(sum.fetch_one(&mut **tx).await?)
    }
}

/// Makes PostgreSQL's query planner use the indexes. One save can grow a table from nothing to a million rows, long
/// before the table's statistics are updated.
async fn plan_by_index(tx: &mut Tx) -> Result<()> {
    sql::query!("SELECT FROM set_config('enable_seqscan', 'off', true) a, set_config('jit', 'off', true) b")
        .execute(&mut **tx)
        .await?;
    Ok(())
}
