//! Sandbox-snapshot's own checks and counts.

use custody_runtime::{
    Result,
    diagnostics::{Check, Diagnose},
    names::TenantName,
    peer::{self, Peer},
};

use crate::Snapshots;

pub struct Examiner {
    pub service: Snapshots,
    pub journal: Peer,
}

#[tonic::async_trait]
impl Diagnose for Examiner {
    async fn checks(&self) -> Vec<Check> {
        <[_; 2]>::from(tokio::join!(self.service.objects.examine(), self.service.objects.examine_copies())).into()
    }

    async fn counts(&self, tenant: &TenantName) -> Result<Vec<(&'static str, i64)>> {
        let mut tx = self.service.db.begin(peer::tenant_id(self.journal.clone(), tenant).await?).await?;
        let found = sqlx::query!(
            r#"SELECT (SELECT count(*) FROM sandbox_snapshot.snapshots WHERE tenant_id = $1) AS "snapshots!",
                      coalesce(sum(size), 0)::bigint AS "bytes!" FROM sandbox_snapshot.packs WHERE tenant_id = $1"#,
            tx.tenant().0
        )
        .fetch_one(&mut *tx)
        .await?;
        Ok(vec![("snapshots", found.snapshots), ("snapshot_bytes", found.bytes)])
    }
}
