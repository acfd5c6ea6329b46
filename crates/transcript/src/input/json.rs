//! A view of valid JSON that decodes only what is asked for.
//!
//! Unknown fields cost one skip, numbers keep their digits, and every value knows its place in the file.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::MAX_NAME;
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

    pub fn is_array(self) -> bool {
        self.source().starts_with('[')
    }

    /// Whether this is an empty string, array or object.
    pub fn is_empty(self) -> bool {
        let inside = self.source().strip_prefix(['[', '{']);
        self.source() == r#""""# || inside.is_some_and(|inside| inside.trim_ascii_start().len() == 1)
    }

    pub fn array(self) -> Option<Vec<Json<'a>>> {
        self.is_array().then(|| serde_json::from_str(self.source()).ok()).flatten()
    }

    pub fn object(self) -> Option<Object<'a>> {
        self.source().starts_with('{').then(|| Object::parse(self.source()).ok()).flatten()
    }

    /// Returns the object, or an error that calls it `what`.
    pub fn require_object(self, what: &'static str) -> Result<Object<'a>, Cause> {
        self.object().ok_or(Cause::Type { what, expected: "a JSON object" })
    }

    /// An array's items, or else the value alone.
    pub fn items(self) -> Vec<Json<'a>> {
        self.array().unwrap_or_else(|| vec![self])
    }

    /// A string's text, or any other value as JSON with no white space between tokens.
    pub fn text(self) -> String {
        if let Some(Ok(text)) = self.is_string().then(|| serde_json::from_str(self.source())) {
            return text;
        }
        let mut in_string = false;
        let mut escaped = false;
        let mut compact = self.source().to_owned();
        compact.retain(|c| {
            in_string ^= c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            in_string || !c.is_ascii_whitespace()
        });
        compact
    }
}

pub(crate) struct Object<'a> {
    /// The file's text from the opening brace.
    pub start: &'a str,
    pub(super) fields: BTreeMap<String, Json<'a>>,
}

impl<'a> Object<'a> {
    pub fn parse(text: &'a str) -> serde_json::Result<Self> {
        Ok(Self { start: text, fields: serde_json::from_str(text)? })
    }

    /// The first of these fields that is present and not null.
    pub fn get(&self, names: &[&str]) -> Option<Json<'a>> {
        names.iter().filter_map(|&name| self.fields.get(name).copied()).find(|value| value.source() != "null")
    }

    /// The first of these fields that is neither null nor empty.
    pub fn filled(&self, names: &[&str]) -> Option<Json<'a>> {
        names.iter().filter_map(|name| self.get(&[name])).find(|value| !value.is_empty())
    }

    /// Whether one of these fields is present, even as null.
    pub fn has(&self, names: &[&str]) -> bool {
        names.iter().any(|&name| self.fields.contains_key(name))
    }

    /// Each field that is not null, in the order of their names.
    pub fn fields(&self) -> impl Iterator<Item = (&str, Json<'a>)> {
        self.fields.iter().filter(|(_, value)| value.source() != "null").map(|(name, value)| (name.as_str(), *value))
    }

    pub fn is_true(&self, names: &[&str]) -> bool {
        self.get(names).is_some_and(|value| value.source() == "true")
    }

    pub fn object(&self, names: &[&str]) -> Option<Object<'a>> {
        self.get(names)?.object()
    }

    /// The items of the first of these fields. A value that is not an array is its only item.
    pub fn items(&self, names: &[&str]) -> Vec<Json<'a>> {
        self.get(names).map(Json::items).unwrap_or_default()
    }

    /// Those of [`Self::items`] that are objects.
    pub fn objects(&self, names: &[&str]) -> impl Iterator<Item = Object<'a>> + use<'a> {
        self.items(names).into_iter().filter_map(Json::object)
    }

    /// The first of these fields that is a string or a number, and not empty.
    pub fn string(&self, names: &[&str]) -> Option<String> {
        let is_scalar = |value: &Json| value.source().starts_with(|c: char| c == '"' || c == '-' || c.is_ascii_digit());
        names.iter().filter_map(|name| self.filled(&[name])).find(is_scalar).map(Json::text)
    }

    /// [`Self::string`], or else an empty string.
    pub fn text(&self, names: &[&str]) -> String {
        self.string(names).unwrap_or_default()
    }

    /// [`Self::text`] for a name that many entries will copy. One that is too long for the journal is left out.
    pub fn name(&self, names: &[&str]) -> String {
        self.string(names).filter(|name| name.len() <= MAX_NAME).unwrap_or_default()
    }

    /// The first of these fields, if it is a whole number that is not negative.
    pub fn count(&self, names: &[&str]) -> Option<i64> {
        self.string(names)?.parse::<u32>().ok().map(i64::from)
    }

    /// Reads a field that holds a word from a fixed set. It is trimmed and in lower case, and is empty when absent.
    pub fn keyword(&self, names: &[&str]) -> String {
        self.text(names).trim().to_ascii_lowercase().replace('-', "_")
    }
}
