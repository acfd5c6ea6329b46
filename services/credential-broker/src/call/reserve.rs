//! Makes a call's receipt, and the token that sends it.

use custody_proto::{
    credential_broker::v1::{self as pb, CallStatus, reserve_call_request::Credential},
    journal::v1::Effect,
    timestamp,
};
use custody_runtime::{
    Error, Result,
    call::token::Token,
    input::ids,
    peers::journal::{Allowed, Choice},
    record::audit::Resource,
    store::{Tx, requests, sql},
};
use uuid::Uuid;

use super::{
    Caller, Receipt,
    doubt::{self, Doubts},
};
use crate::{
    Broker, access,
    credential::Bounds,
    source::{self, Approved, Offered},
};

struct Asked {
    operation: Uuid,
    credential: Option<Uuid>,
    /// The credential that the call may use, if the caller named none.
    choice: Choice,
    use_once: bool,
    room: Option<Uuid>,
}

pub async fn reserve(
    broker: &Broker,
    caller: &Caller,
    request: pb::ReserveCallRequest,
) -> Result<pb::ReserveCallResponse> {
    requests::check_id(&request.request_id)?;
    let mut asked = Asked {
        choice: Choice::None,
        operation: ids::parse("operation_id", &request.operation_id)?,
        credential: match &request.credential {
            Some(Credential::CredentialId(id)) => Some(ids::parse("credential_id", id)?),
            _ => None,
        },
        use_once: request.credential == Some(Credential::UseOnce(true)),
        room: ids::parse_optional("conversation_id", &request.conversation_id)?,
    };
    let tenant = broker.tenant_id(caller.principal.tenant()).await?;
    let resource = Resource::Operation(asked.operation);
    let approved = Approved::find(&broker.db, tenant, asked.operation).await?;
    let has_binding = approved.as_ref().is_some_and(|approved| approved.source.binding_id.is_some());
    let offered = match async { approved.ok_or_else(source::no_operation)?.operation(broker).await }.await {
        Ok(offered) => offered,
        Err(refusal) => {
            let permit = broker.journal.to_read_own(&caller.principal).await?;
            return Err(access::deny(&permit, resource, refusal).await);
        }
    };
    let wanted = offered.to_use(asked.credential, asked.room);
    let (permit, choice) = if asked.credential.is_none() && !asked.use_once && !has_binding {
        broker.journal.to_call_by_choice(&caller.principal, wanted).await?
    } else {
        (broker.journal.to_call(&caller.principal, wanted, asked.use_once).await?, Choice::None)
    };
    asked.choice = choice;
    let bounds = match asked.credential {
        Some(id) => Some(Bounds::find(&broker.db, permit.tenant, permit.member, id, Some(offered.id)).await?),
        None => None,
    };

    let id = match request.request_id.as_bytes() {
        [] => Uuid::new_v4(),
        name => ids::hashed(&[permit.member.0.as_bytes(), permit.run.unwrap_or_default().as_bytes(), name]),
    };
    let mut tx = permit.begin().await?;
    let is_write = offered.effect() == Effect::Write;
    let mut doubts = if is_write { Some(Doubts::about(&mut tx, &permit, offered.id).await?) } else { None };
    if doubts.as_ref().is_some_and(|doubts| doubts.any_sending) {
        drop(tx);
        doubt::mend(broker, &permit).await?;
        tx = permit.begin().await?;
        doubts = Some(Doubts::about(&mut tx, &permit, offered.id).await?);
    }
    let token = Token::random("call");
    let mut response = pb::ReserveCallResponse { destination: offered.destination(), ..Default::default() };
    let Some(Written { receipt, expiry, is_ambiguous }) =
        write(broker, &mut tx, &permit, id, &asked, &offered, caller.digest(&token)).await?
    else {
        drop(tx);
        let receipt = Receipt::current(broker, &permit, id).await?;
        if receipt.operation_id != offered.id || receipt.is_unsent() {
            return Err(requests::reused());
        }
        response.receipt = Some(receipt.unless_unknown()?);
        return Ok(response);
    };
    doubts.as_ref().map_or(Ok(()), Doubts::check)?;
    if is_ambiguous {
        return Err(Error::invalid(
            "credential_id",
            "is required, since the member has several credentials for the source",
        ));
    }
    if let Some(bounds) = bounds
        && let Err(refusal) = Bounds::secret_for(bounds, &caller.principal, offered.source(), &response.destination)
    {
        drop(tx);
        return Err(access::deny(&permit, resource, refusal).await);
    }
    tx.commit().await?;
    (response.receipt, response.expire_time) = (Some(receipt.into()), Some(timestamp(expiry)));
    Ok(pb::ReserveCallResponse { token: Some(pb::CallToken { value: token.reveal() }), ..response })
}

