//! What the broker does after a restore: no write is sent twice, and no approval or credential comes back.

use chrono::DateTime;
use custody_proto::{credential_broker::v1::CallStatus, journal::v1::Effect};
use custody_runtime::{
    Result,
    input::ids::TenantId,
    lifecycle::is_erased,
    record::ledger::{Act, Detail, Kind, unreadable},
    store::{Db, Tx, sql},
};

use crate::{
    application,
    secret::{Keeper, Stored},
};

/// Marks as `Unknown` the writes that were reserved or being sent in the backup, since they may have been sent after
/// the backup was taken. If the ledger has a receipt for such a write, that receipt is newer than the restored row, so
/// it wins whether it is replayed before or after this runs. The nil tenant stands for all tenants.
pub async fn doubt_open_calls(db: &Db, tenant: TenantId) -> Result<()> {
    let tenants = sql::query_scalar!(
        r#"SELECT id AS "id!" FROM credential_broker.tenants_with_open_calls() AS id WHERE $1 IN (id, nobody())"#,
        tenant
    );
    for tenant in tenants.fetch_all(db.without_tenant()).await? {
        let mut tx = db.begin(TenantId(tenant)).await?;
        sql::query!(
            "UPDATE credential_broker.receipts SET status = CASE effect WHEN $2 THEN $3::integer ELSE $4 END
             WHERE tenant_id = $1 AND status = ANY ($5)",
            tenant,
            Effect::Write as i32,
            CallStatus::Unknown as i32,
            CallStatus::NotSent as i32,
            &[CallStatus::Reserved as i32, CallStatus::Sending as i32],
        )
        .execute(&mut *tx)
        .await?;
        tx.commit().await?;
    }
    Ok(())
}

pub async fn redo(tx: &mut Tx, act: &Act) -> Result<()> {
    let tenant = tx.tenant();
    let removal = match act.kind {
        Kind::OutsideWrite => return put_receipt(tx, act).await,
        Kind::CredentialEnd => return end_credential(tx, act).await,
        Kind::ApprovalWithdrawal => sql::query!(
            "DELETE FROM credential_broker.approvals WHERE tenant_id = $1 AND operation_id = ANY ($2)",
            tenant,
            &act.ids
        ),
        Kind::SourceRemoval => {
            sql::query!("DELETE FROM credential_broker.sources WHERE tenant_id = $1 AND id = $2", tenant, act.id)
        }
        _ => return Err(unreadable()),
    };
    Ok(removal.execute(&mut **tx).await.map(drop)?)
}

/// Ends the credential, the binding or the application that has the act's id.
async fn end_credential(tx: &mut Tx, act: &Act) -> Result<()> {
    application::remove(tx, act.id).await?;
    let secret = sql::query_scalar!(
        "DELETE FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2 AND coalesce(update_time <= $3, true)
         RETURNING CASE WHEN replica_id IS NULL THEN secret_id END",
        tx.tenant(),
        act.id,
        act.numbers.first().copied().and_then(DateTime::from_timestamp_micros),
    );
    let secret = secret.fetch_optional(&mut **tx).await?.flatten();
    let tenant = tx.tenant();
    Keeper::discard(tx, secret.map(|id| Stored { tenant, row: act.id, id, replica: None })).await.map(drop)
}

/// Restores a write's receipt from the ledger. If the ledger's last status for it is `Sending`, the status becomes
/// `Unknown`, since no replica is sending the write any more.
async fn put_receipt(tx: &mut Tx, act: &Act) -> Result<()> {
    let [member, operation] = act.first_ids()?;
    let [status, made, changed] = act.first_numbers()?;
    let Some(Detail::SchemaDigest(digest)) = &act.detail else { return Err(unreadable()) };
    if is_erased(tx, &[member]).await? {
        return Ok(());
    }
    sql::query!(
        "INSERT INTO credential_broker.receipts AS r
             (id, member_id, run_id, operation_id, schema_digest, effect, status, create_time, update_time)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
         ON CONFLICT (tenant_id, id) DO UPDATE SET status = $7, update_time = $9 WHERE r.update_time < $9",
        act.id,
        member,
        act.ids.get(2),
        operation,
        digest,
        Effect::Write as i32,
        if status == CallStatus::Sending as i64 { CallStatus::Unknown as i32 } else { status as i32 },
        DateTime::from_timestamp_micros(made),
        DateTime::from_timestamp_micros(changed),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
