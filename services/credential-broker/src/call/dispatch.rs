//! Commits a call's receipt, sends the call, and records its outcome. All three steps continue if the caller hangs up.

use std::{pin::pin, time::Duration};

use custody_openapi::Effect;
use custody_proto::credential_broker::v1::{self as pb, CallStatus};
use custody_runtime::{
    Error, Reason, Result,
    call::{
        load::Slot,
        stream::{self, Responses},
    },
    peers::journal::{Allowed, OutsideCall, Permit, Write},
    record::audit::{Action, Resource},
    store::sql,
};
use tokio::sync::mpsc::Sender;

use super::{
    Outcome, Receipt,
    doubt::{self, Doubts},
    records::{self, Reservation},
};
use crate::{
    Broker, access,
    credential::InvokeLock,
    mcp::ToolCall,
    outbound::Outbound,
    secret::{self, Stored},
    source::{self, Offered},
};

/// How long the sending replica has to record an outcome, once its wait for the answer is over.
const RECORDING: Duration = Duration::from_secs(30);

/// A call that the journal has just allowed.
pub(super) struct Ready {
    pub broker: Broker,
    pub permit: Permit<OutsideCall, Write>,
    pub call: Reservation,
    pub offered: Offered,
    pub stored: Option<Stored>,
    pub invoke_lock: Option<InvokeLock>,
    pub request: Request,
}

pub(super) enum Request {
    Http(Box<Outbound>),
    Tool(Box<ToolCall>),
}

impl Ready {
    pub fn dispatch(self, slot: Slot) -> Responses<pb::InvokeCallResponse> {
        stream::spawn(slot, |sender| self.send(sender))
    }

    async fn send(self, sender: Sender<pb::InvokeCallResponse>) -> Result<()> {
        let begun = self.begin().await?;
        let Self { broker, permit, call, offered, invoke_lock, request, .. } = self;
        drop(invoke_lock);
        let Some(sending) = begun else {
            let receipt = Receipt::current(&broker, &permit, call.receipt).await?;
            if receipt.is_unsent() {
                return Err(Error::new(
                    Reason::ReservationOver,
                    "the reservation has ended, and nothing was sent; reserve the call again",
                ));
            }
            drop(sender.send(pb::InvokeCallResponse { receipt: Some(receipt.unless_unknown()?), reply: None }).await);
            return Ok(());
        };

        crate::counters::CALLS.add(1);
        let mut outcome = pin!(async {
            match request {
                Request::Tool(call) => call.send(&broker).await,
                Request::Http(outbound) => {
                    Outcome::of_http(outbound.send(&broker, broker.settings.answer_timeout).await, offered.effect)
                }
            }
        });
        let Outcome { status, answer } = tokio::select! {
            outcome = &mut outcome => outcome,
            () = sender.closed(), if offered.effect == Effect::Write => {
                tokio::join!(outcome, doubt::abandon(&broker, &permit, call.receipt)).0
            }
        };
        if status == CallStatus::Unknown {
            crate::counters::UNKNOWN_OUTCOMES.add(1);
        }
        // If the outcome cannot be recorded, the caller still gets the answer, and the receipt's status later becomes
        // `Unknown`.
        let mut receipt = Some(finish(&broker, &permit, &sending, status).await.unwrap_or(sending).into());
        match answer {
            Ok(answer) => {
                let wrap = |reply| pb::InvokeCallResponse { receipt: receipt.take(), reply: Some(reply) };
                answer.relay(&broker, &sender, wrap).await.map_err(|error| {
                    let outcome = match status {
                        CallStatus::Succeeded => "succeeded",
                        CallStatus::Failed => "failed",
                        _ => "was sent",
                    };
                    let note = format!("the call itself {outcome}, as receipt {} says", call.receipt);
                    error.adding(&note).with("receipt_id", call.receipt)
                })
            }
            Err(error) if status == CallStatus::Unknown => {
                Err(doubt::unknown(&format!("{error}, so the write"), call.receipt))
            }
            Err(error) if error.reason() == Reason::EgressRefused => {
                Err(access::deny(&permit, Resource::Operation(offered.id), error).await)
            }
            Err(error) => Err(error.with("receipt_id", call.receipt)),
        }
    }

