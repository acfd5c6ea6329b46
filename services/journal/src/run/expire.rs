//! Ends the runs that nobody will finish. No claim depends on it: each use checks the time itself.

use std::time::Duration;

use custody_runtime::{Result, background::Job, ids::TenantId, store::Db};

use super::life;

const BATCH: i64 = 100;
const PAUSE: Duration = Duration::from_secs(1);

pub struct Expiry(pub Db);

impl Job for Expiry {
    const NAME: &'static str = "run expiry";

    async fn round(&mut self) -> Result<()> {
        custody_runtime::epoch::settled().await;
        let tenants = sqlx::query_scalar!(r#"SELECT journal.tenants_with_expired_runs() AS "id!""#);
        let mut ended = 0;
        for tenant in tenants.fetch_all(self.0.without_tenant()).await? {
            let mut tx = self.0.begin(TenantId(tenant)).await?;
            let ids = sqlx::query_scalar!(
                "SELECT id FROM journal.runs WHERE tenant_id = $1 AND end_time IS NULL AND expire_time <= now()
                 LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED",
                tenant,
                BATCH,
            );
            let ids = ids.fetch_all(&mut *tx).await?;
            for run in super::rows(&mut tx, &ids).await? {
                life::expire(&mut tx, &run).await?;
            }
            tx.commit().await?;
            ended += ids.len();
        }
        if ended == 0 {
            tokio::time::sleep(PAUSE).await;
        }
        Ok(())
    }
}
