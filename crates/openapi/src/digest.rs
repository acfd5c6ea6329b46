//! Hashes that do not depend on the order of an object's keys.

use serde_json::{Number, Value};

pub(crate) type Digest = [u8; 32];

pub(crate) fn of(value: &Value) -> Digest {
    with_spelling(value, Number::to_string)
}

/// Hashes a value whose numbers count as the text that `spell` gives them.
pub(crate) fn with_spelling(value: &Value, spell: fn(&Number) -> String) -> Digest {
    let mut bytes = Vec::with_capacity(1024);
    write(value, spell, &mut bytes);
    blake3::hash(&bytes).into()
}

pub(crate) fn of_all(digests: &[Digest]) -> Digest {
    blake3::hash(digests.as_flattened()).into()
}

pub(crate) fn hex(digest: &Digest) -> String {
    blake3::Hash::from_bytes(*digest).to_string()
}

fn write(value: &Value, spell: fn(&Number) -> String, bytes: &mut Vec<u8>) {
    match value {
        Value::Object(fields) => {
            let mut fields: Vec<_> = fields.iter().collect();
            fields.sort_unstable_by_key(|(key, _)| *key);
            write_head(b'{', fields.len(), bytes);
            for (key, value) in fields {
                write_text(b'"', key, bytes);
                write(value, spell, bytes);
            }
        }
        Value::Array(items) => {
            write_head(b'[', items.len(), bytes);
            items.iter().for_each(|item| write(item, spell, bytes));
        }
        Value::String(text) => write_text(b'"', text, bytes),
        Value::Number(number) => write_text(b'=', &spell(number), bytes),
        scalar => write_text(b'=', &scalar.to_string(), bytes),
    }
}

fn write_head(tag: u8, length: usize, bytes: &mut Vec<u8>) {
    bytes.push(tag);
    bytes.extend((length as u64).to_le_bytes());
}

fn write_text(tag: u8, text: &str, bytes: &mut Vec<u8>) {
    write_head(tag, text.len(), bytes);
    bytes.extend(text.as_bytes());
}
