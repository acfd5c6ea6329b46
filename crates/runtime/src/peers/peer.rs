//! Calls to the fleet's other services.

use std::{
    error::Error as StdError,
    task::{self, Poll},
    time::Duration,
};

use anyhow::Context;
use custody_proto::fleet::v1::{
    CheckAccessRequest, CheckAccessResponse, Permission, access_service_client::AccessServiceClient,
};
use custody_tls::{Identity, Reloading};
use futures::future::BoxFuture;
use http_body_util::{BodyExt, Full};
use tonic::{
    Code, ConnectError, Request, Response, Status, TimeoutExpired,
    body::Body,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};
use tower::{BoxError, Service, ServiceExt};
use uuid::Uuid;

use crate::{
    Error, Reason, Result,
    background::waiting,
    call::{caller::Principal, deadline, holder::Holder},
    observe::telemetry,
};

const RESENDS: usize = 2;

/// A connection to another service. Each call on it carries the current deadline, trace context and `Holder` (the
/// tenant or workload that the work is charged to).
pub type Peer = InterceptedService<Resend, Propagate>;

#[derive(Clone)]
pub struct Propagate;

impl Interceptor for Propagate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.set_timeout(deadline::remaining());
        telemetry::inject(request.metadata_mut());
        Holder::current().send(request.metadata_mut());
        Ok(request)
    }
}

/// Sends a call again if the connection ended before any answer came, which happens when the peer closes an old
/// connection at that moment. Every call between services is one message, and is safe to repeat.
#[derive(Clone)]
pub struct Resend(Channel);

impl Service<http::Request<Body>> for Resend {
    type Response = http::Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _: &mut task::Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let channel = self.0.clone();
        let (head, body) = request.into_parts();
        Box::pin(async move {
            let _wait = waiting(deadline::remaining());
            let message = Full::new(body.collect().await?.to_bytes());
            let send = || channel.clone().oneshot(http::Request::from_parts(head.clone(), Body::new(message.clone())));
            for _ in 0..RESENDS {
                match send().await {
                    Err(error) if was_cut(&error) => {}
                    outcome => return Ok(outcome?),
                }
            }
            Ok(send().await?)
        })
    }
}

