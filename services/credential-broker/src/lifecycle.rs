//! The broker's part in orders: secrets, and calls whose fate a restore has lost.

use custody_proto::{credential_broker::v1::CallStatus, journal::v1::Effect};
use custody_runtime::{
    Result,
    lifecycle::{Steward, Subject, Work},
};
use uuid::Uuid;

use crate::{
    Broker,
    secret::{Keeper, Stored},
};

#[tonic::async_trait]
impl Steward for Broker {
    /// A secret leaves Vault before its row goes, so no receipt is given while Vault still has one.
    async fn remove(&self, work: &Work) -> Result<bool> {
        if work.subject == Subject::Restored {
            doubt_open_calls(work).await?;
        }
        let columns = "id, CASE WHEN replica_id IS NULL THEN secret_id END";
        let credentials = work.own::<(Uuid, Option<Uuid>)>("credentials", columns, 20).await?;
        for (row, secret) in &credentials {
            let stored = secret.map(|id| Stored { tenant: work.tenant, row: *row, id, replica: None });
            if let Some(stored) = &stored {
                self.secrets.remove(stored).await?;
            }
            let mut tx = work.begin().await?;
            let gone = sqlx::query!(
                "DELETE FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2 AND (replica_id IS NOT NULL OR secret_id IS NOT DISTINCT FROM $3)",
                work.tenant.0,
                row,
                *secret,
            );
            let gone = gone.execute(&mut *tx).await?.rows_affected();
            // A token's renewal may have been writing it meanwhile.
            Keeper::discard(&mut tx, stored).await?;
            work.tally(&mut tx, "credentials", gone as usize).await?;
            tx.commit().await?;
        }
        Ok(!credentials.is_empty())
    }
}

/// A write that was reserved in the backup may have been sent since.
async fn doubt_open_calls(work: &Work) -> Result<()> {
    let mut tx = work.begin().await?;
    sqlx::query!(
        "UPDATE credential_broker.receipts SET status = CASE effect WHEN $2 THEN $3::integer ELSE $4 END, update_time = clock_timestamp()
         WHERE tenant_id = $1 AND status = ANY ($5)",
        work.tenant.0,
        Effect::Write as i32,
        CallStatus::Unknown as i32,
        CallStatus::NotSent as i32,
        &[CallStatus::Reserved as i32, CallStatus::Sending as i32],
    )
    .execute(&mut *tx)
    .await?;
    tx.commit().await
}
