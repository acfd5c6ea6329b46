//! A third party's MCP server, whose answers a test scripts. tests/stubs has one that is made with the official SDK.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use custody_proto::credential_broker::v1::Source;
use serde_json::{Value, json};

use super::{Api, IntoResponse, Response, Seen, StatusCode, issuer::Issuer};
use crate::Fleet;

type Script = Arc<dyn Fn(&Value, &Seen) -> Response + Send + Sync>;

pub struct Behaviour {
    pub tools: Value,
    /// If false, it speaks only the protocol that begins with `initialize`.
    pub is_stateless: bool,
    pub sessions: Vec<String>,
    script: Script,
}

pub struct McpServer {
    pub api: Api,
    behaviour: Arc<Mutex<Behaviour>>,
}

pub fn tool(name: &str, properties: Value) -> Value {
    json!({ "name": name, "description": "A tool.", "inputSchema": { "type": "object", "properties": properties } })
}

/// The message that answers a request with a result.
pub fn result(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

pub fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

pub fn as_json(message: Value) -> Response {
    ([("content-type", "application/json")], message.to_string()).into_response()
}

pub fn as_events(messages: &[Value]) -> Response {
    let events = String::from_iter(messages.iter().map(|message| format!("data: {message}\n\n")));
    ([("content-type", "text/event-stream")], events).into_response()
}

impl McpServer {
    /// Starts a server with the tools `find` and `send`. With an issuer, it answers only to that one's tokens.
    pub async fn start(fleet: &Fleet, issuer: Option<&Issuer>) -> Result<Self> {
        let api = Api::start(fleet).await?;
        let mut find = tool("find", json!({ "query": { "type": "string" } }));
        find["annotations"] = json!({ "readOnlyHint": true });
        let behaviour = Arc::new(Mutex::new(Behaviour {
            tools: json!([find, tool("send", json!({ "note": { "type": "string" }, "extra": { "type": "object" } }))]),
            is_stateless: true,
            sessions: Vec::new(),
            script: Arc::new(|request, _| as_json(result(request, text("done")))),
        }));
        let (shared, url) = (behaviour.clone(), api.url.clone());
        let issuer = issuer.map(|issuer| (issuer.api.url.clone(), issuer.grants.clone()));
        api.answer(move |seen| match &issuer {
            Some((issuer, _)) if seen.target == "/about" => {
                as_json(json!({ "resource": format!("{url}/mcp"), "authorization_servers": [issuer], "scopes_supported": ["notes"] }))
            }
            _ if seen.target != "/mcp" => StatusCode::NOT_FOUND.into_response(),
            Some((_, grants)) if !grants.lock().unwrap().accepts(seen) => {
                let challenge = format!(r#"Bearer resource_metadata="{url}/about""#);
                (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
            }
            _ => shared.lock().unwrap().answer(seen),
        });
        Ok(Self { api, behaviour })
    }

    pub fn source(&self) -> Source {
        Source { mcp_url: format!("{}/mcp", self.api.url), ..Default::default() }
    }

    pub fn behaviour(&self) -> MutexGuard<'_, Behaviour> {
        self.behaviour.lock().unwrap()
    }

    /// Scripts the answer to each `tools/call`, and to each GET.
    pub fn on_call(&self, script: impl Fn(&Value, &Seen) -> Response + Send + Sync + 'static) {
        self.behaviour().script = Arc::new(script);
    }

    /// The requests that had this method.
    pub fn asked(&self, method: &str) -> Vec<Seen> {
        self.api.seen().into_iter().filter(|seen| message(seen)["method"] == method).collect()
    }
}

pub fn message(seen: &Seen) -> Value {
    seen.body.parse().unwrap_or_default()
}

impl Behaviour {
    fn answer(&mut self, seen: &Seen) -> Response {
        let request = message(seen);
        let session = seen.header("mcp-session-id");
        match request["method"].as_str() {
            Some("server/discover") if self.is_stateless => {
                as_json(result(&request, json!({ "supportedVersions": ["2026-07-28"] })))
            }
            Some("initialize") => {
                let id = uuid::Uuid::new_v4().to_string();
                self.sessions.push(id.clone());
                let agreed = result(&request, json!({ "protocolVersion": "2025-11-25" }));
                ([("mcp-session-id", id)], as_json(agreed)).into_response()
            }
            _ if !self.is_stateless && session.is_empty() => StatusCode::BAD_REQUEST.into_response(),
            _ if !self.is_stateless && self.sessions.iter().all(|id| id != session) => {
                StatusCode::NOT_FOUND.into_response()
            }
            Some("tools/list") => as_json(result(&request, json!({ "tools": self.tools }))),
            method if method == Some("tools/call") || seen.method == "GET" => (self.script)(&request, seen),
            _ => StatusCode::ACCEPTED.into_response(),
        }
    }
}
