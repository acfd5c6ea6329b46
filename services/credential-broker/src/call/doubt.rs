//! Handles calls whose sending replica may have stopped. The receipt of such a call is marked `Unknown` if the call is
//! a write, and `Failed` if it is a read.
//!
//! If the replica was only unreachable, it corrects the receipt when the API answers. These updates record what the
//! broker knows and are not the caller's writes, so they do not commit through a permit.

use std::time::Duration;

use custody_runtime::{
    Error, Reason, Result,
    background::{Job, Setbacks, rest},
    input::ids::{MemberId, TenantId},
    peers::journal::Allowed,
    store::{Db, Tx, sql},
};
use futures::future::join_all;
use uuid::Uuid;

use crate::{Broker, replica::Replica};

/// Brings a member's receipts up to date, by giving up on the calls whose sending replica has stopped.
pub async fn mend(broker: &Broker, permit: &Allowed) -> Result<()> {
    let mut tx = permit.read().await?;
    permit.check_fence(&mut tx).await?;
    // The status is a constant and not a parameter, so that the partial index is used.
    let senders = sql::query!(
        "SELECT DISTINCT v.replica_id, v.replica_url FROM credential_broker.receipts r
         JOIN credential_broker.reservations v ON (v.tenant_id, v.receipt_id) = (r.tenant_id, r.id)
         WHERE r.tenant_id = $1 AND r.member_id = $2 AND r.status = CALL_STATUS_SENDING()",
        permit.tenant,
        permit.member,
    );
    let senders = senders.fetch_all(&mut **tx).await?;
    drop(tx);
    if senders.is_empty() {
        return Ok(());
    }
    let senders =
        Vec::from_iter(senders.into_iter().filter_map(|row| Replica::stored(row.replica_id, row.replica_url)));
    let alive = join_all(senders.iter().map(|sender| broker.replicas.is_alive(sender))).await;
    let gone = Vec::from_iter(senders.iter().zip(alive).filter(|(_, alive)| !alive).map(|(sender, _)| sender.id));
    let mut tx = broker.db.begin(permit.tenant).await?;
    give_up(&mut tx, Some(permit.member), &gone).await?;
    tx.commit().await
}

/// Marks a write's outcome as unknown until the API answers. The caller has hung up, and might otherwise send the write
/// again.
pub async fn abandon(broker: &Broker, permit: &Allowed, receipt: Uuid) -> Result<()> {
    let mut tx = broker.db.begin(permit.tenant).await?;
    sql::query!(
        "UPDATE credential_broker.receipts SET status = CALL_STATUS_UNKNOWN(), update_time = clock_timestamp()
         WHERE tenant_id = $1 AND id = $2 AND status = CALL_STATUS_SENDING()",
        permit.tenant,
        receipt,
    )
    .execute(&mut *tx)
    .await?;
    tx.commit().await
}

/// Gives up on the calls that the replicas in `gone` were sending, and on every call whose answer is overdue.
async fn give_up(tx: &mut Tx, member: Option<MemberId>, gone: &[Uuid]) -> Result<()> {
    sql::query!(
        "UPDATE credential_broker.receipts r
         SET status = CASE effect WHEN EFFECT_WRITE() THEN CALL_STATUS_UNKNOWN() ELSE CALL_STATUS_FAILED() END,
             update_time = clock_timestamp()
         FROM credential_broker.reservations v
         WHERE (v.tenant_id, v.receipt_id) = (r.tenant_id, r.id) AND r.tenant_id = $1 AND r.status = CALL_STATUS_SENDING()
           AND ($2::uuid IS NULL OR r.member_id = $2) AND (v.replica_id = ANY ($3) OR v.answer_time < now())",
        tx.tenant(),
        member,
        gone,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Says whether earlier writes to one API operation, by the permit's member in the permit's run, are unresolved: either
/// still being sent, or with an unknown outcome.
pub struct Doubts {
    pub any_sending: bool,
    unknown: Option<Uuid>,
}

impl Doubts {
    pub async fn about(tx: &mut Tx, permit: &Allowed, operation: Uuid) -> Result<Self> {
        let found = sql::query_as!(
            Self,
            r#"SELECT coalesce(bool_or(status = CALL_STATUS_SENDING()), false) AS "any_sending!",
                      (array_agg(id) FILTER (WHERE status = CALL_STATUS_UNKNOWN()))[1] AS unknown
               FROM credential_broker.receipts
               WHERE tenant_id = $1 AND member_id = $2 AND operation_id = $3
                 AND status IN (CALL_STATUS_SENDING(), CALL_STATUS_UNKNOWN())
                 AND run_id IS NOT DISTINCT FROM $4"#,
            permit.tenant,
            permit.member,
            operation,
            permit.run,
        );
        Ok(found.fetch_one(&mut **tx).await?)
    }

    /// Fails if an earlier write's outcome is unknown. An agent that tries again under a new request id would otherwise
    /// repeat that write.
    pub fn check(&self) -> Result<()> {
        self.unknown.map_or(Ok(()), |receipt| Err(unknown("an earlier write to this operation", receipt)))
    }
}

pub fn unknown(what: &str, receipt: Uuid) -> Error {
    let message =
        format!("{what} may or may not have happened; have the member find out, and settle receipt {receipt}");
    Error::new(Reason::OutcomeUnknown, message).with("receipt_id", receipt)
}

/// The job that removes a reserved outside call's row a day after the reservation expires. The call's receipt, which
/// records its outcome, stays. It also removes the consents that have expired.
pub struct Sweep {
    pub broker: Broker,
    pub setbacks: Setbacks,
}

impl Job for Sweep {
    const NAME: &'static str = "reservation sweep";

    async fn round(&mut self) -> Result<()> {
        let tenants = sql::query_scalar!(r#"SELECT credential_broker.tenants_with_old_reservations() AS "tenant!""#);
        let db = &self.broker.db;
        let paused = self.setbacks.paused();
        let mut tenants = tenants.fetch_all(db.without_tenant()).await?;
        tenants.retain(|tenant| !paused.contains(tenant));
        for tenant in &tenants {
            self.setbacks.attempt(&[*tenant], |_| sweep(db, TenantId(*tenant))).await?;
        }
        self.setbacks.forget_old();
        rest(Duration::from_millis(if tenants.is_empty() { 30_000 } else { 100 })).await
    }
}

async fn sweep(db: &Db, tenant: TenantId) -> Result<()> {
    let mut tx = db.begin(tenant).await?;
    give_up(&mut tx, None, &[]).await?;
    sql::query!(
        "DELETE FROM credential_broker.reservations WHERE tenant_id = $1 AND receipt_id = ANY (ARRAY(
             SELECT receipt_id FROM credential_broker.reservations
             WHERE tenant_id = $1 AND expire_time < now() - interval '1 day' LIMIT 5000 FOR UPDATE SKIP LOCKED))",
        tenant,
    )
    .execute(&mut *tx)
    .await?;
    sql::query!("DELETE FROM credential_broker.consents WHERE tenant_id = $1 AND expire_time < now()", tenant)
        .execute(&mut *tx)
        .await?;
    tx.commit().await
}
