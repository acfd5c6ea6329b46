//! Text that has a column of its own.

pub use custody_proto::plain;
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

const LABEL_BYTES: usize = 64;

/// A short name by which records are grouped, with its case and spacing made plain.
pub fn label_key(field: &str, text: &str) -> Result<String> {
    let key = plain(text);
    if key.is_empty() || key.len() > LABEL_BYTES || key.contains(is_unseen) {
        return Err(Error::invalid(field, "must be from 1 to 64 bytes, with no control or zero-width character"));
    }
    Ok(key)
}

/// With one of these, two labels could look the same.
fn is_unseen(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{200b}' | '\u{200e}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// As `label_key`, to store. A finding is refused, since two labels that redact alike would become one.
pub fn label(policy: &Policy, field: &str, text: &str) -> Result<String> {
    let key = label_key(field, text)?;
    if policy.redact(text).as_str() != text {
        return Err(Error::invalid(
            field,
            "must hold nothing that redaction finds, such as a secret, an address or a path",
        ));
    }
    Ok(key)
}

/// One line of at most `most` bytes, which ends in an ellipsis if the text was longer.
pub fn gist(text: &str, most: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let line = Vec::from_iter(words).join(" ");
    if line.len() <= most {
        return line;
    }
    format!("{}…", line[..line.floor_char_boundary(most.saturating_sub('…'.len_utf8()))].trim_end())
}
