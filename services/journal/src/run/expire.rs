//! Ends runs that have expired. Access does not depend on this job, since each use of a claim checks the time itself.

use std::time::Duration;

use custody_runtime::{
    Result,
    store::{Db, Tx, sql},
};
use uuid::Uuid;

use super::life;
use crate::model::{due::Due, run};

const BATCH: i64 = 100;

pub struct Expiry;

impl Due for Expiry {
    const NAME: &'static str = "run expiry";
    const PAUSE: Duration = Duration::from_secs(1);

    async fn tenants(db: &Db, paused: &[Uuid]) -> Result<Vec<Uuid>> {
        let tenants = sql::query_scalar!(r#"SELECT journal.tenants_with_expired_runs($1) AS "id!""#, paused);
        Ok(tenants.fetch_all(db.without_tenant()).await?)
    }

    async fn find(tx: &mut Tx, paused: &[Uuid]) -> Result<Vec<Uuid>> {
        let expired = sql::query_scalar!(
            "SELECT id FROM journal.runs WHERE tenant_id = $1 AND end_time IS NULL AND expire_time <= now() AND id <> ALL ($3)
             LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED",
            tx.tenant(),
            BATCH,
            paused,
        );
        Ok(expired.fetch_all(&mut **tx).await?)
    }

    async fn serve(tx: &mut Tx, ids: &[Uuid]) -> Result<()> {
        let expired = sql::query_scalar!(
            "SELECT id FROM journal.runs WHERE tenant_id = $1 AND id = ANY ($2) AND end_time IS NULL AND expire_time <= now()
             FOR NO KEY UPDATE SKIP LOCKED",
            tx.tenant(),
            ids,
        );
        let expired = expired.fetch_all(&mut **tx).await?;
        for run in run::rows(tx, &expired).await? {
            life::expire(tx, &run).await?;
        }
        Ok(())
    }
}
