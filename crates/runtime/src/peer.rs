//! Calls to the fleet's other services.

use std::time::Duration;

use anyhow::{Context, ensure};
use tonic::{
    Request, Response, Status,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, ClientTlsConfig, Endpoint},
};

use crate::{Error, Reason, Result, deadline, settings::Tls, telemetry};

/// A connection that carries the deadline and the trace of the work in hand.
pub type Peer = InterceptedService<Channel, Propagate>;

#[derive(Clone)]
pub struct Propagate;

impl Interceptor for Propagate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.set_timeout(deadline::remaining());
        telemetry::inject(request.metadata_mut());
        Ok(request)
    }
}

/// Connects when first used, so services start in any order.
pub(crate) fn connect(setting: &str, url: Option<&str>, tls: &Tls) -> anyhow::Result<Peer> {
    connect_with(setting, url.with_context(|| format!("{setting} is required"))?, tls.client()?)
}

pub fn connect_with(setting: &str, url: &str, tls: ClientTlsConfig) -> anyhow::Result<Peer> {
    ensure!(url.starts_with("https://"), "{setting} must be an https:// URL");
    let channel = Endpoint::from_shared(url.to_owned())
        .with_context(|| format!("{setting} is not a URL"))?
        .tls_config(tls)
        .with_context(|| format!("{setting} cannot be used with TLS"))?
        .connect_timeout(Duration::from_secs(3))
        .http2_keep_alive_interval(Duration::from_secs(10))
        .keep_alive_timeout(Duration::from_secs(10))
        .connect_lazy();
    Ok(InterceptedService::new(channel, Propagate))
}

/// A peer's verdict on our caller's request goes back to them. Any other failure is no answer.
pub fn answer<T>(peer: &'static str, reply: Result<Response<T>, Status>) -> Result<T> {
    let status = match reply {
        Ok(response) => return Ok(response.into_inner()),
        Err(status) => status,
    };
    let error = Error::decode(&status);
    let reason = error.as_ref().map(Error::reason);
    match error {
        Some(error) if concerns_the_caller(error.reason()) => Err(error),
        _ => {
            tracing::warn!(peer, code = ?status.code(), reason = reason.map(Reason::wire_name), "no answer from a peer");
            Err(Error::new(Reason::PeerUnavailable, format!("the {peer} service did not answer; call again")))
        }
    }
}

fn concerns_the_caller(reason: Reason) -> bool {
    // The reasons from TENANT_NOT_FOUND on are about resources, not about the call that carried them.
    reason >= Reason::TenantNotFound || matches!(reason, Reason::RequestIdReused | Reason::DeadlineExceeded)
}
