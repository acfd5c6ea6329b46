//! The serialization styles of parameters and form fields.

use serde_json::Value;

use super::percent::{encode_component, encode_reserved};
use crate::plan::{Encoding, Style};

/// A scalar as people write it, and anything nested as JSON.
pub(super) fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// Serializes a value as one string, for a path or a header.
pub(super) fn joined(name: &str, value: &Value, encoding: &Encoding, escape: impl Fn(&str) -> String) -> String {
    let members = members(value, encoding.explode, &escape);
    match encoding.style {
        Style::Json => escape(&value.to_string()),
        Style::Label => format!(".{}", members.join(if encoding.explode { "." } else { "," })),
        Style::Matrix if encoding.explode && value.is_object() => format!(";{}", members.join(";")),
        Style::Matrix => {
            let values = if encoding.explode { members } else { vec![members.join(",")] };
            let pair = |value: &String| format!(";{}{}{value}", escape(name), if value.is_empty() { "" } else { "=" });
            values.iter().map(pair).collect()
        }
        Style::Delimited(delimiter) => members.join(&delimiter.to_string()),
        Style::DeepObject | Style::Field => members.join(","),
    }
}

fn members(value: &Value, explode: bool, escape: &impl Fn(&str) -> String) -> Vec<String> {
    let piece = |value| escape(&text(value));
    match value {
        Value::Array(items) => items.iter().map(piece).collect(),
        Value::Object(fields) if explode => fields.iter().map(|(key, it)| escape(key) + "=" + &piece(it)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(key, it)| [escape(key), piece(it)]).collect(),
        scalar => vec![piece(scalar)],
    }
}

/// Serializes a value as pairs of a name and a value. The values are escaped, and the names are not yet.
pub(super) fn pairs(
    name: &str,
    value: &Value,
    encoding: &Encoding,
    escape: impl Fn(&str) -> String,
) -> Vec<(String, String)> {
    let pair = |name: &str, value: &Value| (name.to_owned(), escape(&text(value)));
    match (encoding.style, value) {
        (_, Value::Null) => Vec::new(),
        (Style::Json, _) => vec![(name.into(), escape(&value.to_string()))],
        (Style::DeepObject, _) => {
            let mut leaves = Vec::new();
            flatten(name.into(), value, &mut leaves);
            leaves.iter().map(|(name, leaf)| pair(name, leaf)).collect()
        }
        (_, Value::Array(items)) if encoding.explode || items.is_empty() => {
            items.iter().map(|it| pair(name, it)).collect()
        }
        (Style::Delimited(_), Value::Object(fields)) if encoding.explode => {
            let as_field = |(key, value): (&String, &Value)| match value {
                Value::Array(items) => items.iter().map(|item| pair(key, item)).collect(),
                Value::Null => Vec::new(),
                other => vec![pair(key, other)],
            };
            fields.iter().flat_map(as_field).collect()
        }
        (Style::Delimited(delimiter), _) => {
            let delimiter = if delimiter == ',' { ",".into() } else { escape(&delimiter.to_string()) };
            vec![(name.into(), members(value, false, &escape).join(&delimiter))]
        }
        _ => vec![pair(name, value)],
    }
}

/// Serializes a value as encoded `name=value` pairs, for a query, a cookie or a form.
pub(super) fn encoded_pairs(
    name: &str,
    value: &Value,
    encoding: &Encoding,
    is_taken: &dyn Fn(&str) -> bool,
) -> Result<Vec<String>, &'static str> {
    check_names(name, value)?;
    let escape = if encoding.allow_reserved { encode_reserved } else { encode_component };
    let pairs = pairs(name, value, encoding, escape);
    if pairs.iter().any(|(key, _)| key != name && is_taken(key)) {
        return Err("must not have a key that is the name of another parameter");
    }
    Ok(pairs.into_iter().map(|(key, value)| encode_component(&key) + "=" + &value).collect())
}

/// Refuses long keys. A key is written again for each value under it, so a long one would multiply the size of the
/// request.
pub(super) fn check_names(name: &str, value: &Value) -> Result<(), &'static str> {
    fn longest(value: &Value) -> usize {
        match value {
            Value::Array(items) => items.iter().map(longest).max().unwrap_or(0),
            Value::Object(fields) => fields.iter().map(|(key, it)| key.len() + longest(it)).max().unwrap_or(0),
            _ => 0,
        }
    }
    if name.len() + longest(value) > 512 { Err("must have shorter keys") } else { Ok(()) }
}

/// Flattens a value in the `deepObject` style. OpenAPI defines one level, and deeper ones follow the convention of
/// Rails, PHP and Stripe.
fn flatten<'a>(name: String, value: &'a Value, leaves: &mut Vec<(String, &'a Value)>) {
    match value {
        Value::Object(fields) => fields.iter().for_each(|(key, it)| flatten(format!("{name}[{key}]"), it, leaves)),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, it)| flatten(format!("{name}[{at}]"), it, leaves))
        }
        leaf => leaves.push((name, leaf)),
    }
}
