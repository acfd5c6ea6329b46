//! What every call passes, in order: workload, role, tenant, rate, load, deadline, size, handler.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc};

use custody_proto::wire::server::Route;
use futures::FutureExt;
use governor::{DefaultKeyedRateLimiter, Quota, clock::Clock};
use heck::ToShoutySnakeCase;
use hyper::body::Incoming;
use opentelemetry::{KeyValue, global, metrics::Histogram};
use prost_reflect::MethodDescriptor;
use tokio::time::Instant;
use tonic::{Code, Status, body::Body, service::Routes};
use tower::ServiceExt;
use tracing::{Instrument, Span, field::Empty};

use super::{
    methods::{Admits, Methods},
    unread, weigh,
};
use crate::{
    Error, Reason, Result, Role,
    call::{
        caller::{Principal, Workload},
        deadline,
        holder::Holder,
        load::Budget,
    },
    error,
    input::{
        limits::{self, Limits},
        names::TenantName,
    },
    observe::telemetry,
};

type Response = http::Response<Body>;

/// Past this many tenants with a recent call, the rate limiter forgets the idle ones.
const RATES_KEPT: usize = 10_000;

pub(super) struct Gate {
    routes: HashMap<&'static str, Route>,
    health: Routes,
    methods: Methods,
    limits: Arc<Limits>,
    rates: DefaultKeyedRateLimiter<TenantName>,
    calls: Budget,
    bytes: Budget,
    unread: Budget,
    durations: Histogram<f64>,
}

impl Gate {
    pub fn new(routes: Vec<Route>, health: Routes, methods: Methods, limits: Arc<Limits>) -> Self {
        let durations = global::meter("custody")
            .f64_histogram("rpc.server.call.duration")
            .with_unit("s")
            .with_boundaries(vec![0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0])
            .build();
        let rates = DefaultKeyedRateLimiter::keyed(Quota::per_second(limits.tenant_rate));
        let calls = Budget::new("limits.in_flight", limits.in_flight);
        let bytes = Budget::new("limits.in_flight_bytes", limits.in_flight_bytes);
        let unread = Budget::new("limits.unread_bytes", limits.unread_bytes);
        let routes = routes.into_iter().map(|route| (route.path, route)).collect();
        Self { routes, health, methods, rates, calls, bytes, unread, limits, durations }
    }

    /// Checks, runs and measures one call. A stream is measured, and counts as in flight, only until it opens.
    pub async fn handle(&self, workload: Option<Arc<Workload>>, request: http::Request<Incoming>) -> Response {
        let started = Instant::now();
        let uri = request.uri().clone();
        let request = tonic::Request::from_http(request);
        let method = self.methods.find(uri.path());
        let name = method.map_or("unknown", |(name, _)| name);
        let span = tracing::info_span!(
            "call",
            otel.name = name,
            otel.kind = "server",
            otel.status_code = Empty,
            rpc.system.name = "grpc",
            workload = workload.as_ref().map(|workload| tracing::field::display(workload.id)),
            trace_id = Empty,
            reason = Empty,
        );
        telemetry::continue_trace(&span, request.metadata());

        let call = self.call(workload, method.map(|(_, admits)| admits), uri, request);
        let (response, reason) = match call.instrument(span.clone()).await {
            Ok(response) => (response, None),
            Err(error) => (Status::from(error.clone()).into_http(), Some(error.reason())),
        };
        self.observe(&span, name, reason, started);
        response
    }

    async fn call(
        &self,
        workload: Option<Arc<Workload>>,
        admits: Option<&Admits>,
        uri: http::Uri,
        request: tonic::Request<Incoming>,
    ) -> Result<Response> {
        let workload = workload.ok_or_else(|| {
            let remedy = "the certificate must hold exactly one SPIFFE URI, listed under `workloads` in the settings";
            Error::new(Reason::WorkloadUnknown, remedy)
        })?;
        let (metadata, mut extensions, body) = request.into_parts();
        let mut holder = Holder::Workload(workload.id);
        let (_slot, method) = match admits.ok_or_else(method_unknown)? {
            Admits::AnyWorkload => (None, None),
            Admits::Roles(roles, method) => {
                admit(workload.role, roles)?;
                if matches!(workload.role, Role::Gateway | Role::Worker) {
                    crate::store::epoch::refuse_if_restoring()?;
                    if let Some(principal) = Principal::named(&workload, &metadata)? {
                        self.count_toward_rate(principal.tenant())?;
                        holder = Holder::Tenant(principal.tenant().clone());
                        extensions.insert(principal);
                    }
                } else if workload.role != Role::Operator {
                    holder = Holder::received(&metadata);
                }
                (Some(self.calls.take(&holder, 1)?), Some(method))
            }
        };
        extensions.insert(workload);

        let timeout = metadata.get("grpc-timeout").and_then(|value| deadline::parse_timeout(value.to_str().ok()?));
        let mut request = http::Request::new(body);
        (*request.method_mut(), *request.uri_mut()) = (http::Method::POST, uri);
        (*request.headers_mut(), *request.extensions_mut()) = (metadata.into_headers(), extensions);
        // An upload has no default deadline. Its handler ends it if it stalls.
        if timeout.is_none() && method.is_some_and(MethodDescriptor::is_client_streaming) {
            return self.dispatch(method, &holder, request).await;
        }
        let deadline = Instant::now() + timeout.unwrap_or(self.limits.default_deadline);
        deadline::until(deadline, self.dispatch(method, &holder, request)).await
    }

