//! Text that has a column of its own.

use std::sync::LazyLock;

use custody_redact::{Policy, Redacted, redact};

use crate::{
    Error, Result,
    limits::{Limits, within},
};

/// A title or a display name.
pub fn line(limits: &Limits, field: &str, text: &str) -> Result<Redacted> {
    within(field, text.len(), "name_bytes", limits.name_bytes)?;
    if text.contains(char::is_control) {
        return Err(Error::invalid(field, "must be one line, with no control character"));
    }
    Ok(redact(text))
}

/// `limit` names the setting whose value `maximum` is.
pub fn body(field: &str, text: &str, limit: &str, maximum: usize) -> Result<Redacted> {
    within(field, text.len(), limit, maximum)?;
    Ok(redact(text))
}

/// What `body` gave, from its column of bytes.
pub fn stored(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| Error::internal("stored text is not UTF-8"))
}

/// As `line`, for one that must have some text.
pub fn name(limits: &Limits, field: &str, text: &str) -> Result<Redacted> {
    if text.trim().is_empty() {
        return Err(Error::invalid(field, "is required"));
    }
    line(limits, field, text)
}

/// For the boundaries where personal data goes as well as secrets.
pub fn impersonal(text: &str) -> Redacted {
    static ALL_KINDS: LazyLock<Policy> = LazyLock::new(Policy::all_kinds);
    ALL_KINDS.redact(text)
}
