//! The JSON-RPC messages that a server sends. Results stay as their own text, so that nothing in them is lost or
//! rounded.

use rmcp::model::ErrorCode;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct Message {
    pub id: Option<Box<RawValue>>,
    pub method: Option<String>,
    pub result: Option<Box<RawValue>>,
    pub error: Option<Failure>,
}

impl Message {
    /// Reads one message, or a batch as 2025-03-26 allows. Anything else gives none.
    pub fn all_in(json: &[u8]) -> Vec<Self> {
        let is_batch = json.trim_ascii_start().starts_with(b"[");
        if is_batch { serde_json::from_slice(json) } else { serde_json::from_slice(json).map(|one| vec![one]) }
            .unwrap_or_default()
    }

    /// Whether this is the response to a request. An error with no id is about a request that could not be read.
    pub fn answers(&self, request: u64) -> bool {
        let is_it = |id: &RawValue| id.get().trim_matches('"').parse() == Ok(request);
        self.method.is_none() && self.id.as_deref().map_or(self.error.is_some(), is_it)
    }
}

#[derive(Deserialize)]
pub struct Failure {
    pub code: ErrorCode,
    #[serde(default)]
    pub message: String,
    pub data: Option<Box<RawValue>>,
}

/// Something that a server asks of its client. The broker gives none of them: a model's answer, a person's input and
/// the caller's files are not its to give.
#[derive(Clone, Copy)]
pub enum Wish {
    Sampling,
    Elicitation,
    Roots,
    Other,
}

impl Wish {
    /// Takes the name of a method, such as `roots/list`, or of a capability, such as `roots`.
    pub fn named(name: &str) -> Self {
        let family = name.split('/').next();
        [Self::Sampling, Self::Elicitation, Self::Roots]
            .into_iter()
            .find(|wish| family == Some(wish.word()))
            .unwrap_or(Self::Other)
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Sampling => "sampling",
            Self::Elicitation => "elicitation",
            Self::Roots => "roots",
            Self::Other => "other",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Sampling => "a model's answer (sampling)",
            Self::Elicitation => "the member's input (elicitation)",
            Self::Roots => "the client's folders (roots)",
            Self::Other => "another round of requests",
        }
    }
}
