//! The service's part in orders and exports: packs, expiry, and each workspace as an archive.

use std::{collections::BTreeMap, time::Duration};

use custody_runtime::{
    Result,
    input::ids::{MemberId, TenantId},
    lifecycle::{Archive, ParcelKind, Steward, Work},
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::Act,
    },
    store::sql,
};
use uuid::Uuid;

use crate::{
    Snapshots,
    pack::PackId,
    read,
    snapshot::{self, Choice},
    workspace::Workspace,
};

#[tonic::async_trait]
impl Steward for Snapshots {
    async fn remove(&self, work: &Work) -> Result<bool> {
        match work.kind {
            ParcelKind::Released => revisit(work).await.map(|()| false),
            ParcelKind::Snapshots => self.expire(work).await,
            _ => self.remove_packs(work).await,
        }
    }

    async fn redo(&self, work: &Work, act: &Act) -> Result<()> {
        snapshot::delete::again(self, work.tenant, act).await
    }

    /// Exports the latest snapshot of each of a member's workspaces, even in conversations that they have left.
    async fn export(&self, tenant: TenantId, member: MemberId, overdue: &[Uuid], archive: &mut Archive) -> Result<()> {
        let ids = sql::query_scalar!(
            "SELECT id FROM sandbox_snapshot.workspaces WHERE member_id = $1 AND conversation_id <> ALL ($2) ORDER BY id",
            member,
            overdue,
        );
        for id in ids.fetch_all(&mut *self.db.begin(tenant).await?).await? {
            let workspace = Workspace { tenant, id };
            let latest = snapshot::find(&mut workspace.begin(&self.db).await?, workspace, Choice::Latest).await?;
            if let Some(latest) = latest {
                let (out, wrap) = archive.start(format!("workspaces/{id}.tar")).await?;
                read::export::whole(self, latest, out, wrap).await?;
            }
        }
        Ok(())
    }
}

impl Snapshots {
    /// Removes a batch of an erased workspace's packs. It first ends the workspace's saves, which stops their writers.
    /// A writer that is uploading a pack at that moment then fails to mark the pack as ready, and removes the pack
    /// itself.
    async fn remove_packs(&self, work: &Work) -> Result<bool> {
        let packs = work.own::<(Uuid, Uuid)>("packs", "workspace_id, id", 20).await?;
        for (workspace, id) in &packs {
            let workspace = Workspace { tenant: work.tenant, id: *workspace };
            let mut tx = workspace.lock(&self.db).await?;
            sql::query!(
                "WITH ended AS (DELETE FROM sandbox_snapshot.saves WHERE workspace_id = $1),
                      emptied AS (DELETE FROM sandbox_snapshot.chunks WHERE workspace_id = $1 AND pack_id = $2)
                 UPDATE sandbox_snapshot.packs SET state = 'removing', due_time = now() + interval '1 hour' WHERE workspace_id = $1 AND id = $2",
                workspace.id,
                id,
            )
            .execute(&mut *tx)
            .await?;
            tx.commit().await?;
            self.objects.remove(&PackId { workspace, id: *id }.key()).await?;
            let mut tx = work.begin().await?;
            let gone =
                sql::query!("DELETE FROM sandbox_snapshot.packs WHERE workspace_id = $1 AND id = $2", workspace.id, id);
            let gone = gone.execute(&mut *tx).await?.rows_affected();
            work.tally(&mut tx, "packs", gone as usize).await?;
            tx.commit().await?;
        }
        Ok(!packs.is_empty())
    }

    /// Ends a batch of expired snapshots, and leaves their chunks to the collector.
    async fn expire(&self, work: &Work) -> Result<bool> {
        let mut workspaces = BTreeMap::<Uuid, Vec<Uuid>>::new();
        for (workspace, id) in work.own::<(Uuid, Uuid)>("snapshots", "workspace_id, id", 200).await? {
            workspaces.entry(workspace).or_default().push(id);
        }
        for (id, snapshots) in &workspaces {
            let workspace = Workspace { tenant: work.tenant, id: *id };
            let mut tx = workspace.lock(&self.db).await?;
            let ended = sql::query!(
                "UPDATE sandbox_snapshot.snapshots SET ended = 'deleted' WHERE workspace_id = $1 AND id = ANY ($2) AND ended IS NULL",
                id,
                snapshots,
            );
            let count = ended.execute(&mut *tx).await?.rows_affected() as usize;
            Event::new(&tx, Actor::Service, Action::SnapshotExpire, Resource::Workspace(*id))
                .count(count)
                .record(&mut tx)
                .await?;
            workspace.collect_in(&mut tx, Duration::ZERO).await?;
            work.tally(&mut tx, "snapshots", count).await?;
            tx.commit().await?;
        }
        Ok(!workspaces.is_empty())
    }
}

async fn revisit(work: &Work) -> Result<()> {
    let mut tx = work.begin().await?;
    sql::query!(
        "UPDATE sandbox_snapshot.schedule SET due_time = now() WHERE tenant_id = $1
           AND workspace_id IN (SELECT workspace_id FROM sandbox_snapshot.snapshots WHERE ended IS NOT NULL)",
        work.tenant,
    )
    .execute(&mut *tx)
    .await?;
    tx.commit().await
}
