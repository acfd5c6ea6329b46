//! Calls one tool, and says what came of it.

use std::collections::HashMap;

use custody_openapi::{Effect, Rendered, mcp_header_value};
use custody_proto::credential_broker::v1::CallStatus;
use custody_runtime::{Error, Reason, Result, peers::journal::Allowed};
use http::{HeaderValue, StatusCode};
use rmcp::{
    model::ErrorCode,
    transport::common::http_header::{HEADER_MCP_NAME, JSON_MIME_TYPE},
};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{json, value::RawValue};
use tokio::time::{Instant, timeout_at};

use super::{
    Line,
    message::{Failure, Wish},
    session::{Key, Place},
    wire::{Asides, Headers, Response},
};
use crate::{
    Broker,
    call::Outcome,
    connection::Connect,
    reply::{self, Answer},
    source::Offered,
};

/// A tool's result is read whole before it is passed on, so it has a lower limit than a reply that streams.
const RESULT_BYTES: usize = 16 << 20;
/// The error of 2025-11-25 by which a server wants the member sent to a URL.
const URL_ELICITATION_REQUIRED: ErrorCode = ErrorCode(-32042);
const CALL_AGAIN: &str =
    "The tool did not run, since its session or its token had ended. That is mended, so call it again.";

/// A call that has a session, and is ready to be sent.
pub struct ToolCall {
    line: Line,
    place: Place,
    /// Whether the session is for this call alone, as its secret is.
    is_single: bool,
    offered: Offered,
    params: Params,
    headers: Headers,
}

#[derive(Serialize)]
struct Params {
    name: String,
    arguments: Box<RawValue>,
}

impl ToolCall {
    /// Also returns whether this was slow, so that the journal must be asked again.
    pub async fn new(
        broker: &Broker,
        permit: &Allowed,
        offered: &Offered,
        mut line: Line,
        rendered: Rendered,
    ) -> Result<(Self, bool)> {
        let stored = line.hand.as_ref().map(|hand| hand.stored.as_ref().map(|stored| stored.id));
        let is_single = stored == Some(None);
        let place = if is_single {
            Place::default()
        } else {
            let source = offered.catalog.key;
            let key = Key { tenant: permit.tenant, member: permit.member, source, secret: stored.flatten() };
            let document = &offered.catalog.document;
            broker.sessions.place(key, document.operations().len() + document.omitted().len()).await
        };
        let was_slow = line.join(broker, &place, &offered.digest).await?;
        let arguments =
            serde_json::from_slice(&rendered.body).map_err(|_| Error::internal("arguments are not JSON"))?;
        let mut headers = rendered.headers;
        headers.push((HEADER_MCP_NAME.into(), mcp_header_value(&offered.name).into()));
        let params = Params { name: offered.name.clone(), arguments };
        Ok((Self { line, place, is_single, offered: offered.clone(), params, headers }, was_slow))
    }

    pub async fn send(mut self, broker: &Broker) -> Outcome {
        let until = Instant::now() + broker.settings.answer_timeout;
        let (mut outcome, may_have_ended) = self.try_once(broker, until).await;
        // A server runs nothing that has a refused token or names an ended session. Still, only a read is sent twice.
        match timeout_at(until, self.mend(broker, &outcome, may_have_ended)).await {
            Ok(Ok(true)) if self.offered.effect == Effect::Read => outcome = self.try_once(broker, until).await.0,
            Ok(Ok(true)) => outcome = self.failed(CallStatus::Failed, CALL_AGAIN),
            Ok(Err(error)) if !may_have_ended => outcome.answer = Err(Connect::explain(self.line.connect, error)),
            _ => {}
        }
        if self.is_single {
            self.line.close(broker);
        }
        outcome
    }

    /// Gets a new token or a new session, if the outcome shows the need. Returns whether it did.
    async fn mend(&mut self, broker: &Broker, outcome: &Outcome, may_have_ended: bool) -> Result<bool> {
        if may_have_ended {
            let old = self.line.session_id.clone();
            self.line.join(broker, &self.place, &self.offered.digest).await?;
            return Ok(self.line.session_id != old);
        }
        let Ok(answer) = &outcome.answer else { return Ok(false) };
        let Some(hand) = answer.check_authorization(broker).await? else { return Ok(false) };
        self.line.hand = Some(hand);
        self.line.join(broker, &self.place, &self.offered.digest).await?;
        Ok(true)
    }

