//! Converts the keywords of a schema that hold no other schema to JSON Schema 2020-12.
//!
//! Only known keywords with well-formed values are kept, so the result is always a valid schema.

use serde_json::{Map, Value, json};

use crate::{
    error::{Fault, quoted},
    pointer::{flag, text},
    read::Version,
};

const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

pub(super) fn convert(schema: &Value, version: Version) -> Result<Value, Fault> {
    let mut kept = Map::new();
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let keep = match keyword.as_str() {
            "type" if !value.is_null() => {
                kept.insert("type".into(), types(value)?);
                false
            }
            "title" | "description" | "format" | "pattern" | "contentMediaType" | "contentEncoding" => {
                value.as_str().is_some_and(|text| !text.is_empty())
            }
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
            "multipleOf" => value.as_f64().is_some_and(|step| step > 0.0),
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" | "minContains"
            | "maxContains" => value.is_u64(),
            "uniqueItems" | "deprecated" => value == true,
            "enum" => value.as_array().is_some_and(|options| !options.is_empty()),
            "const" => true,
            "dependentRequired" => value.as_object().is_some_and(|lists| lists.values().all(is_set_of_names)),
            // Drop a default that holds an object, which could show the model a withheld property.
            "default" => is_plain(value),
            "examples" => value.is_array() && is_plain(value),
            "example" if is_plain(value) && schema["examples"].is_null() => {
                kept.insert("examples".into(), json!([value]));
                false
            }
            "$dynamicRef" | "$recursiveRef" => {
                return Err(Fault::unsupported(format!("a schema uses {}", quoted(keyword))));
            }
            _ => false,
        };
        if keep {
            kept.insert(keyword.clone(), value.clone());
        }
    }
    for (exclusive, bound) in [("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")] {
        if let Some(limit) = flag(schema, exclusive).then(|| kept.shift_remove(bound)).flatten() {
            kept.insert(exclusive.into(), limit);
        }
    }
    if flag(schema, "x-ms-secret") {
        kept.insert("format".into(), "password".into());
    }
    // A tool's arguments are sent as they are given, so nothing would decode base64.
    if is_binary(schema) && version != Version::Tool {
        kept.retain(|keyword, _| matches!(keyword.as_str(), "type" | "title" | "description" | "contentMediaType"));
        kept.entry("type").or_insert("string".into());
        kept.insert("format".into(), "binary".into());
        kept.insert("contentEncoding".into(), "base64".into());
    }
    spell_options_as_text(&mut kept);
    Ok(kept.into())
}

/// Converts the options of a string's `enum` to strings. YAML reads `enum: [1, true]` as a number and a boolean, which
/// no string could equal.
fn spell_options_as_text(kept: &mut Map<String, Value>) {
    if kept.get("type").is_some_and(|name| name == "string") {
        let options = kept.get_mut("enum").and_then(Value::as_array_mut).into_iter().flatten();
        options.filter(|it| it.is_number() || it.is_boolean()).for_each(|it| *it = it.to_string().into());
    }
}

fn is_binary(schema: &Value) -> bool {
    let media = text(schema, "contentMediaType");
    let opaque =
        !media.is_empty() && !media.starts_with("text/") && !media.ends_with("json") && !media.ends_with("xml");
    let marked = schema["format"] == "binary"
        || schema["contentEncoding"] == "binary"
        || opaque && schema["contentEncoding"].is_null();
    schema["type"] == "file" || marked && schema["type"] != "array" && schema["type"] != "object"
}

fn types(value: &Value) -> Result<Value, Fault> {
    let mut names = Vec::new();
    for name in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
        let name = match name {
            Value::Null => "null",
            Value::String(name) if name == "file" => "string",
            Value::String(name) => TYPES
                .into_iter()
                .find(|known| known.eq_ignore_ascii_case(name))
                .ok_or_else(|| Fault::invalid(format!("a schema has the unknown type {}", quoted(name))))?,
            _ => return Err(Fault::invalid("a schema's `type` is not a name or a list of names")),
        };
        if !names.contains(&name) {
            names.push(name);
        }
    }
    match names[..] {
        [] => Err(Fault::invalid("a schema's `type` is an empty list")),
        [name] => Ok(name.into()),
        _ => Ok(names.into()),
    }
}

fn is_plain(value: &Value) -> bool {
    !value.is_object() && value.as_array().is_none_or(|items| items.iter().all(is_plain))
}

fn is_set_of_names(value: &Value) -> bool {
    let mut seen = std::collections::HashSet::new();
    value.as_array().is_some_and(|names| names.iter().all(|name| name.as_str().is_some_and(|name| seen.insert(name))))
}
