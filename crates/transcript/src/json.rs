//! A view of valid JSON that decodes only what is asked for.
//!
//! Unknown fields cost one skip, numbers keep their digits, and every value knows its place in the file.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::Cause;

#[derive(Clone, Copy, Deserialize)]
#[serde(transparent)]
pub(crate) struct Json<'a>(#[serde(borrow)] &'a RawValue);

impl<'a> Json<'a> {
    /// The value as the file spells it.
    pub fn source(self) -> &'a str {
        self.0.get()
    }

    pub fn is_string(self) -> bool {
        self.source().starts_with('"')
    }

    pub fn array(self) -> Option<Vec<Json<'a>>> {
        self.source().starts_with('[').then(|| serde_json::from_str(self.source()).ok()).flatten()
    }

    pub fn object(self) -> Option<Object<'a>> {
        self.source().starts_with('{').then(|| serde_json::from_str(self.source()).ok().map(Object)).flatten()
    }

    /// An array's items, or else the value alone.
    pub fn items(self) -> Vec<Json<'a>> {
        self.array().unwrap_or_else(|| vec![self])
    }

    /// A string's text, or any other value as JSON with no white space between tokens.
    pub fn text(self) -> Result<String, Cause> {
        if self.is_string() {
            return serde_json::from_str(self.source()).map_err(|_| Cause::Surrogate);
        }
        let mut in_string = false;
        let mut escaped = false;
        let mut compact = self.source().to_owned();
        compact.retain(|c| {
            in_string ^= c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            in_string || !c.is_ascii_whitespace()
        });
        Ok(compact)
    }
}

pub(crate) struct Object<'a>(BTreeMap<String, Json<'a>>);

impl<'a> Object<'a> {
    /// The first of these fields that is present and not null.
    pub fn get(&self, names: &[&str]) -> Option<Json<'a>> {
        names.iter().filter_map(|&name| self.0.get(name).copied()).find(|value| value.source() != "null")
    }

    /// Whether one of these fields is present, even as null.
    pub fn has(&self, names: &[&str]) -> bool {
        names.iter().any(|&name| self.0.contains_key(name))
    }

    /// Each field that is not null, as [`Json::text`] gives it.
    pub fn into_texts(self) -> Result<BTreeMap<String, String>, Cause> {
        self.0
            .into_iter()
            .filter(|(_, value)| value.source() != "null")
            .map(|(name, value)| Ok((name, value.text()?)))
            .collect()
    }

    pub fn is_true(&self, names: &[&str]) -> bool {
        self.get(names).is_some_and(|value| value.source() == "true")
    }

    pub fn object(&self, names: &[&str]) -> Option<Object<'a>> {
        self.get(names)?.object()
    }

    /// The first of these fields that is a string or a number, and not empty.
    pub fn string(&self, names: &[&str]) -> Result<Option<String>, Cause> {
        let is_scalar = |value: &Json| value.source().starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit());
        let mut values = names.iter().filter_map(|name| self.get(&[name])).filter(is_scalar);
        values.find(|value| value.source() != r#""""#).map(Json::text).transpose()
    }

    /// Reads a field that holds a word from a fixed set. It is trimmed and in lower case, and is empty when absent.
    pub fn keyword(&self, names: &[&str]) -> Result<String, Cause> {
        Ok(self.string(names)?.unwrap_or_default().trim().to_ascii_lowercase().replace('-', "_"))
    }
}
