//! Members' sessions with MCP servers. A session belongs to one member and one secret, and holds no token.
//!
//! A session ends with the token that opened it. Some servers run its tools with that token, and a tool might return it
//! once it is no longer searched for in replies.

use std::{collections::HashSet, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use custody_runtime::{
    Error, Reason, Result,
    input::ids::{self, MemberId, TenantId},
};
use http::{StatusCode, header};
use moka::{future::Cache, policy::EvictionPolicy};
use rmcp::{model::ProtocolVersion, transport::common::http_header::HEADER_SESSION_ID};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::{sync::Mutex, time::Instant};
use url::Url;
use uuid::Uuid;

use super::{
    Line, listing, unreadable,
    wire::{Asides, PATIENCE, Response, client_info},
};
use crate::{Broker, secret};

/// The cache is weighed in tools. Each takes under 100 bytes, and a session as much as `SESSION_WEIGHT` of them.
const CACHED_TOOLS: u64 = 500_000;
const SESSION_WEIGHT: usize = 20;
const IDLE: Duration = Duration::from_secs(30 * 60);
const SESSION_ID_BYTES: usize = 1024;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub tenant: TenantId,
    pub member: MemberId,
    /// The source's id, and the time of its refresh.
    pub source: (Uuid, DateTime<Utc>),
    pub secret: Option<Uuid>,
}

/// Where a session is kept. Its lock makes concurrent calls wait for the one that opens it.
pub type Place = Arc<Mutex<Option<Session>>>;

pub struct Session {
    version: ProtocolVersion,
    id: Option<String>,
    /// The digest of the token that opened it.
    opener: Uuid,
    /// The digests of the tools that the server last listed to this member.
    tools: HashSet<[u8; 32]>,
    /// When the tools must be listed again.
    pub until: Instant,
}

pub struct Sessions(Cache<Key, (Place, usize)>);

impl Default for Sessions {
    fn default() -> Self {
        let cache = Cache::builder().eviction_policy(EvictionPolicy::lru()).max_capacity(CACHED_TOOLS);
        Self(cache.weigher(|_, (_, tools): &(Place, usize)| (SESSION_WEIGHT + tools) as u32).time_to_idle(IDLE).build())
    }
}

impl Sessions {
    /// Returns the place of a session. `tools` is how many the source has.
    pub(super) async fn place(&self, key: Key, tools: usize) -> Place {
        self.0.get_with(key, async { (Place::default(), tools) }).await.0
    }
}

/// Returns the challenge with which a server refuses a caller who has no token, if it does.
pub async fn challenge(broker: &Broker, server: Arc<Url>) -> Result<Option<String>> {
    let line = Line::new(server, None, None);
    let sent = line.send(broker, "server/discover", &json!({}), Vec::new(), PATIENCE).await.map_err(before_the_call)?;
    let challenges = sent.answer.response.headers().get_all(header::WWW_AUTHENTICATE).iter();
    let challenges = Vec::from_iter(challenges.filter_map(|value| value.to_str().ok()));
    Ok((!challenges.is_empty()).then(|| challenges.join(", ")))
}

impl Line {
    /// Puts the line in the session at `place`, and checks that the server still offers the member the tool with this
    /// digest. Returns whether that took a request, or a wait for one.
    pub(super) async fn join(&mut self, broker: &Broker, place: &Place, tool: &[u8; 32]) -> Result<bool> {
        let (mut kept, waited) = match place.try_lock() {
            Ok(kept) => (kept, false),
            Err(_) => (place.lock().await, true),
        };
        let mut opener = None;
        let mut is_stale = true;
        if let Some(session) = &*kept
            && (session.id.is_none() || session.opener == self.token_digest()?)
        {
            (self.version, self.session_id) = (session.version.clone(), session.id.clone());
            (opener, is_stale) = (Some(session.opener), session.until <= Instant::now());
        }
        if is_stale {
            *kept = Some(self.list_in_session(broker, opener).await?);
        }
        if kept.as_ref().is_some_and(|session| session.tools.contains(tool)) {
            return Ok(is_stale || waited);
        }
        let remedy = "the MCP server does not offer this member the tool as it was approved; an administrator must \
                      refresh the source, and review and approve the tool again";
        Err(Error::new(Reason::OperationChanged, remedy))
    }

