//! One-line text that has a column of its own: titles and display names.

use custody_redact::{Redacted, redact};
use custody_runtime::{
    Error, Result,
    limits::{Limits, within},
};

pub fn line(limits: &Limits, field: &str, text: &str) -> Result<Redacted> {
    within(field, text.len(), "name_bytes", limits.name_bytes)?;
    if text.contains(char::is_control) {
        return Err(Error::invalid(field, "must be one line, with no control character"));
    }
    Ok(redact(text))
}
