//! Sends any request to one of a binding's paths.

use custody_openapi::{Rendered, headers};
use custody_proto::{credential_broker::v1 as pb, fleet::v1 as fleet, journal::v1 as journal};
use custody_runtime::{
    Error, Reason, Result,
    call::{
        caller::Principal,
        stream::{self, Responses},
    },
    input::ids::{self, MemberId, TenantId},
    record::audit::Resource,
};
use http::Method;
use url::Url;
use uuid::Uuid;

use super::{Binding, is_plain_path, not_found};
use crate::{
    Broker, access,
    outbound::{Outbound, Target},
    replica::Route,
    secret::{self, InHand},
};

const METHODS: [Method; 7] =
    [Method::POST, Method::GET, Method::PUT, Method::PATCH, Method::DELETE, Method::HEAD, Method::OPTIONS];
const HEADERS: usize = 100;

/// Sends a request through a binding. `principal` is `None` when retrieval calls an embedding provider, which it does
/// for no member.
pub async fn call(
    broker: &Broker,
    route: Route,
    principal: Option<Principal>,
    request: pb::CallBindingRequest,
) -> Result<Responses<pb::CallBindingResponse>> {
    let id = ids::parse("binding_id", &request.binding_id)?;
    let (method, parts) = parse(&request)?;
    let room = ids::parse_optional("conversation_id", &request.conversation_id)?;
    let ask = async || match &principal {
        Some(principal) => broker.journal.to_call(principal, to_use(id, room), false).await.map(Some),
        None => Ok(None),
    };
    let permit = ask().await?;
    let (tenant, member) = match &permit {
        Some(permit) => (permit.tenant, permit.member),
        None => (TenantId::parse("tenant_id", &request.tenant_id)?, MemberId(Uuid::nil())),
    };
    let binding = Binding::find(&mut broker.db.begin(tenant).await?, id).await?.ok_or_else(not_found)?;
    if !binding.paths.iter().any(|allowed| covers(allowed, &parts.path)) {
        let refusal =
            Error::new(Reason::CredentialNotBound, "the path is not one of the binding's; an operator can add it");
        let Some(permit) = permit else { return Err(refusal) };
        return Err(access::deny(&permit, Resource::Binding(id), refusal).await);
    }

    let stored = binding.stored();
    if let Some(holder) = stored.as_ref().and_then(|stored| stored.elsewhere(&broker.replicas.own)) {
        let forwarded = fleet::ForwardBindingCallRequest {
            principal: principal.as_ref().map(Principal::forward),
            request: Some(request),
        };
        let send = |mut replica: fleet::replica_service_client::ReplicaServiceClient<_>| async move {
            replica.forward_binding_call(forwarded).await
        };
        return broker
            .replicas
            .forward(route, holder, send, |message| message.response)
            .await?
            .ok_or_else(secret::lost);
    }
    let slot = broker.calls.take(tenant, member)?;
    let mut hand = None;
    if let Some(stored) = stored {
        let hand = hand.insert(InHand::get(broker, stored).await?);
        if hand.is_stale()? {
            hand.renew(broker).await?;
            ask().await?;
        }
    }
    let server = Url::parse(&binding.destination).map_err(|_| Error::internal("a destination is not a URL"))?;
    let target = Target { method, server: &server, security: &[], repeatable: true, connect: None };
    let outbound = Outbound::new(broker, target, hand, |_| Ok(Rendered { body: request.body.into(), ..parts }))?;

    let broker = broker.clone();
    Ok(stream::spawn(slot, |sender| async move {
        crate::counters::BINDING_CALLS.add(1);
        let answer = tokio::select! {
            () = sender.closed() => return Ok(()),
            answer = outbound.send(&broker, broker.settings.reply_timeout) => answer?,
        };
        answer.relay(&broker, &sender, |reply| pb::CallBindingResponse { reply: Some(reply) }).await
    }))
}

fn to_use(id: Uuid, room: Option<Uuid>) -> journal::Use {
    journal::Use {
        resource: Some(journal::Resource {
            kind: journal::ResourceKind::ModelBinding.into(),
            id: id.to_string(),
            ..Default::default()
        }),
        effect: journal::Effect::Invoke.into(),
        credential_id: String::new(),
        conversation_id: ids::text_or_empty(room),
    }
}

/// Checks and parses everything in the request but its body.
fn parse(request: &pb::CallBindingRequest) -> Result<(Method, Rendered)> {
    let named = |method: &Method| request.method.is_empty() || request.method.eq_ignore_ascii_case(method.as_str());
    let method = METHODS
        .into_iter()
        .find(named)
        .ok_or_else(|| Error::invalid("method", "must be GET, POST, PUT, PATCH, DELETE, HEAD or OPTIONS"))?;
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    if !is_plain_path(path) || !query.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'#') {
        return Err(Error::invalid(
            "path",
            "must start with /, be percent-encoded, and have no `.` or `..` as a segment",
        ));
    }
    // The caller supplies the body, so they may also set the two headers that describe it.
    let describes_body =
        |name: &str| ["content-type", "content-encoding"].iter().any(|own| own.eq_ignore_ascii_case(name));
    let is_settable =
        |name: &str| describes_body(name) || !headers::is_the_brokers(name) && !headers::is_forbidden(name);
    if request.headers.len() > HEADERS || !request.headers.iter().all(|header| is_settable(&header.name)) {
        let problem =
            format!("must be at most {HEADERS}, and none such as Authorization, Cookie, Host, Range or Content-Length");
        return Err(Error::invalid("headers", problem));
    }
    let headers = request.headers.iter().map(|header| (header.name.clone(), header.value.clone().into())).collect();
    Ok((method, Rendered { path: path.to_owned(), query: query.to_owned().into(), headers, body: Default::default() }))
}

fn covers(allowed: &str, path: &str) -> bool {
    path.strip_prefix(allowed.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
