//! Text that has a column of its own.

use custody_redact::{Policy, Redacted};

use crate::{
    Error, Result,
    limits::{Limits, within},
};

/// A title or a display name.
pub fn line(limits: &Limits, policy: &Policy, field: &str, text: &str) -> Result<Redacted> {
    within(field, text.len(), "name_bytes", limits.name_bytes)?;
    if text.contains(char::is_control) {
        return Err(Error::invalid(field, "must be one line, with no control character"));
    }
    Ok(policy.redact(text))
}

/// `limit` names the setting whose value `maximum` is.
pub fn body(policy: &Policy, field: &str, text: &str, limit: &str, maximum: usize) -> Result<Redacted> {
    within(field, text.len(), limit, maximum)?;
    Ok(policy.redact(text))
}

/// What `body` gave, from its column of bytes.
pub fn stored(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| Error::internal("stored text is not UTF-8"))
}

/// As `line`, for one that must have some text.
pub fn name(limits: &Limits, policy: &Policy, field: &str, text: &str) -> Result<Redacted> {
    if text.trim().is_empty() {
        return Err(Error::invalid(field, "is required"));
    }
    line(limits, policy, field, text)
}
