//! A third party's API, on loopback. It serves its document, and records every other request.

mod document;
pub mod issuer;
pub mod mcp;

use std::{
    collections::HashMap,
    convert::Infallible,
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::Result;
pub use axum::response::{IntoResponse, Response};
use axum::{
    body::{Body, to_bytes},
    extract::Request,
    serve::{Listener, ListenerExt},
};
use custody_proto::credential_broker::v1::{Binding, Source};
pub use document::document;
use futures::{Stream, StreamExt};
pub use http::StatusCode;
use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{Fleet, eventually};

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// The path and the query.
    pub target: String,
    pub headers: http::HeaderMap,
    pub body: String,
}

impl Seen {
    /// Returns a header's value, or the empty string if it is missing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap_or_default())
    }

    pub fn form(&self) -> HashMap<String, String> {
        url::form_urlencoded::parse(self.body.as_bytes()).into_owned().collect()
    }
}

/// Chooses the response to a request. If it returns `None`, the request hangs.
type Answers = Arc<dyn Fn(&Seen) -> Option<Response> + Send + Sync>;

struct State {
    document: String,
    seen: Vec<Seen>,
    answers: Answers,
    delay: Duration,
}

pub struct Api {
    /// The API's origin.
    pub url: String,
    state: Arc<Mutex<State>>,
    server: JoinHandle<()>,
}

impl Api {
    /// Starts the API on HTTPS, with a certificate from the fleet's CA.
    pub async fn start(fleet: &Fleet) -> Result<Self> {
        Self::secure(fleet, false).await
    }

    /// Starts the API on HTTPS. If `mutual` is set, clients too must show a certificate from the fleet's CA.
    pub async fn secure(fleet: &Fleet, mutual: bool) -> Result<Self> {
        let own = fleet.issue("api", &[])?;
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(&own.ca)?)?;
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = if mutual {
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier);
        let config = config.with_single_cert(
            vec![CertificateDer::from_pem_file(&own.certificate)?],
            PrivateKeyDer::from_pem_file(&own.key)?,
        )?;
        Self::serve("https", Secure(TcpListener::bind("127.0.0.1:0").await?, Arc::new(config).into()))
    }

    /// Starts an OAuth token endpoint. Its answers hold `access-1` and `refresh-1`, then `access-2`, and so on.
    pub async fn issuer(fleet: &Fleet) -> Result<Self> {
        let issuer = Self::start(fleet).await?;
        let count = AtomicUsize::new(1);
        issuer.answer(move |_| {
            let number = count.fetch_add(1, Ordering::SeqCst);
            let access = format!("access-{number}");
            let refresh = format!("refresh-{number}");
            json!({ "access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": "3600" })
                .to_string()
        });
        Ok(issuer)
    }

    /// Starts the API on plain HTTP. `address` must be a loopback address.
    pub async fn cleartext(address: &str) -> Result<Self> {
        Self::serve("http", TcpListener::bind((address, 0)).await?.tap_io(|socket| drop(socket.set_nodelay(true))))
    }

    fn serve(scheme: &str, listener: impl Listener<Addr = SocketAddr>) -> Result<Self> {
        let answers: Answers = Arc::new(|_| Some("done".into_response()));
        let state = Arc::new(Mutex::new(State {
            document: document().to_string(),
            seen: Vec::new(),
            answers,
            delay: Duration::ZERO,
        }));
        let url = format!("{scheme}://{}", listener.local_addr()?);
        let shared = state.clone();
        let routes = axum::Router::new().fallback(move |request| answer(shared.clone(), request));
        Ok(Self { url, state, server: tokio::spawn(async { drop(axum::serve(listener, routes).await) }) })
    }

    pub fn source(&self) -> Source {
        Source { document_url: format!("{}/openapi.json", self.url), ..Default::default() }
    }

    /// Returns a binding that reaches this API's paths under `/v1`.
    pub fn binding(&self, name: &str) -> Binding {
        Binding { name: name.into(), destination: self.url.clone(), paths: vec!["/v1".into()], ..Default::default() }
    }

    pub fn publish(&self, document: impl ToString) {
        self.state.lock().unwrap().document = document.to_string();
    }

    pub fn answer<R: IntoResponse>(&self, answers: impl Fn(&Seen) -> R + Send + Sync + 'static) {
        self.state.lock().unwrap().answers = Arc::new(move |seen| Some(answers(seen).into_response()));
    }

    /// Delays each later answer by this long.
    pub fn delay(&self, delay: Duration) {
        self.state.lock().unwrap().delay = delay;
    }

    pub fn hang(&self) {
        self.state.lock().unwrap().answers = Arc::new(|_| None);
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.state.lock().unwrap().seen.clone()
    }

    pub fn last(&self) -> Seen {
        self.seen().pop().expect("a request should have come")
    }

    pub async fn has_seen(&self, count: usize) -> Result<()> {
        eventually("the mock has its requests", async || Ok((self.seen().len() >= count).then_some(()))).await
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn answer(state: Arc<Mutex<State>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    if head.uri.path() == "/openapi.json" {
        return state.lock().unwrap().document.clone().into_response();
    }
    let body = String::from_utf8_lossy(&to_bytes(body, usize::MAX).await.unwrap_or_default()).into_owned();
    let seen = Seen { method: head.method.to_string(), target: head.uri.to_string(), headers: head.headers, body };
    let (answers, delay) = {
        let mut state = state.lock().unwrap();
        state.seen.push(seen.clone());
        (state.answers.clone(), state.delay)
    };
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    match answers(&seen) {
        Some(response) => response,
        None => std::future::pending().await,
    }
}

/// A body in which each item is a chunk.
pub fn chunked(chunks: impl Stream<Item = Vec<u8>> + Send + 'static) -> Body {
    Body::from_stream(chunks.map(Ok::<_, Infallible>))
}

struct Secure(TcpListener, TlsAcceptor);

impl Listener for Secure {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (socket, address) = Listener::accept(&mut self.0).await;
            drop(socket.set_nodelay(true));
            if let Ok(stream) = self.1.accept(socket).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
