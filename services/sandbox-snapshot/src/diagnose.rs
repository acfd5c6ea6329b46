//! Sandbox-snapshot's own checks and counts.

use custody_runtime::{
    Result,
    input::names::TenantName,
    observe::diagnostics::{Check, Diagnose},
    store::sql,
};

use crate::Snapshots;

#[tonic::async_trait]
impl Diagnose for Snapshots {
    async fn checks(&self) -> Vec<Check> {
        <[_; 2]>::from(tokio::join!(self.objects.examine(), self.objects.examine_copies())).into()
    }

    async fn counts(&self, tenant: &TenantName) -> Result<Vec<(&'static str, i64)>> {
        let mut tx = self.db.begin(self.journal.tenant(tenant).await?).await?;
        let found = sql::query!(
            r#"SELECT (SELECT count(*) FROM sandbox_snapshot.snapshots WHERE tenant_id = $1) AS "snapshots!",
                      coalesce(sum(size), 0)::bigint AS "bytes!" FROM sandbox_snapshot.packs WHERE tenant_id = $1"#,
            tx.tenant()
        )
        .fetch_one(&mut *tx)
        .await?;
        Ok(vec![("snapshots", found.snapshots), ("snapshot_bytes", found.bytes)])
    }
}