    /// Also returns whether the server's refusal may mean that it has ended the session.
    async fn try_once(&self, broker: &Broker, until: Instant) -> (Outcome, bool) {
        let effect = self.offered.effect;
        let patience = until.saturating_duration_since(Instant::now());
        let sent = match self.line.send(broker, "tools/call", &self.params, self.headers.clone(), patience).await {
            Ok(sent) => sent,
            Err(error) => return (Outcome::of_http(Err(error), effect), false),
        };
        let is_refused = matches!(sent.answer.response.status(), StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND);
        let mut asides = Asides::default();
        let hearing = self.line.hear(broker, sent, broker.settings.reply_bytes.min(RESULT_BYTES), &mut asides);
        let response = timeout_at(until, hearing).await.unwrap_or_else(|_| Err(reply::broken("did not come in time")));
        if (is_refused || asides.tools_changed)
            && let Some(session) = &mut *self.place.lock().await
        {
            session.until = Instant::now();
        }
        let outcome = match response {
            Ok(Response::Result(result)) => self.of_result(result, asides.wish),
            Ok(Response::Failure(failure)) => self.of_failure(&failure, is_refused, asides.wish),
            Ok(Response::Http(answer)) => Outcome::of_http(Ok(*answer), effect),
            Err(error) => Outcome::unanswered(error, effect),
        };
        (outcome, is_refused && self.line.session_id.is_some())
    }

    fn of_result(&self, result: Box<RawValue>, wish: Option<Wish>) -> Outcome {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Head {
            is_error: Option<bool>,
            result_type: Option<String>,
            input_requests: Option<HashMap<String, InputRequest>>,
        }
        #[derive(Deserialize)]
        struct InputRequest {
            method: String,
        }
        let Ok(head) = serde_json::from_str::<Head>(result.get()) else {
            return Outcome::unanswered(reply::broken("is not a tool's result"), self.offered.effect);
        };
        let result = String::from(Box::<str>::from(result));
        match (head.result_type.as_deref(), head.is_error, wish) {
            (Some("input_required"), ..) => {
                let first = head.input_requests.into_iter().flatten().min_by(|a, b| a.0.cmp(&b.0));
                refused(first.map_or(Wish::Other, |(_, request)| Wish::named(&request.method)))
            }
            (Some(other), ..) if other != "complete" => {
                Outcome::unanswered(reply::broken("is not a tool's final result"), self.offered.effect)
            }
            (_, Some(true), Some(wish)) => refused(wish),
            (_, Some(true), None) => self.answered(CallStatus::Failed, result),
            _ => self.answered(CallStatus::Succeeded, result),
        }
    }

    /// `is_refused` says that HTTP's status too refused the request.
    fn of_failure(&self, failure: &Failure, is_refused: bool, wish: Option<Wish>) -> Outcome {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Missing {
            required_capabilities: HashMap<String, IgnoredAny>,
        }
        let wish = match failure.code {
            ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY => {
                let missing = failure.data.as_ref().and_then(|data| serde_json::from_str::<Missing>(data.get()).ok());
                let first = missing.and_then(|missing| missing.required_capabilities.into_keys().min());
                Some(first.map_or(Wish::Other, |name| Wish::named(&name)))
            }
            URL_ELICITATION_REQUIRED => Some(Wish::Elicitation),
            _ => wish,
        };
        if let Some(wish) = wish {
            return refused(wish);
        }
        // These say that the tool did not run. Any other is like a 500, and may have come after a write took effect.
        let not_run = [
            ErrorCode::PARSE_ERROR,
            ErrorCode::INVALID_REQUEST,
            ErrorCode::METHOD_NOT_FOUND,
            ErrorCode::INVALID_PARAMS,
        ];
        let is_known = is_refused || not_run.contains(&failure.code) || self.offered.effect == Effect::Read;
        let text = format!("MCP error {}: {}", failure.code.0, failure.message);
        self.failed(if is_known { CallStatus::Failed } else { CallStatus::Unknown }, &text)
    }

    fn failed(&self, status: CallStatus, text: &str) -> Outcome {
        self.answered(status, json!({ "content": [{ "type": "text", "text": text }], "isError": true }).to_string())
    }

    fn answered(&self, status: CallStatus, result: String) -> Outcome {
        let media_type = Some(HeaderValue::from_static(JSON_MIME_TYPE));
        Outcome { status, answer: Ok(Answer::made(StatusCode::OK, media_type, result.into(), self.line.hand.clone())) }
    }
}

fn refused(wish: Wish) -> Outcome {
    let message = format!(
        "the tool did not finish, since its server asked for {}, which the broker does not give; use another tool",
        wish.meaning()
    );
    let error = Error::new(Reason::ServerRequestRefused, message).with("request", wish.word());
    Outcome { status: CallStatus::Failed, answer: Err(error) }
}
