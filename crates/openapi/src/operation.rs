use std::{fmt, sync::Arc};

use crate::plan::Plan;

/// An operation that may be offered to a model.
#[derive(Clone)]
pub struct Operation {
    /// The `operationId`, or `METHOD /path` when that is missing or not unique. For an MCP tool, its name.
    pub name: String,
    /// The HTTP method, in upper case. It is empty for an MCP tool, and so is the path.
    pub method: String,
    /// The path's template, as the document writes it.
    pub path: String,
    pub summary: String,
    pub description: String,
    pub tags: Vec<String>,
    /// What the method implies. An MCP tool always counts as a write.
    pub effect: Effect,
    /// What an MCP tool's `readOnlyHint` claims. Nothing checks the claim.
    pub hinted_effect: Option<Effect>,
    /// The server's URL, with variables at their defaults and no final slash. It may be relative to the document's URL.
    pub server: Option<String>,
    /// Alternatives, each of schemes that are needed together. An empty alternative allows anonymous calls.
    /// There are no alternatives when the document says nothing.
    pub security: Vec<Vec<Scheme>>,
    /// A hash of what is sent, where it goes, and what the model is shown.
    pub digest: [u8; 32],
    pub(crate) plan: Arc<Plan>,
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, method, path, .. } = self;
        f.debug_struct("Operation").field("name", name).field("method", method).field("path", path).finish()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// GET, HEAD or OPTIONS.
    Read,
    Write,
}

impl Effect {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub enum Scheme {
    Bearer,
    Basic,
    ApiKey {
        place: Place,
        name: String,
    },
    /// OAuth 2 or OpenID Connect.
    OAuth2,
    MutualTls,
    /// Any other scheme, or one that the document names and does not define.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub enum Place {
    Header,
    Query,
    Cookie,
}

/// An operation that is not offered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Omitted {
    /// The name that it would have had.
    pub operation: String,
    pub code: OmitCode,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OmitCode {
    Secret,
    FreeFormCredential,
    Invalid,
    RemoteReference,
    Unsupported,
}

impl OmitCode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Secret => "secret",
            Self::FreeFormCredential => "free_form_credential",
            Self::Invalid => "invalid",
            Self::RemoteReference => "remote_reference",
            Self::Unsupported => "unsupported",
        }
    }
}
