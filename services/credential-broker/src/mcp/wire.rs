//! Sends one JSON-RPC request to an MCP server, and waits for its response.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use custody_openapi::Rendered;
use custody_runtime::{Error, Reason, Result, background::detach};
use futures::StreamExt;
use http::{Method, StatusCode, header};
use rmcp::{
    model::{ErrorCode, ProtocolVersion},
    transport::common::http_header::{
        EVENT_STREAM_MIME_TYPE, HEADER_LAST_EVENT_ID, HEADER_MCP_METHOD, HEADER_MCP_PROTOCOL_VERSION,
        HEADER_SESSION_ID, JSON_MIME_TYPE,
    },
};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};
use sse_stream::SseByteStream;
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;
use url::Url;
use zeroize::Zeroizing;

use super::message::{Failure, Message, Wish};
use crate::{
    Broker,
    connection::Connect,
    outbound::{Outbound, Target},
    reply::{self, Answer},
    secret::InHand,
};

/// How long a server has for anything but a tool's call.
pub const PATIENCE: Duration = Duration::from_secs(20);
/// How many of a server's own requests are answered while one response is awaited.
const SERVER_REQUESTS: usize = 32;

static LAST_ID: AtomicU64 = AtomicU64::new(0);

pub type Headers = Vec<(String, Zeroizing<String>)>;

/// One member's way to one server.
#[derive(Clone)]
pub struct Line {
    server: Arc<Url>,
    pub(super) hand: Option<InHand>,
    pub(super) connect: Option<Connect>,
    pub(super) version: ProtocolVersion,
    pub(super) session_id: Option<String>,
}

/// A request that the server has received.
pub struct Sent {
    id: u64,
    pub answer: Answer,
}

pub enum Response {
    Result(Box<RawValue>),
    Failure(Failure),
    /// HTTP refused the request, with no word from the protocol.
    Http(Box<Answer>),
}

/// What a server said before its response.
#[derive(Default)]
pub struct Asides {
    pub wish: Option<Wish>,
    pub tools_changed: bool,
    requests: usize,
}

pub fn client_info() -> Value {
    json!({ "name": "custody", "version": env!("CARGO_PKG_VERSION") })
}

impl Line {
    pub fn new(server: Arc<Url>, hand: Option<InHand>, connect: Option<Connect>) -> Self {
        Self { server, hand, connect, version: ProtocolVersion::V_2026_07_28, session_id: None }
    }