    async fn dispatch(
        &self,
        method: Option<&MethodDescriptor>,
        holder: &Holder,
        request: http::Request<Incoming>,
    ) -> Result<Response> {
        let (head, body) = request.into_parts();
        let (body, _share) = match method {
            Some(method) if method.is_client_streaming() => {
                let bytes = self.bytes.clone();
                let holder = holder.clone();
                (
                    weigh::stream(self.limits.clone(), method.input(), body, move |length| bytes.take(&holder, length)),
                    None,
                )
            }
            Some(method) => {
                weigh::request(&self.limits, method.input(), body, |length| self.bytes.take(holder, length)).await?
            }
            None => (Body::new(body), None),
        };
        let request = http::Request::from_parts(head, body);
        let handled = AssertUnwindSafe(holder.clone().doing(self.route(request))).catch_unwind().await;
        let response = handled.map_err(|_| Error::internal("a handler panicked"))?;
        match Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok) {
            None => Ok(match method.filter(|method| self.methods.may_refuse_response(method)) {
                Some(method) => response.map(|body| self.bound_unread(body, method.clone(), holder.clone())),
                None => response,
            }),
            Some(status) => match Error::decode(&status) {
                Some(error) => Err(error),
                // The health protocol's own answer for a name that it does not know.
                None if status.code() == Code::NotFound => Ok(response),
                None => Err(self.explain(&status)),
            },
        }
    }

    async fn route(&self, request: http::Request<Body>) -> Response {
        if let Some(route) = self.routes.get(request.uri().path()) {
            return route.serve(request, self.limits.request_bytes).await;
        }
        let is_health = request.uri().path().starts_with("/grpc.health.");
        let Ok(response) =
            if is_health { self.health.clone() } else { self.methods.reflection() }.oneshot(request).await;
        response
    }

    /// Applies `limits.unread_bytes` to a response body. The call has already been measured as a success, so a refusal
    /// is measured as a separate call.
    fn bound_unread(&self, body: Body, method: MethodDescriptor, holder: Holder) -> Body {
        let budget = self.unread.clone();
        let durations = self.durations.clone();
        unread::bound(body, move |length| {
            budget.take(&holder, length).inspect_err(|error| {
                let name = format!("{}/{}", method.parent_service().full_name(), method.name());
                durations.record(0.0, &labels(&name, Some(error.reason())));
                tracing::info!(rpc = name, "a response was refused, since too many are unread");
            })
        })
    }

    /// Converts an error that tonic returned before any handler ran into one that has a reason.
    fn explain(&self, status: &Status) -> Error {
        match status.code() {
            Code::OutOfRange => limits::exceeded(&"request", "is over", "request_bytes", self.limits.request_bytes),
            _ => Error::malformed(),
        }
    }

    fn count_toward_rate(&self, tenant: &TenantName) -> Result<()> {
        if self.rates.len() > RATES_KEPT {
            self.rates.retain_recent();
        }
        self.rates.check_key(tenant).map_err(|denied| {
            let rate = self.limits.tenant_rate;
            let message = format!("the tenant is over limits.tenant_rate, {rate} calls a second; call again shortly");
            Error::new(Reason::RateLimited, message).retry_after(denied.wait_time_from(self.rates.clock().now()))
        })
    }

    fn observe(&self, span: &Span, method: &str, reason: Option<Reason>, started: Instant) {
        let elapsed = started.elapsed();
        let outcome = reason.map_or("OK", Reason::wire_name);
        self.durations.record(elapsed.as_secs_f64(), &labels(method, reason));
        let micros = elapsed.as_micros() as u64;
        if reason.is_none() {
            return span.in_scope(|| tracing::debug!(micros, "a call succeeded"));
        }
        span.record("reason", outcome).record("otel.status_code", "error");
        span.in_scope(|| tracing::info!(micros, "a call failed"));
    }
}

fn labels(method: &str, reason: Option<Reason>) -> [KeyValue; 3] {
    [
        KeyValue::new("rpc.method", method.to_owned()),
        KeyValue::new("reason", reason.map_or("OK", Reason::wire_name)),
        KeyValue::new("rpc.response.status_code", code_name(reason.map_or(Code::Ok, error::code))),
    ]
}

fn admit(role: Role, admitted: &[Role]) -> Result<()> {
    if admitted.contains(&role) {
        return Ok(());
    }
    let admitted = admitted.iter().copied().map(Role::name).collect::<Vec<_>>().join(", ");
    let message = format!("this workload has the role {}, and this RPC admits only: {admitted}", role.name());
    Err(Error::new(Reason::RoleNotAdmitted, message))
}

/// Returns the code's name as gRPC's specification spells it, such as `DEADLINE_EXCEEDED`.
fn code_name(code: Code) -> String {
    format!("{code:?}").to_shouty_snake_case()
}

fn method_unknown() -> Error {
    Error::new(Reason::MethodUnknown, "this service has no such RPC; check the address and the release")
}
