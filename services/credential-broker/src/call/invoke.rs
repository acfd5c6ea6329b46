//! Invokes a reserved call: routes it to the replica that has its secret, and builds the request that will be sent.

use custody_openapi::{ArgumentError, Effect};
use custody_proto::{
    credential_broker::v1 as pb,
    fleet::v1::{self as fleet, replica_service_client::ReplicaServiceClient},
};
use custody_runtime::{
    Error, Reason, Result,
    background::compute,
    call::{stream::Responses, token::Token},
    input::ids::{MemberId, TenantId},
    record::audit::Resource,
    store::{Tx, sql},
};
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{Caller, Receipt, dispatch::Ready};
use crate::{
    Broker, access, binding,
    credential::Bounds,
    outbound::{Outbound, Target},
    replica::{Replica, Route},
    secret::{self, InHand, Stored},
    source::{self, Approved, Offered},
};

type Stream = Responses<pb::InvokeCallResponse>;

/// Parsed arguments can take forty times their length in memory, so at most two calls at once may parse arguments
/// longer than `SMALL_BYTES`.
static LARGE_ARGUMENTS: Semaphore = Semaphore::const_new(2);
const SMALL_BYTES: usize = 16 << 10;

pub(super) struct Reservation {
    pub receipt: Uuid,
    pub token_digest: Uuid,
    tenant: TenantId,
    member: MemberId,
    operation: Uuid,
    schema_digest: Vec<u8>,
    is_unsent: bool,
    is_expired: bool,
    room: Option<Uuid>,
    credential: Option<Uuid>,
    use_once: bool,
    replica: Option<Replica>,
}

impl Reservation {
    async fn find(tx: &mut Tx, token_digest: Uuid) -> Result<Option<Self>> {
        let tenant = tx.tenant();
        let found = sql::query!(
            r#"SELECT r.id, r.member_id, r.operation_id, r.schema_digest, credential_broker.is_unsent(r.status) AS "is_unsent!",
                      v.expire_time <= now() AS "is_expired!", v.conversation_id, v.credential_id, v.use_once, v.replica_id, v.replica_url
               FROM credential_broker.reservations v
               JOIN credential_broker.receipts r ON (r.tenant_id, r.id) = (v.tenant_id, v.receipt_id)
               WHERE v.tenant_id = $1 AND v.token_digest = $2"#,
            tenant,
            token_digest,
        );
        Ok(found.fetch_optional(&mut **tx).await?.map(|row| Self {
            receipt: row.id,
            token_digest,
            tenant,
            member: MemberId(row.member_id),
            operation: row.operation_id,
            schema_digest: row.schema_digest,
            is_unsent: row.is_unsent,
            is_expired: row.is_expired,
            room: row.conversation_id,
            credential: row.credential_id,
            use_once: row.use_once,
            replica: Replica::stored(row.replica_id, row.replica_url),
        }))
    }
}

/// What the database says about a call, read in one transaction.
struct Records {
    approved: Option<Approved>,
    bounds: Option<Bounds>,
    binding: Option<Result<binding::Binding>>,
}

impl Records {
    async fn read(tx: &mut Tx, call: &Reservation) -> Result<Self> {
        let mut records = Self { approved: Approved::find(tx, call.operation).await?, bounds: None, binding: None };
        match (call.credential, records.approved.as_ref().and_then(|approved| approved.source.binding_id)) {
            (Some(id), _) => records.bounds = Bounds::find(tx, call.member, id, call.operation).await?,
            (None, Some(id)) if !call.use_once => records.binding = Some(binding::for_sources(tx, id).await),
            _ => {}
        }
        Ok(records)
    }

    /// Returns the operation, and the stored secret to send with it. There is no stored secret if the member enters a
    /// secret for this call.
    async fn resolve(self, broker: &Broker, call: &Reservation) -> Result<(Offered, Option<Stored>)> {
        let offered = self.approved.ok_or_else(source::no_operation)?.operation(broker).await?;
        if call.schema_digest != offered.digest {
            return Err(Error::new(
                Reason::OperationChanged,
                "the operation has changed since the call was reserved; reserve it again",
            ));
        }
        let stored = match self.binding.transpose()? {
            Some(binding) if binding.destination == offered.destination() => binding.stored(),
            Some(_) => {
                let remedy = "the source's binding is for another destination than this operation's; name a credential, or register the source with a binding for its server";
                return Err(Error::new(Reason::CredentialNotBound, remedy));
            }
            None => call.credential.map(|_| Bounds::secret_for(self.bounds, &offered)).transpose()?,
        };
        Ok((offered, stored))
    }
}

pub async fn invoke(broker: &Broker, route: Route, caller: &Caller, request: pb::InvokeCallRequest) -> Result<Stream> {
    let token = Token::shown(request.token.clone().unwrap_or_default().value);
    let mut tx = broker.db.begin(broker.tenant_id(caller.principal.tenant()).await?).await?;
    let Some(call) = Reservation::find(&mut tx, caller.digest(&token)).await? else {
        drop(tx);
        let remedy = "this caller was given no such token; invoke as the workload, and the member or claim, that last reserved the call";
        return Err(deny(broker, caller, Resource::Tenant, Error::new(Reason::CallTokenInvalid, remedy)).await);
    };
    let records = Records::read(&mut tx, &call).await?;
    drop(tx);
    let invocation = Invocation { broker, route, caller, call };
    if !invocation.call.is_unsent {
        return invocation.repeat(None).await;
    }
    invocation.start(records, request).await
}

