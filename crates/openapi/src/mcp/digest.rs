//! The digest of a tool. Approvals are stored by it, so it must be the same in every release.

use serde_json::{Number, Value};

use crate::digest;

const FIELDS: [&str; 6] = ["name", "title", "description", "inputSchema", "outputSchema", "annotations"];

/// Hashes one element of a `tools/list` result: its name, title, description, schemas and annotations.
///
/// The order of keys does not count, and a field or annotation that is null counts as absent. Within a schema, null is
/// a value like any other.
pub fn tool_digest(tool: &Value) -> [u8; 32] {
    let of_field = |field| match &tool[field] {
        Value::Object(hints) if field == "annotations" => {
            let stated = hints.iter().filter(|(_, hint)| !hint.is_null());
            digest::with_spelling(&stated.map(|(name, hint)| (name, hint.clone())).collect(), spell)
        }
        value => digest::with_spelling(value, spell),
    };
    digest::of_all(&FIELDS.map(of_field))
}

/// Spells a number without the JSON library's formatting of fractions, which its releases may change. `1.0` is `1`.
fn spell(number: &Number) -> String {
    match number.as_f64().filter(|_| number.is_f64()) {
        Some(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => (value as i64).to_string(),
        Some(value) => format!("{:#x}", value.to_bits()),
        None => number.to_string(),
    }
}
