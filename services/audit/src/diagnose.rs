//! Audit's own checks and counts.

use custody_runtime::{
    Result,
    input::names::TenantName,
    observe::diagnostics::{Check, Diagnose, ok, warning},
    store::sql,
};

use crate::Audit;

#[tonic::async_trait]
impl Diagnose for Audit {
    async fn checks(&self) -> Vec<Check> {
        let keys = match self.signers.current().verifier_keys().join(" and ") {
            none if none.is_empty() => warning("checkpoints", "no key signs them", "set service.checkpoint_keys"),
            keys => ok("checkpoints", format!("signed by {keys}")),
        };
        vec![self.objects.examine().await, keys]
    }

    async fn counts(&self, tenant: &TenantName) -> Result<Vec<(&'static str, i64)>> {
        let mut tx = self.db.begin(self.journal.tenant(tenant).await?).await?;
        let events =
            sql::query_scalar!(r#"SELECT count(*) AS "events!" FROM audit.events WHERE tenant_id = $1"#, tx.tenant());
        Ok(vec![("events", events.fetch_one(&mut *tx).await?)])
    }
}
