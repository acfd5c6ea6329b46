//! Invokes a reserved call: routes it to the replica that has its secret, and builds the request that will be sent.

use std::time::{Duration, Instant};

use custody_openapi::{ArgumentError, Effect, Prepared};
use custody_proto::{
    credential_broker::v1 as pb,
    fleet::v1::{self as fleet, replica_service_client::ReplicaServiceClient},
};
use custody_runtime::{
    Error, Reason, Result,
    background::{Task, compute},
    call::{stream::Responses, token::Token},
    peers::journal::{OutsideCall, Permit, Write},
    record::audit::Resource,
};
use futures::{StreamExt, stream};
use tokio::sync::Semaphore;

use super::{
    Caller, Receipt,
    dispatch::{Ready, Request},
    records::{Reservation, Resolved},
};
use crate::{
    Broker, access,
    connection::Connect,
    mcp::{Line, ToolCall},
    outbound::{Outbound, Target},
    replica::{Replica, Route},
    secret::{self, InHand},
};

type Stream = Responses<pb::InvokeCallResponse>;

/// Parsed arguments can take forty times their length in memory, so at most two calls at once may parse arguments
/// longer than `SMALL_BYTES`.
static LARGE_ARGUMENTS: Semaphore = Semaphore::const_new(2);
const SMALL_BYTES: usize = 16 << 10;
/// The journal is asked while the call is prepared. If preparing takes longer than this, it is asked again.
const QUICK: Duration = Duration::from_millis(50);

type CallPermit = Permit<OutsideCall, Write>;

pub async fn invoke(broker: &Broker, route: Route, caller: &Caller, request: pb::InvokeCallRequest) -> Result<Stream> {
    let token = Token::shown(request.token.clone().unwrap_or_default().value);
    let tenant = broker.tenant_id(caller.principal.tenant()).await?;
    let Some(call) = Reservation::find(&broker.db, tenant, caller.digest(&token)).await? else {
        let remedy = "this caller was given no such token; invoke as the workload, and the member or claim, that last reserved the call";
        return Err(deny(broker, caller, Resource::Tenant, Error::new(Reason::CallTokenInvalid, remedy)).await);
    };
    let invocation = Invocation { broker, route, caller, call };
    if !invocation.call.is_unsent {
        return invocation.repeat(None).await;
    }
    invocation.start(request).await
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
    async fn start(self, mut request: pb::InvokeCallRequest) -> Result<Stream> {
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
        // A call with a member's credential is never forwarded, so only this replica asks about it.
        let early = call.credential.map(|_| (Instant::now(), Task::start(self.ask())));
        let resolved = match call.resolve(broker, &self.caller.principal).await {
            Ok(resolved) => resolved,
            Err(error) if error.is_outage() => return Err(error),
            Err(refusal) => return Err(deny(broker, self.caller, Resource::Operation(call.operation), refusal).await),
        };
        let Resolved { offered, stored, connect } = &resolved;
        if let Some(holder) = stored.as_ref().and_then(|stored| stored.elsewhere(&broker.replicas.own)) {
            return self.forward(holder, request, secret::lost()).await;
        }

        let slot = broker.calls.take(call.tenant, call.member)?;
        let operation = offered.clone();
        let arguments = std::mem::take(&mut request.arguments);
        let parsing = if arguments.len() > SMALL_BYTES { Some(LARGE_ARGUMENTS.acquire().await) } else { None };
        let prepared = compute(move || {
            let _parsing = parsing;
            operation.catalog.document.prepare(&operation, operation.effect, &arguments).map_err(refused)
        });
        let prepared = prepared.await?;
        let (entered, invoke_lock) = entered.unzip();
        if entered.as_ref().is_some_and(|entered| entered.schema_digest != offered.digest) {
            return Err(not_entered());
        }
        let entered = entered.map(|entered| InHand { secret: entered.secret, stored: None });
        let built = self.build(&resolved, entered, &prepared, early).await;
        let (permit, request) = built.map_err(|error| Connect::explain(*connect, error))?;
        let Resolved { offered, stored, .. } = resolved;
        Ok(Ready { broker: broker.clone(), permit, call: self.call, offered, stored, invoke_lock, request }
            .dispatch(slot))
    }

    fn ask(&self) -> impl Future<Output = Result<CallPermit>> + use<> {
        let (broker, principal) = (self.broker.clone(), self.caller.principal.clone());
        let (asked, use_once) = (self.call.to_use(), self.call.use_once);
        async move { broker.journal.to_call(&principal, asked, use_once).await }
    }

    /// Builds the request, and returns it with a permit that the journal gave after every slow step.
    async fn build(
        &self,
        Resolved { offered, stored, connect }: &Resolved,
        entered: Option<InHand>,
        prepared: &Prepared,
        early: Option<(Instant, Task<CallPermit>)>,
    ) -> Result<(CallPermit, Request)> {
        let broker = self.broker;
        let mut hand = match stored {
            Some(stored) => Some(InHand::get(broker, stored.clone()).await?),
            None => entered,
        };
        let mut permit = match early.filter(|(asked, _)| asked.elapsed() < QUICK) {
            Some((_, answer)) => answer.result().await?,
            None => self.ask().await?,
        };
        let needs_secret = !offered.security.is_empty() && offered.security.iter().all(|schemes| !schemes.is_empty());
        if let Some(connect) = connect.filter(|_| needs_secret && hand.is_none()) {
            return Err(connect.lacking(&[]));
        }
        if let Some(hand) = &mut hand
            && hand.is_stale()?
        {
            hand.renew(broker).await?;
            permit = self.ask().await?;
        }
        let built = if offered.catalog.is_mcp {
            let line = Line::new(offered.server.clone(), hand, *connect);
            let call = ToolCall::new(broker, &permit, offered, line, prepared.render(None).map_err(refused)?).await;
            call.map(|(call, was_slow)| (Request::Tool(call.into()), was_slow))
        } else {
            let target = Target {
                method: offered.method.parse().map_err(|_| Error::internal("an operation has no method"))?,
                server: &offered.server,
                security: &offered.security,
                repeatable: offered.effect == Effect::Read,
                connect: *connect,
            };
            let outbound = Outbound::new(broker, target, hand, |token| prepared.render(token).map_err(refused));
            outbound.map(|outbound| (Request::Http(outbound.into()), false))
        };
        match built {
            Ok((request, true)) => Ok((self.ask().await?, request)),
            Ok((request, false)) => Ok((permit, request)),
            Err(refusal) if matches!(refusal.reason(), Reason::EgressRefused | Reason::OperationChanged) => {
                Err(access::deny(&permit, Resource::Operation(offered.id), refusal).await)
            }
            Err(error) => Err(error),
        }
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
