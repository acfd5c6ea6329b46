//! The broker's part in orders: secrets, and what a restore needs.

use custody_runtime::{
    Result,
    lifecycle::{ParcelKind, Steward, Work},
    record::ledger::Act,
    store::sql,
};
use uuid::Uuid;

use crate::{
    Broker, restore,
    secret::{Keeper, Stored},
};

#[tonic::async_trait]
impl Steward for Broker {
    /// Removes each secret from Vault before its row, so that an erasure is never reported complete while Vault still
    /// has one.
    async fn remove(&self, work: &Work) -> Result<bool> {
        if work.kind == ParcelKind::Restored {
            restore::doubt_open_calls(&self.db, work.tenant).await?;
        }
        let columns = "id, CASE WHEN replica_id IS NULL THEN secret_id END";
        let credentials = work.own::<(Uuid, Option<Uuid>)>("credentials", columns, 20).await?;
        for (row, secret) in &credentials {
            // A tenant that has moved keeps its secrets in Vault, since its new fleet may be using the same ones.
            let stored = secret.filter(|_| !work.moved);
            let stored = stored.map(|id| Stored { tenant: work.tenant, row: *row, id, replica: None });
            if let Some(stored) = &stored {
                self.secrets.remove(stored).await?;
            }
            let mut tx = work.begin().await?;
            let gone = sql::query!(
                "DELETE FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2 AND (replica_id IS NOT NULL OR secret_id IS NOT DISTINCT FROM $3)",
                work.tenant,
                row,
                *secret,
            );
            let gone = gone.execute(&mut *tx).await?.rows_affected();
            // A token's renewal may have written the secret again meanwhile, so its removal is also queued.
            Keeper::discard(&mut tx, stored).await?;
            work.tally(&mut tx, "credentials", gone as usize).await?;
            tx.commit().await?;
        }
        Ok(!credentials.is_empty())
    }

    async fn redo(&self, work: &Work, act: &Act) -> Result<()> {
        let mut tx = work.begin().await?;
        restore::redo(&mut tx, act).await?;
        tx.commit().await
    }
}