    /// Lists the tools in the line's session, which `opener` opened. It opens another if there is none, if the server
    /// has ended it, or if the token changes meanwhile.
    async fn list_in_session(&mut self, broker: &Broker, mut opener: Option<Uuid>) -> Result<Session> {
        for _ in 0..3 {
            let is_new = opener.is_none();
            if is_new {
                self.open(broker).await?;
            }
            let opener = opener.take().map_or_else(|| self.token_digest(), Ok)?;
            match listing::list(broker, self).await {
                Ok(listed) if self.session_id.is_none() || opener == self.token_digest()? => {
                    return Ok(Session {
                        version: self.version.clone(),
                        id: self.session_id.clone(),
                        opener,
                        tools: listed.into_iter().map(|tool| tool.digest).collect(),
                        until: Instant::now() + broker.settings.tools_lifetime,
                    });
                }
                Err(error) if is_new || error.reason() != Reason::SourceUnreadable => return Err(error),
                _ => {}
            }
        }
        Err(unreadable("it keeps refusing new tokens"))
    }

    fn token_digest(&self) -> Result<Uuid> {
        let bundle = self.hand.as_ref().map(|hand| hand.secret.open()).transpose()?.unwrap_or_default();
        Ok(ids::hashed(&[bundle.token().unwrap_or_default().as_bytes()]))
    }

    /// Agrees on a version with the server. One that does not know the stateless protocol gets a session.
    pub(super) async fn open(&mut self, broker: &Broker) -> Result<()> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Agreed {
            supported_versions: Vec<ProtocolVersion>,
            protocol_version: Option<ProtocolVersion>,
        }
        let agreed = |result: &RawValue| serde_json::from_str::<Agreed>(result.get()).unwrap_or_default();

        (self.version, self.session_id) = (ProtocolVersion::V_2026_07_28, None);
        match self.ask(broker, "server/discover", json!({})).await {
            Ok((result, _)) if agreed(&result).supported_versions.contains(&self.version) => return Ok(()),
            Err(error) if error.reason() != Reason::SourceUnreadable => return Err(error),
            _ => self.version = ProtocolVersion::LATEST_WITH_INITIALIZE,
        }
        let params = json!({ "protocolVersion": self.version, "capabilities": {}, "clientInfo": client_info() });
        let (result, session_id) = self.ask(broker, "initialize", params).await?;
        let version = agreed(&result).protocol_version.filter(|it| ProtocolVersion::KNOWN_VERSIONS.contains(it));
        self.version = version.ok_or_else(|| unreadable("it speaks no version of MCP that the broker knows"))?;
        self.session_id = session_id;
        let ready = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
        self.tell(broker, ready.to_string()).await.map_err(before_the_call)
    }

    /// Sends a request that changes nothing, and returns its result and any session id. If the server refuses the
    /// token, the request is sent once more with a new one.
    pub(super) async fn ask(
        &mut self,
        broker: &Broker,
        method: &str,
        params: Value,
    ) -> Result<(Box<RawValue>, Option<String>)> {
        let mut may_renew = true;
        loop {
            let exchange = async {
                let sent = self.send(broker, method, &params, Vec::new(), PATIENCE).await?;
                let id = sent.answer.response.headers().get(HEADER_SESSION_ID).and_then(|id| id.to_str().ok());
                let id = id.filter(|id| id.len() <= SESSION_ID_BYTES).map(String::from);
                Ok((self.hear(broker, sent, listing::BYTES, &mut Asides::default()).await?, id))
            };
            let exchanged = tokio::time::timeout(PATIENCE, exchange).await;
            let exchanged = exchanged.map_err(|_| unreadable("it did not answer in time"))?;
            let answer = match exchanged.map_err(before_the_call)? {
                (Response::Result(result), id) => return Ok((result, id)),
                (Response::Failure(failure), _) => {
                    return Err(unreadable(format!("it answered {method} with the error {}", failure.code.0)));
                }
                (Response::Http(answer), _) => *answer,
            };
            let status = answer.response.status();
            let renewed = if std::mem::take(&mut may_renew) { answer.check_authorization(broker).await? } else { None };
            match (renewed, status) {
                (Some(hand), _) => self.hand = Some(hand),
                (None, StatusCode::UNAUTHORIZED) => return Err(secret::needed("the MCP server refused the secret")),
                (None, _) if status.is_redirection() => {
                    return Err(unreadable(format!("it answered {status}; register the URL that it redirects to")));
                }
                (None, _) => return Err(unreadable(format!("it answered {method} with {status}"))),
            }
        }
    }
}

/// Rewords a failure that would otherwise say that the call itself may have been sent.
fn before_the_call(error: Error) -> Error {
    if matches!(error.reason(), Reason::ReplyBroken | Reason::ReplyTooLarge) { unreadable(error) } else { error }
}