/// Records a refusal and returns it. A caller whom the journal does not accept gets the journal's error instead, and so
/// learns nothing.
async fn deny(broker: &Broker, caller: &Caller, resource: Resource, refusal: Error) -> Error {
    match broker.journal.to_read_own(&caller.principal).await {
        Ok(permit) => access::deny(&permit, resource, refusal).await,
        Err(error) => error,
    }
}

struct Invocation<'a> {
    broker: &'a Broker,
    route: Route,
    caller: &'a Caller,
    call: Reservation,
}

impl Invocation<'_> {
    async fn start(self, records: Records, mut request: pb::InvokeCallRequest) -> Result<Stream> {
        let broker = self.broker;
        let call = &self.call;
        let not_entered =
            || secret::needed("no secret waits for this call, since it was used, has expired or was never submitted");
        let mut entered = None;
        if call.use_once {
            if let Some(holder) = call.replica.as_ref().filter(|holder| **holder != broker.replicas.own) {
                return self.forward(holder, request, not_entered()).await;
            }
            // The secret is taken before anything else can fail, so that every failure wipes it.
            let Some(taken) = broker.waiting.take(call.receipt).await else {
                return self.repeat(Some(not_entered())).await;
            };
            entered = Some(taken);
        }
        if call.is_expired {
            return self
                .repeat(Some(Error::new(
                    Reason::ReservationOver,
                    "the reservation has expired; reserve the call again",
                )))
                .await;
        }
        let (offered, stored) = match records.resolve(broker, call).await {
            Ok(resolved) => resolved,
            Err(refusal) => return Err(deny(broker, self.caller, Resource::Operation(call.operation), refusal).await),
        };
        if let Some(holder) = stored.as_ref().and_then(|stored| stored.elsewhere(&broker.replicas.own)) {
            return self.forward(holder, request, secret::lost()).await;
        }

        let slot = broker.calls.take(call.tenant, call.member)?;
        let operation = offered.clone();
        let arguments = std::mem::take(&mut request.arguments);
        let parsing = if arguments.len() > SMALL_BYTES { Some(LARGE_ARGUMENTS.acquire().await) } else { None };
        let prepared = compute(move || {
            let _parsing = parsing;
            operation.catalog.document.prepare(&operation, &arguments).map_err(refused)
        });
        let prepared = prepared.await?;
        let (mut hand, invoke_lock) = match (entered, &stored) {
            (Some((entered, _)), _) if entered.schema_digest != offered.digest => return Err(not_entered()),
            (Some((entered, invoke_lock)), _) => {
                (Some(InHand { secret: entered.secret, stored: None }), Some(invoke_lock))
            }
            (None, Some(stored)) => (Some(InHand::get(broker, stored.clone()).await?), None),
            (None, None) => (None, None),
        };
        let ask = || {
            broker.journal.to_call(&self.caller.principal, offered.to_use(call.credential, call.room), call.use_once)
        };
        let mut permit = ask().await?;
        if let Some(hand) = &mut hand
            && hand.is_stale()?
        {
            hand.renew(broker).await?;
            permit = ask().await?;
        }
        let method = offered.method.parse().map_err(|_| Error::internal("an operation has no method"))?;
        let target = Target {
            method,
            server: &offered.server,
            security: &offered.security,
            repeatable: offered.effect == Effect::Read,
        };
        let outbound = match Outbound::new(broker, target, hand, |token| prepared.render(token).map_err(refused)) {
            Err(refusal) if refusal.reason() == Reason::EgressRefused => {
                return Err(access::deny(&permit, Resource::Operation(offered.id), refusal).await);
            }
            outbound => outbound?,
        };
        Ok(Ready { broker: broker.clone(), permit, call: self.call, offered, stored, invoke_lock, outbound }
            .dispatch(slot))
    }

    async fn forward(&self, holder: &Replica, request: pb::InvokeCallRequest, if_gone: Error) -> Result<Stream> {
        let Caller { principal, workload } = self.caller;
        let forwarded = fleet::ForwardInvokeRequest {
            principal: Some(principal.forward()),
            workload_id: workload.to_string(),
            request: Some(request),
        };
        let send = |mut replica: ReplicaServiceClient<_>| async move { replica.forward_invoke(forwarded).await };
        match self.broker.replicas.forward(self.route, holder, send, |message| message.response).await? {
            Some(responses) => Ok(responses),
            None => self.repeat(Some(if_gone)).await,
        }
    }

    /// Answers with only the receipt, for a call that another invoke has sent. If the call is still unsent, it fails
    /// with `if_unsent`.
    async fn repeat(&self, if_unsent: Option<Error>) -> Result<Stream> {
        let permit = self.broker.journal.to_read_own(&self.caller.principal).await?;
        let receipt = Receipt::current(self.broker, &permit, self.call.receipt).await?;
        if let Some(refusal) = if_unsent.filter(|_| receipt.is_unsent()) {
            return Err(refusal);
        }
        Ok(stream::iter([Ok(pb::InvokeCallResponse { receipt: Some(receipt.unless_unknown()?), reply: None })]).boxed())
    }
}

fn refused(error: ArgumentError) -> Error {
    let reason = match error {
        ArgumentError::Invalid { .. } => Reason::ArgumentsInvalid,
        ArgumentError::Credential { .. } => Reason::ArgumentsHoldCredential,
        ArgumentError::Marker { .. } => Reason::ArgumentsHoldMarker,
    };
    Error::new(reason, format!("nothing was sent: {error}"))
}