    /// Marks the receipt as being sent, and commits. Returns `None` if another invoke has begun the call, or the token
    /// is no longer valid.
    async fn begin(&self) -> Result<Option<Receipt>> {
        let Self { broker, permit, call, offered, .. } = self;
        let mut tx = permit.begin().await?;
        let own = &broker.replicas.own;
        let begun = sql::query_as!(
            Receipt,
            "WITH receipt AS (
                 UPDATE credential_broker.receipts SET status = CALL_STATUS_SENDING(), update_time = clock_timestamp()
                 WHERE tenant_id = $1 AND id = $2 AND credential_broker.is_unsent(status) RETURNING *)
             UPDATE credential_broker.reservations v
             SET replica_id = $4, replica_url = $5, answer_time = now() + make_interval(secs => $6)
             FROM receipt WHERE v.tenant_id = $1 AND v.receipt_id = $2 AND v.token_digest = $3 AND v.expire_time > now()
             RETURNING id, run_id, operation_id, schema_digest, effect, status, create_time, update_time",
            permit.tenant,
            call.receipt,
            call.token_digest,
            own.id,
            own.url,
            (broker.settings.answer_timeout + RECORDING).as_secs_f64(),
        );
        let Some(receipt) = begun.fetch_optional(&mut **tx).await? else { return Ok(None) };

        // Neither the approval nor the secret can end until this commits.
        let stored = self.stored.as_ref();
        let approval = sql::query!(
            r#"WITH approval AS (SELECT effect FROM credential_broker.approvals
                                 WHERE tenant_id = $1 AND operation_id = $2 AND schema_digest = $3 FOR SHARE)
               SELECT effect, EXISTS (SELECT FROM credential_broker.credentials
                                      WHERE tenant_id = $1 AND id = $4 AND secret_id = $5 FOR SHARE) AS "has_secret!"
               FROM approval"#,
            permit.tenant,
            offered.id,
            &offered.digest[..],
            stored.map(|stored| stored.row),
            stored.map(|stored| stored.id),
        );
        let approval = approval.fetch_optional(&mut **tx).await?.ok_or_else(source::no_operation)?;
        if approval.effect.is_some_and(|effect| effect != receipt.effect) {
            return Err(records::changed());
        }
        if stored.is_some() && !approval.has_secret {
            return Err(secret::replaced());
        }
        if offered.effect == Effect::Write {
            Doubts::about(&mut tx, permit, offered.id).await?.check()?;
        }
        receipt.record(&mut tx, permit).await?;
        permit.event(&tx, Action::CallSend, Resource::Operation(offered.id)).record(&mut tx).await?;
        tx.commit().await.map(|()| Some(receipt))
    }
}

/// Records a call's outcome. It replaces a status that the `doubt` module assumed for lack of an answer, but not one
/// that the member has settled. It does not commit through the permit: the call has been made, so its outcome must be
/// recorded even if the caller has since lost access.
async fn finish(broker: &Broker, permit: &Allowed, sending: &Receipt, status: CallStatus) -> Result<Receipt> {
    let record = async || {
        let finished = sql::query_as!(
            Receipt,
            r#"SELECT id AS "id!", run_id, operation_id AS "operation_id!", schema_digest AS "schema_digest!", effect AS "effect!",
                      status AS "status!", create_time AS "create_time!", update_time AS "update_time!"
               FROM credential_broker.finish_call($1, $2, $3)"#,
            permit.tenant,
            sending.id,
            status as i32,
        );
        // Only a write's outcome goes in the ledger too, so a read's needs no transaction.
        if !sending.is_write() {
            return Ok(finished.fetch_one(broker.db.without_tenant()).await?);
        }
        let mut tx = broker.db.begin(permit.tenant).await?;
        let receipt = finished.fetch_one(&mut *tx).await?;
        receipt.record(&mut tx, permit).await?;
        tx.commit().await.map(|()| receipt)
    };
    match record().await {
        // A commit that reports a failure may still have happened. So `NotSent` is not written a second time: if the
        // first commit did happen, another invoke may since have begun to send the call.
        Err(_) if status != CallStatus::NotSent => record().await,
        recorded => recorded,
    }
}
