//! Changes of the embedding model. A change only queues scopes for the embedder, which replaces their vectors a batch
//! at a time.

use std::time::Duration;

use custody_runtime::{
    Result,
    background::{Job, Setbacks, rest},
    input::ids::TenantId,
    record::ledger::{Act, Kind},
    store::{Db, Tx, sql},
};
use prost::Message;
use uuid::Uuid;

use super::embedder;
use crate::embedding::{Encoder, provider::Tried};

/// During a rollout, replicas with the old model go on marking scopes for it, so one sweep is not enough.
const BETWEEN_SWEEPS: Duration = Duration::from_secs(300);

/// Finds the scopes whose vectors came from an earlier local embedding model, or that have been waiting for a local
/// model to be configured.
pub struct Sweep {
    pub db: Db,
    pub encoder: Encoder,
    pub setbacks: Setbacks,
}

impl Job for Sweep {
    const NAME: &'static str = "model sweep";

    async fn round(&mut self) -> Result<()> {
        let found = sql::query!(
            r#"SELECT tenant_id AS "tenant!", id AS "id!" FROM retrieval.scopes_of_other_models($1)"#,
            self.encoder.model()
        );
        let mut found = found.fetch_all(self.db.without_tenant()).await?;
        let paused = self.setbacks.paused();
        found.retain(|scope| !paused.contains(&scope.id));
        for scope in &found {
            self.setbacks.attempt(&[scope.id], |_| start_again(&self.db, TenantId(scope.tenant), scope.id)).await?;
        }
        self.setbacks.forget_old();
        match (found.is_empty(), paused.is_empty()) {
            (true, true) => rest(BETWEEN_SWEEPS).await,
            (true, false) => rest(Duration::from_secs(1)).await,
            (false, _) => Ok(()),
        }
    }
}

async fn start_again(db: &Db, tenant: TenantId, scope: Uuid) -> Result<()> {
    let mut tx = db.begin(tenant).await?;
    sql::query!(
        "UPDATE retrieval.scopes SET model = '', embedded_sequence = 0 WHERE tenant_id = $1 AND id = $2",
        tenant,
        scope,
    )
    .execute(&mut *tx)
    .await?;
    embedder::queue(&mut tx, &[scope]).await?;
    tx.commit().await
}

/// Sets or removes the tenant's embedding provider. The ledger records that the previous provider is no longer used, so
/// that no restore causes text to be sent to that provider again.
pub async fn change_provider(tx: &mut Tx, provider: Option<&Tried>) -> Result<()> {
    let before = sql::query_scalar!("SELECT provider FROM retrieval.providers WHERE tenant_id = $1", tx.tenant());
    let before = before.fetch_optional(&mut **tx).await?;
    if before.is_some() && before != provider.map(|tried| tried.settings().encode_to_vec()) {
        Act::new(Kind::ProviderEnd, tx.tenant().0).record(tx).await?;
    }
    set_provider(tx, provider).await
}

pub async fn set_provider(tx: &mut Tx, provider: Option<&Tried>) -> Result<()> {
    let scopes = sql::query_scalar!(
        "WITH removed AS (DELETE FROM retrieval.providers WHERE tenant_id = $1 AND $2::bytea IS NULL),
              put AS (INSERT INTO retrieval.providers (provider) SELECT $2 WHERE $2 IS NOT NULL
                      ON CONFLICT (tenant_id) DO UPDATE SET provider = $2)
         SELECT id FROM retrieval.scopes WHERE tenant_id = $1 AND NOT gone",
        tx.tenant(),
        provider.map(|tried| tried.settings().encode_to_vec()),
    );
    let scopes = scopes.fetch_all(&mut **tx).await?;
    embedder::queue(tx, &scopes).await
}
