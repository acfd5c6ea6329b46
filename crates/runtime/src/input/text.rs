//! Checks and redacts text that is stored in a column of its own, such as a title, a name or a label.

use std::{fmt::Display, marker::PhantomData};

use crate::{
    Error, Result,
    input::{
        limits::{Limits, require, within},
        redaction::{Boundary, Redacted},
    },
};

pub use custody_proto::plain;

/// Checks and redacts a title or a display name, which may be empty.
pub fn line<B>(limits: &Limits, boundary: &Boundary<B>, field: &str, text: &str) -> Result<Redacted<B>> {
    within(field, text.len(), "name_bytes", limits.name_bytes)?;
    if text.contains(char::is_control) {
        return Err(Error::invalid(field, "must be one line, with no control character"));
    }
    Ok(boundary.redact(text))
}

/// Checks and redacts a text of any number of lines. `limit` is the name of the setting that `maximum` comes from.
pub fn body<B>(boundary: &Boundary<B>, field: &str, text: &str, limit: &str, maximum: usize) -> Result<Redacted<B>> {
    within(field, text.len(), limit, maximum)?;
    Ok(boundary.redact(text))
}

/// Reads text from a column of bytes. Such columns are used where text may hold NUL.
pub fn stored(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|_| Error::internal("stored text is not UTF-8"))
}

/// Checks and redacts a title or a name that must not be blank.
pub fn name<B>(limits: &Limits, boundary: &Boundary<B>, field: &str, text: &str) -> Result<Redacted<B>> {
    if text.trim().is_empty() {
        return Err(Error::invalid(field, "is required"));
    }
    line(limits, boundary, field, text)
}

const OWN_ID_BYTES: usize = 1024;

/// Checks an id that the caller chose, which is stored exactly. One that holds a credential is refused rather than
/// redacted, since two ids that were redacted alike would become one.
pub fn own_id(field: impl Display, id: &str) -> Result<()> {
    require(id.len() <= OWN_ID_BYTES, &field, "must be at most 1,024 bytes")?;
    require(id.is_empty() || custody_redact::redact(id).findings().is_empty(), field, "must hold no credential")
}

const LABEL_BYTES: usize = 64;

/// Checks a label and normalizes its case and spacing, so that it can be looked up.
pub fn label_key(field: &str, text: &str) -> Result<String> {
    let key = plain(text);
    if key.is_empty() || key.len() > LABEL_BYTES || key.contains(is_unseen) {
        return Err(Error::invalid(field, "must be from 1 to 64 bytes, with no control or zero-width character"));
    }
    Ok(key)
}

/// Whether a character is invisible. Two labels that differ only by one would look the same.
fn is_unseen(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{200b}' | '\u{200e}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// A short name by which records are grouped. Redaction at the boundary `B` finds nothing in it.
#[derive(Clone)]
pub struct Label<B>(String, PhantomData<B>);

impl<B> Label<B> {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Checks a label that is to be stored. It refuses one that redaction would change, since two labels that are redacted
/// alike would become one.
pub fn label<B>(boundary: &Boundary<B>, field: &str, text: &str) -> Result<Label<B>> {
    let key = label_key(field, text)?;
    if boundary.redact(text).as_str() != text {
        return Err(Error::invalid(
            field,
            "must hold nothing that redaction finds, such as a secret, an address or a path",
        ));
    }
    Ok(Label(key, PhantomData))
}

/// Shortens a text to one line of at most `most` bytes, which ends in an ellipsis if the text was longer.
pub fn gist(text: &str, most: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let line = Vec::from_iter(words).join(" ");
    if line.len() <= most {
        return line;
    }
    format!("{}…", line[..line.floor_char_boundary(most.saturating_sub('…'.len_utf8()))].trim_end())
}
