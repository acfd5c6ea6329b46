//! The broker's part in orders: secrets, and what a restore needs.

use custody_runtime::{
    Result,
    lifecycle::{ParcelKind, Steward, Work},
    record::ledger::Act,
    store::sql,
};
use futures::future::try_join_all;
use uuid::Uuid;

use crate::{
    Broker, restore,
    secret::{self, Keeper, Revocation, Stored},
};

const AT_ONCE: u32 = 20;

#[tonic::async_trait]
impl Steward for Broker {
    /// Removes each secret from Vault before its row, so that an erasure is never reported complete while Vault still
    /// has one. Applications go last, since revoking a connection needs its application's secret.
    async fn remove(&self, work: &Work) -> Result<bool> {
        if work.kind == ParcelKind::Restored {
            restore::doubt_open_calls(&self.db, work.tenant).await?;
        }
        Ok(self.remove_credentials(work).await? || self.remove_applications(work).await?)
    }

    async fn redo(&self, work: &Work, act: &Act) -> Result<()> {
        let mut tx = work.begin().await?;
        restore::redo(&mut tx, act).await?;
        tx.commit().await
    }
}

/// Returns where Vault has a row's secret, if the work ends it. A tenant that has moved keeps its secrets, since its
/// new fleet may be using the same ones.
fn ending(work: &Work, row: Uuid, secret: Option<Uuid>) -> Option<Stored> {
    secret.filter(|_| !work.moved).map(|id| Stored { tenant: work.tenant, row, id, replica: None })
}

impl Broker {
    async fn remove_credentials(&self, work: &Work) -> Result<bool> {
        let columns = "id, CASE WHEN replica_id IS NULL THEN secret_id END, application_id IS NOT NULL";
        let credentials = work.own::<(Uuid, Option<Uuid>, bool)>("credentials", columns, AT_ONCE).await?;
        let revoke = async |(row, secret, is_connection): (Uuid, Option<Uuid>, bool)| {
            let Some(stored) = ending(work, row, secret).filter(|_| is_connection) else { return Ok(None) };
            secret::revoke_stored(self, &stored).await.map(Some)
        };
        let revocations = try_join_all(Vec::from_iter(credentials.iter().copied().map(revoke))).await?;
        for ((row, secret, _), revocation) in credentials.iter().zip(revocations) {
            let stored = ending(work, *row, *secret);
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
            let gone = gone.execute(&mut *tx).await?.rows_affected() as usize;
            // A token's renewal may have written the secret again meanwhile, so its removal is also queued.
            Keeper::discard(&mut tx, stored).await?;
            work.tally(&mut tx, "credentials", gone).await?;
            if let Some(revocation) = revocation {
                let store = if revocation == Revocation::Done { "revoked_grants" } else { "unrevoked_grants" };
                work.tally(&mut tx, store, gone).await?;
            }
            tx.commit().await?;
        }
        Ok(!credentials.is_empty())
    }

    async fn remove_applications(&self, work: &Work) -> Result<bool> {
        let applications = work.own::<(Uuid, Uuid)>("applications", "id, secret_id", AT_ONCE).await?;
        for (row, secret) in &applications {
            if let Some(stored) = ending(work, *row, Some(*secret)) {
                self.secrets.remove(&stored).await?;
            }
            let mut tx = work.begin().await?;
            let gone = sql::query!(
                "DELETE FROM credential_broker.applications WHERE tenant_id = $1 AND id = $2 AND secret_id = $3",
                work.tenant,
                row,
                secret,
            );
            let gone = gone.execute(&mut *tx).await?.rows_affected();
            work.tally(&mut tx, "applications", gone as usize).await?;
            tx.commit().await?;
        }
        Ok(!applications.is_empty())
    }
}
