//! Audit's counts.

use custody_runtime::{
    Result,
    diagnostics::Diagnose,
    names::TenantName,
    peer::{self, Peer},
    store::Db,
};

pub struct Examiner {
    pub db: Db,
    pub journal: Peer,
}

#[tonic::async_trait]
impl Diagnose for Examiner {
    async fn counts(&self, tenant: &TenantName) -> Result<Vec<(&'static str, i64)>> {
        let mut tx = self.db.begin(peer::tenant_id(self.journal.clone(), tenant).await?).await?;
        let events = sqlx::query_scalar!(
            r#"SELECT count(*) AS "events!" FROM audit.events WHERE tenant_id = $1"#,
            tx.tenant().0
        );
        Ok(vec![("events", events.fetch_one(&mut *tx).await?)])
    }
}