struct Written {
    receipt: Receipt,
    expiry: chrono::DateTime<chrono::Utc>,
    /// Whether the choice was among several of the member's credentials.
    is_ambiguous: bool,
}

/// Writes the receipt and its reservation. If the call may use any of the member's credentials, it gets the one for its
/// source and destination, and a connection comes before a secret that the member entered.
///
/// Returns `None` if the request id belongs to a call that has been sent, or to a different call. The caller must then
/// drop `tx`.
async fn write(
    broker: &Broker,
    tx: &mut Tx,
    permit: &Allowed,
    id: Uuid,
    asked: &Asked,
    offered: &Offered,
    token_digest: Uuid,
) -> Result<Option<Written>> {
    let written = sql::query!(
        r#"WITH own AS (
             SELECT id FROM credential_broker.credentials
             WHERE tenant_id = current_tenant() AND owner_id = $2 AND source_id = $14 AND $15 = ANY (destinations)
             ORDER BY application_id IS NULL FETCH FIRST ROW WITH TIES),
         receipt AS (
             INSERT INTO credential_broker.receipts AS r (id, member_id, run_id, operation_id, schema_digest, effect, status)
             VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (tenant_id, id) DO UPDATE SET schema_digest = $5, effect = $6, status = $7, update_time = clock_timestamp()
             WHERE r.operation_id = $4 AND credential_broker.is_unsent(r.status)
             RETURNING create_time, update_time),
         reservation AS (
             INSERT INTO credential_broker.reservations AS v
                 (receipt_id, token_digest, conversation_id, credential_id, use_once, expire_time, chosen_credential_id)
             SELECT $1, $8, $9, $10, $11, now() + make_interval(secs => $12), coalesce($13, (SELECT id FROM own LIMIT 1))
             FROM receipt
             ON CONFLICT (tenant_id, receipt_id) DO UPDATE
             SET token_digest = $8, expire_time = excluded.expire_time, chosen_credential_id = excluded.chosen_credential_id
             WHERE (v.conversation_id, v.credential_id, v.use_once) IS NOT DISTINCT FROM ($9, $10, $11)
             RETURNING expire_time)
         SELECT *, (SELECT count(*) > 1 FROM own) AS "is_ambiguous!" FROM receipt, reservation"#,
        id,
        permit.member,
        permit.run,
        offered.id,
        &offered.digest[..],
        offered.effect() as i32,
        CallStatus::Reserved as i32,
        token_digest,
        asked.room,
        asked.credential,
        asked.use_once,
        broker.settings.reservation_lifetime.as_secs_f64(),
        if let Choice::Granted(credential) = asked.choice { Some(credential) } else { None },
        matches!(asked.choice, Choice::MembersOwn).then(|| offered.source()),
        offered.destination(),
    );
    Ok(written.fetch_optional(&mut **tx).await?.map(|row| {
        let receipt = Receipt {
            id,
            run_id: permit.run,
            operation_id: offered.id,
            schema_digest: offered.digest.into(),
            effect: offered.effect().into(),
            status: CallStatus::Reserved.into(),
            create_time: row.create_time,
            update_time: row.update_time,
        };
        Written { receipt, expiry: row.expire_time, is_ambiguous: row.is_ambiguous }
    }))
}
