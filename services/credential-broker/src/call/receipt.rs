//! Receipts, and what a member or a claim may do with theirs.

use chrono::{DateTime, Utc};
use custody_proto::{
    credential_broker::v1::{self as pb, CallStatus},
    journal::v1::Effect,
    timestamp,
};
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Pager},
    input::ids::{self, text_or_empty},
    peers::journal::{Allowed, OwnRecords, Permit, Write},
    record::{
        audit::{Action, Resource},
        ledger::{Act, Detail, Kind},
    },
    store::{Tx, sql},
};
use uuid::Uuid;

use super::doubt;
use crate::Broker;

#[derive(Clone)]
pub struct Receipt {
    pub id: Uuid,
    pub run_id: Option<Uuid>,
    pub operation_id: Uuid,
    pub schema_digest: Vec<u8>,
    pub effect: i32,
    pub status: i32,
    pub create_time: DateTime<Utc>,
    pub update_time: DateTime<Utc>,
}

impl Receipt {
    pub async fn get(tx: &mut Tx, permit: &Allowed, id: Uuid) -> Result<Self> {
        let found = sql::query_as!(
            Self,
            "SELECT id, run_id, operation_id, schema_digest, effect, status, create_time, update_time
             FROM credential_broker.receipts
             WHERE tenant_id = $1 AND id = $2 AND member_id = $3 AND ($4::uuid IS NULL OR run_id = $4)",
            permit.tenant,
            id,
            permit.member,
            permit.run,
        );
        let missing = || Error::new(Reason::ReceiptNotFound, "the caller has no such receipt; check the id");
        found.fetch_optional(&mut **tx).await?.ok_or_else(missing)
    }

    /// Returns a receipt, after giving up on any call whose sending replica has stopped.
    pub(super) async fn current(broker: &Broker, permit: &Allowed, id: Uuid) -> Result<Self> {
        doubt::mend(broker, permit).await?;
        Self::get(&mut *permit.read().await?, permit, id).await
    }

    /// Puts a write's status in the ledger, so that no restore lets it be sent again.
    pub(super) async fn record(&self, tx: &mut Tx, permit: &Allowed) -> Result<()> {
        if !self.is_write() {
            return Ok(());
        }
        Act::new(Kind::OutsideWrite, self.id)
            .ids([permit.member.0, self.operation_id].into_iter().chain(self.run_id))
            .numbers([self.status.into(), self.create_time.timestamp_micros(), self.update_time.timestamp_micros()])
            .detail(Detail::SchemaDigest(self.schema_digest.clone()))
            .record(tx)
            .await
    }

    pub(super) fn is_write(&self) -> bool {
        self.effect == Effect::Write as i32
    }

    pub(super) fn is(&self, status: CallStatus) -> bool {
        self.status == status as i32
    }

    pub(super) fn is_unsent(&self) -> bool {
        self.is(CallStatus::Reserved) || self.is(CallStatus::NotSent)
    }

    /// Returns the receipt as the answer to a repeated call, or an error if its outcome is unknown.
    pub(super) fn unless_unknown(self) -> Result<pb::Receipt> {
        if self.is(CallStatus::Unknown) { Err(doubt::unknown("this write", self.id)) } else { Ok(self.into()) }
    }
}

impl From<Receipt> for pb::Receipt {
    fn from(row: Receipt) -> Self {
        Self {
            id: row.id.to_string(),
            operation_id: row.operation_id.to_string(),
            schema_digest: row.schema_digest,
            effect: row.effect,
            status: row.status,
            run_id: text_or_empty(row.run_id),
            create_time: Some(timestamp(row.create_time)),
            update_time: Some(timestamp(row.update_time)),
        }
    }
}

pub async fn list(
    broker: &Broker,
    permit: &Allowed,
    request: pb::ListReceiptsRequest,
) -> Result<pb::ListReceiptsResponse> {
    let run = ids::parse_optional("run_id", &request.run_id)?.or(permit.run);
    let query = format!("receipts {} {}", permit.member, text_or_empty(run));
    let pager = Pager::new(&broker.limits, &request, &query)?;
    if permit.run.is_some() && run != permit.run {
        return Ok(pb::ListReceiptsResponse::default());
    }
    doubt::mend(broker, permit).await?;
    // One half of the union lists all runs and the other lists one, so that each can use its own index. One of them is
    // always empty.
    let rows = sql::query_as!(
        Receipt,
        r#"SELECT id AS "id!", run_id, operation_id AS "operation_id!",
                  schema_digest AS "schema_digest!", effect AS "effect!", status AS "status!", create_time AS "create_time!",
                  update_time AS "update_time!"
           FROM ((SELECT * FROM credential_broker.receipts
                  WHERE tenant_id = $1 AND member_id = $2 AND $3::uuid IS NULL AND (create_time, id) < ($4, $5)
                  ORDER BY create_time DESC, id DESC LIMIT $6)
                 UNION ALL
                 (SELECT * FROM credential_broker.receipts
                  WHERE tenant_id = $1 AND member_id = $2 AND run_id = $3 AND (create_time, id) < ($4, $5)
                  ORDER BY create_time DESC, id DESC LIMIT $6)) AS found
           ORDER BY create_time DESC, id DESC"#,
        permit.tenant,
        permit.member,
        run,
        pager.before_time()?,
        pager.after_id(),
        pager.fetch(),
    );
    let rows = rows.fetch_all(&mut **permit.read().await?).await?;
    let (receipts, next_page_token) = pager.page_of(rows, |row| Cursor::at_time(row.create_time, row.id));
    Ok(pb::ListReceiptsResponse { receipts, next_page_token })
}

pub async fn settle(
    broker: &Broker,
    permit: &Permit<OwnRecords, Write>,
    id: Uuid,
    status: CallStatus,
) -> Result<Receipt> {
    doubt::mend(broker, permit).await?;
    let mut tx = permit.begin().await?;
    let settled = sql::query!(
        "UPDATE credential_broker.receipts SET status = $4, update_time = clock_timestamp()
         WHERE tenant_id = $1 AND id = $2 AND member_id = $3 AND status = $5",
        permit.tenant,
        id,
        permit.member,
        status as i32,
        CallStatus::Unknown as i32,
    );
    let settled = settled.execute(&mut **tx).await?.rows_affected() > 0;
    let receipt = Receipt::get(&mut tx, permit, id).await?;
    if !receipt.is(status) {
        return Err(Error::new(
            Reason::OutcomeKnown,
            "only a receipt whose outcome is unknown can be settled; read its status",
        ));
    }
    if settled {
        receipt.record(&mut tx, permit).await?;
        permit.event(&tx, Action::CallSettle, Resource::Operation(receipt.operation_id)).record(&mut tx).await?;
    }
    tx.commit().await.map(|()| receipt)
}