fn was_cut(error: &(dyn StdError + 'static)) -> bool {
    !error.is::<ConnectError>() && !error.is::<TimeoutExpired>() && error.source().is_none_or(was_cut)
}

/// Makes a connection that opens when first used, so that services can start in any order. The peer's certificate must
/// be valid for `name` or, if that is `None`, for the URL's host.
pub fn connect(setting: &str, url: &str, name: Option<&str>, identity: &Reloading<Identity>) -> anyhow::Result<Peer> {
    let endpoint = Endpoint::from_shared(url.to_owned())
        .with_context(|| format!("{setting} is not a URL"))?
        .connect_timeout(Duration::from_secs(3))
        // A connection that has gone silent is dropped after this interval and timeout together.
        .http2_keep_alive_interval(Duration::from_secs(5))
        .keep_alive_timeout(Duration::from_secs(10));
    let channel = custody_tls::channel(endpoint, name, identity.clone()).context(setting.to_owned())?;
    Ok(InterceptedService::new(Resend(channel), Propagate))
}

/// Asks the journal one question and makes no permit. `resource` is needed only by a permission that takes one.
pub(crate) async fn check_access(
    journal: &Peer,
    principal: &Principal,
    permission: Permission,
    resource: Option<Uuid>,
) -> Result<CheckAccessResponse> {
    let principal = Some(principal.forward());
    let resource_id = crate::input::ids::text_or_empty(resource);
    let request = CheckAccessRequest { principal, permission: permission.into(), resource_id };
    answer("journal", AccessServiceClient::new(journal.clone()).check_access(request).await)
}

/// Unwraps a peer's reply. Our caller gets the peer's error if it is about their request, or says that the peer is too busy.
/// Any other failure becomes `PEER_UNAVAILABLE`.
pub fn answer<T>(peer: &'static str, reply: Result<Response<T>, Status>) -> Result<T> {
    let status = match reply {
        Ok(response) => return Ok(response.into_inner()),
        Err(status) => status,
    };
    let error = Error::decode(&status);
    let reason = error.as_ref().map(Error::reason);
    let was_refused = error.as_ref().is_some_and(Error::is_refusal);
    match error {
        Some(error) if concerns_the_caller(error.reason()) => Err(error),
        Some(error) if error.reason() == Reason::Overloaded => {
            Err(error.adding(&format!("the replica is the {peer} service's")))
        }
        _ => {
            tracing::warn!(peer, code = ?status.code(), reason = reason.map(Reason::wire_name), "no answer from a peer");
            let is_refusal = was_refused
                || status.code() == Code::OutOfRange
                || matches!(reason, Some(Reason::Internal | Reason::FieldInvalid | Reason::LimitExceeded));
            let error = Error::new(Reason::PeerUnavailable, format!("the {peer} service did not answer; call again"));
            Err(error.refused(is_refusal))
        }
    }
}

/// Unwraps the reply to a call that carried our caller's own fields. Unlike `answer`, it also passes on an error which says
/// that a field is invalid or too large, since that is the caller's fault.
pub fn relayed<T>(peer: &'static str, reply: Result<Response<T>, Status>) -> Result<T> {
    let refusal = reply.as_ref().err().and_then(Error::decode);
    let theirs = |error: &Error| matches!(error.reason(), Reason::FieldInvalid | Reason::LimitExceeded);
    refusal.filter(theirs).map_or_else(|| answer(peer, reply), Err)
}

/// Whether a peer's error answers our caller's request, and so goes back to them unchanged.
#[rustfmt::skip]
fn concerns_the_caller(reason: Reason) -> bool {
    use Reason::*;
    match reason {
        // These are about our own call to the peer, or about the peer's health.
        Unspecified | WorkloadUnknown | RoleNotAdmitted | TenantNotAllowed | CallerNotNamed | FieldInvalid
        | LimitExceeded | RequestMalformed | PageTokenInvalid | MethodUnknown | Overloaded | RateLimited
        | StoreUnavailable | PeerUnavailable | ShuttingDown | Internal | StreamStalled => false,
        // Our call carries the caller's request id and deadline, and is about their tenant.
        RequestIdReused | DeadlineExceeded | Restoring => true,
        // These are about something that the caller named, or about their access to it.
        TenantNotFound | TenantExists | MemberNotFound | MemberSuspended | AdministratorRequired | LastAdministrator
        | UsageViewerRequired | VersionStale | TenantMoved | ConversationNotFound | ParticipantRoleTooLow | OwnerIsFixed
        | HeadMoved | EarlierEntryMissing | NotTheAuthor | SnapshotNotFound | ParentStale | SaveExpired | ChunkMissing
        | QuotaExceeded | ArchiveInvalid | SnapshotDamaged | PathNotFound | NotAFile | RunNotFound | RunActive
        | RunEnded | ClaimInvalid | ClaimLost | NotGranted | RevisionNotGranted | ProfileForbids | OperationWithheld
        | TaskNotFound | TaskEnded | NotificationNotFound | SourceNotFound | SourceUnreadable | OperationNotFound
        | OperationChanged | CredentialNotFound | BindingNotFound | CredentialNotBound | CredentialNeeded
        | CredentialReplaced | VaultRequired | ReceiptNotFound | CallTokenInvalid | ReservationOver | ArgumentsInvalid
        | ArgumentsHoldCredential | ArgumentsHoldMarker | OutcomeUnknown | OutcomeKnown | EgressRefused
        | DestinationUnreachable | ReplyBroken | ReplyTooLarge | ItemNotFound | NotTheOwner | LinkNotFound | ItemDamaged
        | NotMountable | ProjectNotFound | ConversationHasProject | RoomOutsideProject | ProjectEventNotFound
        | BeliefNotFound | MemoryNotFound | ReferenceMissing | RerankerRequired | ProviderFailed | IndexFailed
        | OrderNotFound | OrderNotPlanned | SecondAdministratorRequired | OnHold | HoldNotFound | DeletionForbidden
        | EventNotFound | NotPassable | SourceWithdrawn | RoomLacksAccess | ExternalIdTaken | ForkIsBound
        | ConnectionNeeded | ApplicationNotFound | ApplicationNeeded | ConsentInvalid | IssuerMismatch | IssuerUnusable
        | ServerRequestRefused => true,
    }
}

/// The next message of a stream that `peer` sends.
pub async fn next<T>(peer: &'static str, stream: &mut tonic::Streaming<T>) -> Result<Option<T>> {
    answer(peer, stream.message().await.map(tonic::Response::new))
}
