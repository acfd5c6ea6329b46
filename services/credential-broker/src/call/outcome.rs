//! What an answer, or the lack of one, says about a call.

use custody_openapi::Effect;
use custody_proto::credential_broker::v1::CallStatus;
use custody_runtime::{Error, Reason, Result};
use http::header::RETRY_AFTER;

use crate::reply::Answer;

pub struct Outcome {
    /// The status for the call's receipt.
    pub status: CallStatus,
    pub answer: Result<Answer>,
}

impl Outcome {
    /// Judges the result of sending an HTTP request. If the server broke down or a gateway gave up, a write's outcome
    /// is unknown, since the write may have taken effect. The same holds for a 302, which some servers send after doing
    /// a write and others send instead of doing it. It also holds for a 503 with no `Retry-After`, which proxies send
    /// when a connection broke after the request.
    pub fn of_http(answer: Result<Answer>, effect: Effect) -> Self {
        let answer = match answer {
            Ok(answer) => answer,
            Err(error) if error.reason() == Reason::ReplyBroken => return Self::unanswered(error, effect),
            Err(error) => return Self { status: CallStatus::NotSent, answer: Err(error) },
        };
        let status = match (answer.response.status().as_u16(), effect) {
            (200..300 | 303, _) => CallStatus::Succeeded,
            (503, _) if answer.response.headers().contains_key(RETRY_AFTER) => CallStatus::Failed,
            (302 | 500 | 502.., Effect::Write) => CallStatus::Unknown,
            _ => CallStatus::Failed,
        };
        Self { status, answer: Ok(answer) }
    }

    /// Returns the outcome of a call that may have been received, and got no answer that can be read.
    pub fn unanswered(error: Error, effect: Effect) -> Self {
        let status = if effect == Effect::Write { CallStatus::Unknown } else { CallStatus::Failed };
        Self { status, answer: Err(error) }
    }
}
