//! Refuses arguments that carry a credential, and writes that carry a redaction marker.

use std::sync::LazyLock;

use custody_redact::MARKER_OPENING;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Map, Value};

use super::cursor::Cursor;
use crate::{
    ArgumentError, Effect, names,
    plan::{BODY, Plan},
};

const KEY_RULE: &str = "has a key that names a credential";

/// Matches a URL with a password, in any scheme. In a web URL it also matches a user alone, which is usually a token.
static USER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)(:|^)//[^\s/?#"<>:]*:[^\s/?#"<>]+@|(https?|wss?)://[^\s/?#"<>,]+@"#)
        .expect("the pattern is valid")
});
static HEADER_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)^((proxy-)?authorization|cookie|[\w-]+-(api-?key|token|secret)|api-key)$")
        .expect("the pattern is valid")
});
static URL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#"://[^\s"<>]+"#).expect("the pattern is valid"));

pub(super) fn check(plan: &Plan, effect: Effect, arguments: &Value) -> Result<(), ArgumentError> {
    if let Some(at) = Cursor::tool(plan) {
        return walk(&at, effect, arguments);
    }
    for (name, value) in arguments.as_object().into_iter().flatten() {
        match Cursor::argument(plan, name) {
            Some(at) => {
                walk(&at, effect, value)?;
                check_escapes(plan, &at, effect, name, value)?;
            }
            None if names::credential_like(name) => {
                return Err(credential(&Cursor::unknown(plan), "is an argument that names a credential"));
            }
            None => {}
        }
    }
    Ok(())
}

/// Checks the values under `allowReserved` again as the server will read them, since their escapes are sent unchanged.
fn check_escapes(plan: &Plan, at: &Cursor<'_>, effect: Effect, name: &str, value: &Value) -> Result<(), ArgumentError> {
    if plan.parameters.iter().any(|it| it.encoding.allow_reserved && it.argument == name) {
        return walk(at, effect, &unescaped(value));
    }
    let encodings = plan.body.iter().filter(|_| name == BODY).flat_map(|body| &body.encodings);
    let mut fields = encodings.filter(|(_, encoding)| encoding.allow_reserved);
    fields.try_for_each(|(field, _)| walk(&at.field(field), effect, &unescaped(&value[field])))
}

fn unescaped(value: &Value) -> Value {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    match value {
        Value::String(text) => decode(text).into(),
        Value::Array(items) => items.iter().map(unescaped).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (decode(key), unescaped(value))).collect(),
        scalar => scalar.clone(),
    }
}

fn walk(at: &Cursor<'_>, effect: Effect, value: &Value) -> Result<(), ArgumentError> {
    match value {
        Value::String(text) => check_text(at, effect, text),
        Value::Array(items) if items.iter().any(is_credential_header) => {
            Err(credential(at, "pairs a credential's name with a value"))
        }
        Value::Array(items) => {
            let inside = at.items();
            items.iter().enumerate().try_for_each(|(index, item)| walk(&inside.at(index), effect, item))
        }
        Value::Object(fields) if is_named_credential(fields) => {
            Err(credential(at, "pairs a credential's name with a value"))
        }
        Value::Object(fields) => fields.iter().try_for_each(|(key, value)| {
            if at.withholds(key) {
                return Err(credential(&at.field(key), "is or holds a secret"));
            }
            let json_type = match value {
                Value::String(_) => "string",
                Value::Array(_) => "array",
                Value::Object(_) => "object",
                _ => "",
            };
            // One alternative may declare `password` as a flag while another takes any key.
            let is_expected = if json_type.is_empty() { at.declares(key) } else { at.declares_as(key, json_type) };
            if !is_expected && !value.is_boolean() && names::credential_like(key) {
                return Err(credential(at, KEY_RULE));
            }
            check_text(at, effect, key)?;
            walk(&at.field(key), effect, value)
        }),
        _ => Ok(()),
    }
}

/// Returns whether the object names a credential as `{"name": ..., "value": ...}`, the form that lists of headers and
/// environment variables use.
fn is_named_credential(fields: &Map<String, Value>) -> bool {
    let text = |key: &str| fields.get(key).and_then(Value::as_str);
    let has_value = ["value", "Value"].into_iter().any(|key| text(key).is_some());
    has_value && ["name", "key", "Name", "Key"].into_iter().filter_map(text).any(names::credential_like)
}

/// Returns whether a list's item is a credential header, written as `[name, value]` or `"name: value"`.
fn is_credential_header(item: &Value) -> bool {
    let pair = match item {
        Value::Array(pair) if pair.len() == 2 => pair[0].as_str().zip(pair[1].as_str()),
        Value::String(line) => line.split_once(": "),
        _ => None,
    };
    pair.is_some_and(|(name, value)| !value.is_empty() && HEADER_NAME.is_match(name))
}

fn check_text(at: &Cursor<'_>, effect: Effect, text: &str) -> Result<(), ArgumentError> {
    if effect == Effect::Write && text.contains(MARKER_OPENING) {
        return Err(ArgumentError::Marker { at: at.to_string() });
    }
    if text.contains("//") && (USER.is_match(text) || URL.find_iter(text).any(|url| is_signed(url.as_str()))) {
        return Err(credential(at, "holds a URL with credentials"));
    }
    Ok(())
}

fn is_signed(url: &str) -> bool {
    let mut parameters = url.split(['?', '&', ';', '#']).skip(1).filter_map(|pair| pair.split_once('='));
    parameters.any(|(name, value)| !value.is_empty() && names::signs_url(&percent_decode_str(name).decode_utf8_lossy()))
}

fn credential(at: &Cursor<'_>, rule: &'static str) -> ArgumentError {
    ArgumentError::Credential { at: at.to_string(), rule }
}
