//! gRPC channels that use the latest certificates for each new connection.

use std::{error::Error, time::Duration};

use anyhow::{Context, Result, ensure};
use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioIo};
use rustls::pki_types::ServerName;
use tokio_rustls::TlsConnector;
use tonic::{
    ConnectError,
    transport::{Channel, Endpoint, Uri},
};
use tower::{ServiceExt, service_fn};

use crate::{Identity, Reloading};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Connects when first used. The server must prove `name`, or else the endpoint's host.
pub fn channel(endpoint: Endpoint, name: Option<&str>, identity: Reloading<Identity>) -> Result<Channel> {
    ensure!(endpoint.uri().scheme_str() == Some("https"), "it must be an https:// URL");
    let name = name.or(endpoint.uri().host()).unwrap_or_default().trim_matches(['[', ']']);
    let name = ServerName::try_from(name.to_owned()).with_context(|| format!("{name:?} is not a host's name"))?;
    let patience = endpoint.get_connect_timeout().unwrap_or(CONNECT_TIMEOUT);
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connector = service_fn(move |uri: Uri| {
        let tcp = tcp.clone();
        let name = name.clone();
        let identity = identity.clone();
        let connect = async move {
            // Ignore a failed reload, as when the files are halfway through a renewal: the last good pair stays in use.
            let _ = identity.refresh();
            let socket = tcp.oneshot(uri).await?.into_inner();
            let stream = TlsConnector::from(identity.current().client.clone()).connect(name, socket).await?;
            Ok::<_, Box<dyn Error + Send + Sync>>(TokioIo::new(stream))
        };
        async move {
            let connected = tokio::time::timeout(patience, connect).await;
            connected.unwrap_or_else(|_| Err("the connection timed out".into())).map_err(ConnectError)
        }
    });
    Ok(Channel::new(connector, endpoint))
}
