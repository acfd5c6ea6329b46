//! Removes providers' blocks that have expired, and the records that depend on them. Reads do not wait for this job,
//! since they check the time themselves.

use std::time::Duration;

use custody_runtime::{
    Result,
    store::{Db, Tx, sql},
};
use uuid::Uuid;

use crate::model::due::Due;

const BATCH: i64 = 1000;

pub struct Expiry;

impl Due for Expiry {
    const NAME: &'static str = "state expiry";
    const PAUSE: Duration = Duration::from_secs(5);

    async fn tenants(db: &Db, paused: &[Uuid]) -> Result<Vec<Uuid>> {
        let tenants = sql::query_scalar!(r#"SELECT journal.tenants_with_expired_state($1) AS "id!""#, paused);
        Ok(tenants.fetch_all(db.without_tenant()).await?)
    }

    /// Returns spaces that have expired records.
    async fn find(tx: &mut Tx, paused: &[Uuid]) -> Result<Vec<Uuid>> {
        let spaces = sql::query_scalar!(
            "SELECT DISTINCT space_id FROM (SELECT space_id FROM journal.state_records
                                            WHERE tenant_id = $1 AND expire_time <= now() AND space_id <> ALL ($3)
                                            ORDER BY expire_time LIMIT $2 FOR UPDATE SKIP LOCKED) AS first",
            tx.tenant(),
            BATCH,
            paused,
        );
        Ok(spaces.fetch_all(&mut **tx).await?)
    }

    async fn serve(tx: &mut Tx, spaces: &[Uuid]) -> Result<()> {
        sql::query!(
            "DELETE FROM journal.state_records WHERE tenant_id = $1 AND (space_id, key) IN (
                 SELECT space_id, key FROM journal.state_records WHERE tenant_id = $1 AND space_id = ANY ($2) AND expire_time <= now()
                 LIMIT $3 FOR UPDATE SKIP LOCKED)",
            tx.tenant(),
            spaces,
            BATCH,
        )
        .execute(&mut **tx)
        .await?;
        Ok(())
    }
}
