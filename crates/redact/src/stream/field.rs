//! Rewrites the `"text"` of a line of JSON, and no other byte of it.

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use crate::{Policy, Redaction};

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

/// The lines that are not blank. Files joined end to end have a byte-order mark at the start of later lines too.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split('\r').map(|line| line.trim_start_matches('\u{feff}').trim()).filter(|line| !line.is_empty())
}

/// Redacts one line's `"text"`, and adds the line to `output`. The new text is spliced in, since parsing and printing
/// the other fields could round their numbers. A parser's error becomes `None`, since it can quote the line.
pub(super) fn redact(line: &str, policy: &Policy, output: &mut String) -> Option<Redaction> {
    let field = serde_json::from_str::<Line>(line).ok().filter(|_| line.starts_with('{'))?.text.get();
    let text = serde_json::from_str::<Option<String>>(field).ok()?.unwrap_or_default();
    let redacted = policy.redact(&text);
    if redacted.as_str() == text {
        output.push_str(line);
    } else {
        let start = field.as_ptr().addr() - line.as_ptr().addr();
        output.extend([&line[..start], &Value::from(redacted.as_str()).to_string(), &line[start + field.len()..]]);
    }
    output.push('\n');
    Some(redacted)
}
