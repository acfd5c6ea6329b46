use crate::{DOCUMENT_BYTES, OmitCode};

/// Why a whole document is refused. The text never quotes the document, which may be any page that a URL served.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DocumentError {
    #[error("the document is over {DOCUMENT_BYTES} bytes; split it")]
    TooLarge,
    #[error("the document is not UTF-8 text")]
    NotText,
    #[error("the document is not valid {format} at line {line}, column {column}")]
    Syntax { format: &'static str, line: u64, column: u64 },
    #[error("the document {0}")]
    TooComplex(&'static str),
    #[error("the document is not OpenAPI 2.0, 3.0 or 3.1: {0}")]
    NotOpenApi(&'static str),
}

/// Why a call is not sent. `at` is made of names that the schema declares, indexes, and `*` for any other key.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArgumentError {
    #[error("{at} {rule}")]
    Invalid { at: String, rule: String },
    #[error("{at} {rule}; leave it out, because only the broker sends credentials")]
    Credential { at: String, rule: &'static str },
    #[error("{at} holds a redaction marker, which a write would store in place of the real value")]
    Marker { at: String },
}

impl ArgumentError {
    pub(crate) fn invalid(at: impl ToString, rule: impl Into<String>) -> Self {
        Self::Invalid { at: at.to_string(), rule: rule.into() }
    }
}

/// Why one operation is not offered.
#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub code: OmitCode,
    pub reason: String,
}

impl Fault {
    pub fn invalid(reason: impl Into<String>) -> Self {
        Self { code: OmitCode::Invalid, reason: reason.into() }
    }

    pub fn unsupported(reason: impl Into<String>) -> Self {
        Self { code: OmitCode::Unsupported, reason: reason.into() }
    }

    pub fn within(&self, argument: &str) -> Self {
        Self { code: self.code, reason: format!("in {}, {}", quoted(argument), self.reason) }
    }
}

/// A name from the document, made short and printable for a reason or an error.
pub(crate) fn quoted(name: &str) -> String {
    format!("`{}`", printable(name))
}

pub(crate) fn printable(name: &str) -> String {
    let mut letters = name.chars().map(|letter| if letter.is_control() { '\u{fffd}' } else { letter });
    let start: String = letters.by_ref().take(120).collect();
    if letters.next().is_some() { start + "…" } else { start }
}