    /// Sends a request. If this fails with `ReplyBroken`, the server may have received it. After any other error it has
    /// not.
    pub(super) async fn send(
        &self,
        broker: &Broker,
        method: &str,
        params: &impl Serialize,
        mut headers: Headers,
        patience: Duration,
    ) -> Result<Sent> {
        #[derive(Serialize)]
        struct Request<'a, P> {
            jsonrpc: &'a str,
            id: u64,
            method: &'a str,
            params: Params<P>,
        }
        #[derive(Serialize)]
        struct Params<P> {
            #[serde(flatten)]
            own: P,
            #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
            meta: Option<Value>,
        }
        let mut meta = None;
        if self.version.has_initialize() {
            headers.clear();
        } else {
            headers.push((HEADER_MCP_METHOD.into(), method.to_owned().into()));
            meta = Some(json!({
                "io.modelcontextprotocol/protocolVersion": self.version,
                "io.modelcontextprotocol/clientInfo": client_info(),
                "io.modelcontextprotocol/clientCapabilities": {},
            }));
        }
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        let body = serde_json::to_vec(&Request { jsonrpc: "2.0", id, method, params: Params { own: params, meta } });
        let body = body.map_err(|_| Error::internal("an MCP request cannot be written"))?;
        // The version is settled by `initialize`, so that request does not state one.
        let outbound = self.outbound(broker, Method::POST, headers, body, method != "initialize")?;
        Ok(Sent { id, answer: outbound.send(broker, patience).await? })
    }

    /// Sends a message that gets no response.
    pub(super) async fn tell(&self, broker: &Broker, message: String) -> Result<()> {
        self.outbound(broker, Method::POST, Vec::new(), message.into(), true)?.send(broker, PATIENCE).await.map(drop)
    }

    /// Ends the session, if there is one. Nothing waits for that.
    pub(super) fn close(&self, broker: &Broker) {
        let outbound = self.session_id.as_ref().map(|_| self.outbound(broker, Method::DELETE, vec![], vec![], true));
        if let Some(Ok(outbound)) = outbound {
            let broker = broker.clone();
            detach(async move { drop(outbound.send(&broker, PATIENCE).await) });
        }
    }

    fn outbound(
        &self,
        broker: &Broker,
        method: Method,
        mut headers: Headers,
        body: Vec<u8>,
        states_version: bool,
    ) -> Result<Outbound> {
        let own = [
            (header::ACCEPT.as_str(), Some(format!("{JSON_MIME_TYPE}, {EVENT_STREAM_MIME_TYPE}"))),
            (header::CONTENT_TYPE.as_str(), (!body.is_empty()).then(|| JSON_MIME_TYPE.to_owned())),
            (HEADER_MCP_PROTOCOL_VERSION, states_version.then(|| self.version.to_string())),
            (HEADER_SESSION_ID, self.session_id.clone()),
        ]
        .map(|(name, value)| Some((name.to_owned(), value?.into())));
        headers.extend(own.into_iter().flatten());
        let parts = Rendered {
            path: if self.server.path().ends_with('/') { "/" } else { "" }.to_owned(),
            query: self.server.query().unwrap_or_default().to_owned().into(),
            headers,
            body: body.into(),
        };
        let target = Target { method, server: &self.server, security: &[], repeatable: false, connect: self.connect };
        Outbound::new(broker, target, self.hand.clone(), |_| Ok(parts))
    }

    /// Reads the response to a request, of at most `most` bytes.
    pub(super) async fn hear(&self, broker: &Broker, sent: Sent, most: usize, asides: &mut Asides) -> Result<Response> {
        let Sent { id, answer } = sent;
        let status = answer.response.status();
        // The protocol's own refusals come with these two.
        if !status.is_success() && !matches!(status, StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND) {
            return Ok(Response::Http(answer.into()));
        }
        if status.is_success() && is_stream(&answer) {
            return self.listen(broker, id, answer, most, asides).await;
        }
        let media_type = answer.response.headers().get(header::CONTENT_TYPE).cloned();
        let mut body = Vec::new();
        let mut reader = reply::decoded(answer.response).await?.take(most as u64 + 1);
        reader.read_to_end(&mut body).await.map_err(|_| reply::broken("broke off"))?;
        if body.len() > most {
            return Err(too_large(most));
        }
        match Message::all_in(&body).into_iter().find(|message| message.answers(id)) {
            Some(Message { error: Some(failure), .. }) => Ok(Response::Failure(failure)),
            Some(Message { result: Some(result), .. }) if status.is_success() => Ok(Response::Result(result)),
            _ if status.is_success() => Err(reply::broken("is not MCP's response to the request")),
            _ => Ok(Response::Http(Answer::made(status, media_type, body, self.hand.clone()).into())),
        }
    }

    /// Reads events until the response comes. A server may end the stream early, and is then asked to go on from its
    /// last event. The request itself is never sent again.
    async fn listen(
        &self,
        broker: &Broker,
        id: u64,
        mut answer: Answer,
        most: usize,
        asides: &mut Asides,
    ) -> Result<Response> {
        let mut last_event = None;
        let mut pause = Duration::from_secs(1);
        loop {
            let mut body = reply::decoded(answer.response).await?.take(most as u64 + 1);
            let chunks = ReaderStream::new(&mut body);
            let mut events = Box::pin(SseByteStream::new(chunks));
            while let Some(Ok(event)) = events.next().await {
                last_event = event.id.or(last_event);
                pause = event.retry.map_or(pause, |milliseconds| Duration::from_millis(milliseconds.clamp(50, 10_000)));
                let mut response = None;
                for message in Message::all_in(event.data.unwrap_or_default().as_bytes()) {
                    match message.answers(id) {
                        true => response = Some(message),
                        false => self.note(broker, message, asides).await?,
                    }
                }
                let Some(message) = response else { continue };
                // The connection can be used again only once its stream has ended.
                drop(events);
                let drain = async move { tokio::io::copy(&mut body, &mut tokio::io::sink()).await };
                detach(tokio::time::timeout(Duration::from_secs(1), drain));
                let response = message.error.map(Response::Failure).or(message.result.map(Response::Result));
                return response.ok_or_else(|| reply::broken("has neither a result nor an error"));
            }
            drop(events);
            if body.limit() == 0 {
                return Err(too_large(most));
            }
            let ended = || reply::broken("ended before MCP's response");
            let last_event = last_event.clone().filter(|_| self.version.has_initialize()).ok_or_else(ended)?;
            tokio::time::sleep(pause).await;
            let headers = vec![(HEADER_LAST_EVENT_ID.to_owned(), last_event.into())];
            let resumed =
                async { self.outbound(broker, Method::GET, headers, vec![], true)?.send(broker, PATIENCE).await };
            let resumed =
                resumed.await.ok().filter(|answer| answer.response.status().is_success() && is_stream(answer));
            answer = resumed.ok_or_else(ended)?;
        }
    }

    /// Handles a server's notification, or answers its request.
    async fn note(&self, broker: &Broker, message: Message, asides: &mut Asides) -> Result<()> {
        let Some(method) = message.method else { return Ok(()) };
        asides.tools_changed |= method == "notifications/tools/list_changed";
        let Some(id) = message.id else { return Ok(()) };
        asides.requests += 1;
        if asides.requests > SERVER_REQUESTS {
            return Err(reply::broken("has too many requests of the server's own"));
        }
        let (field, value) = if method == "ping" {
            ("result", json!({}))
        } else {
            let wish = *asides.wish.insert(Wish::named(&method));
            let message = format!("This client is a credential broker, and cannot give {}.", wish.meaning());
            ("error", json!({ "code": ErrorCode::METHOD_NOT_FOUND, "message": message }))
        };
        let told = self.tell(broker, format!(r#"{{"jsonrpc":"2.0","id":{id},"{field}":{value}}}"#)).await;
        told.map_err(|_| reply::broken("waits for an answer that could not be sent"))
    }
}

fn is_stream(answer: &Answer) -> bool {
    let media_type = answer.response.headers().get(header::CONTENT_TYPE);
    media_type.is_some_and(|value| value.as_bytes().to_ascii_lowercase().starts_with(EVENT_STREAM_MIME_TYPE.as_bytes()))
}

fn too_large(most: usize) -> Error {
    Error::new(Reason::ReplyTooLarge, format!("the MCP server's reply is over {most} bytes; ask for less"))
        .with("maximum", most)
}
