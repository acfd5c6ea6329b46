//! Boundary and malformed variants of a request, from its descriptor.
//!
//! No value here is a URL or a host, so that no variant makes the broker call anything but the test's own mock.

use prost::Message;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MapKey, ReflectMessage, Value};

/// How many levels of nested messages are mutated.
const DEPTH: usize = 4;

/// Returns encoded variants of `request`. Each differs from it in one place, and has a name that says where.
pub fn variants(request: &DynamicMessage) -> Vec<(String, Vec<u8>)> {
    let whole = request.encode_to_vec();
    let broken = [
        ("nothing", Vec::new()),
        ("its last byte cut", whole[..whole.len().saturating_sub(1)].to_vec()),
        ("twice over", whole.repeat(2)),
        ("an endless number after it", [&whole[..], &[0xff; 12]].concat()),
        ("a field of 4 GB after it", [&whole[..], b"\x0a\xff\xff\xff\xff\x0f"].concat()),
        ("a first field that is not UTF-8", [&whole[..], b"\x0a\x02\xc3\x28"].concat()),
        ("nested groups after it", [&whole[..], &[0xfb, 0x07].repeat(50_000)].concat()),
    ];
    let changed = changes(request, DEPTH).into_iter().map(|(name, changed)| (name, changed.encode_to_vec()));
    changed.chain(broken.map(|(name, bytes)| (name.to_owned(), bytes))).collect()
}

fn changes(message: &DynamicMessage, depth: usize) -> Vec<(String, DynamicMessage)> {
    let mut all = Vec::new();
    for field in message.descriptor().fields() {
        if message.has_field(&field) {
            let mut without = message.clone();
            without.clear_field(&field);
            all.push((format!("{} unset", field.name()), without));
        }
        for (name, value) in of_field(&field, &message.get_field(&field), depth) {
            let mut changed = message.clone();
            changed.set_field(&field, value);
            all.push((format!("{}{name}", field.name()), changed));
        }
    }
    all
}

fn of_field(field: &FieldDescriptor, given: &Value, depth: usize) -> Vec<(String, Value)> {
    match (given, field.kind()) {
        (Value::Map(_), Kind::Message(entry)) => {
            let [keys, kind] = [entry.map_entry_key_field(), entry.map_entry_value_field()].map(|part| part.kind());
            let pair = |key: Value, value| Value::Map([(key.into_map_key().unwrap_or(MapKey::I32(0)), value)].into());
            let key = Value::String("a".into());
            let value = kind.default_value();
            let keys = values(&keys, &key, 0)
                .into_iter()
                .map(|(name, key)| (format!("'s key{name}"), pair(key, value.clone())));
            keys.chain(values(&kind, &value, 0).into_iter().map(|(name, value)| (name, pair(key.clone(), value))))
                .collect()
        }
        (Value::List(items), kind) => {
            let first = items.first().cloned().unwrap_or_else(|| kind.default_value());
            let with = |value| Value::List([value].into_iter().chain(items.iter().skip(1).cloned()).collect());
            let repeated =
                [2, 1000, 1001].map(|count| (format!(" {count} times"), Value::List(vec![first.clone(); count])));
            values(&kind, &first, depth).into_iter().map(|(name, value)| (name, with(value))).chain(repeated).collect()
        }
        (_, kind) => values(&kind, given, depth),
    }
}

fn values(kind: &Kind, given: &Value, depth: usize) -> Vec<(String, Value)> {
    let values: Vec<Value> = match (kind, given) {
        (Kind::Message(descriptor), Value::Message(message)) => {
            let inner = if depth == 0 { Vec::new() } else { changes(message, depth - 1) };
            let inner = inner.into_iter().map(|(name, changed)| (format!(".{name}"), Value::Message(changed)));
            return inner.chain([(" empty".into(), Value::Message(DynamicMessage::new(descriptor.clone())))]).collect();
        }
        (Kind::Enum(one), _) => {
            one.values().map(|value| value.number()).take(16).chain([-1, i32::MAX]).map(Value::EnumNumber).collect()
        }
        (_, Value::String(_)) => texts().into_iter().map(Value::String).collect(),
        (_, Value::Bytes(_)) => {
            let texts = texts().into_iter().map(String::into_bytes);
            texts.chain([vec![0xff; 32], vec![0; 33]]).map(|bytes| Value::Bytes(bytes.into())).collect()
        }
        (_, Value::Bool(given)) => vec![Value::Bool(!given)],
        (_, Value::I32(_)) => [i32::MIN, -1, 0, 1, 999_999_999, i32::MAX].map(Value::I32).into(),
        // These include the first and the last second that a Timestamp can hold.
        (_, Value::I64(_)) => {
            [i64::MIN, -62_135_596_800, -1, 0, 1, 1 << 31, 253_402_300_799, i64::MAX].map(Value::I64).into()
        }
        (_, Value::U32(_)) => [0, 1, 1 << 31, u32::MAX].map(Value::U32).into(),
        (_, Value::U64(_)) => [0, 1, 1 << 32, 1 << 63, u64::MAX].map(Value::U64).into(),
        (_, Value::F32(_)) => [f32::NAN, f32::INFINITY, -1.0, 1e-45, f32::MAX].map(Value::F32).into(),
        (_, Value::F64(_)) => [f64::NAN, f64::INFINITY, -1.0, 5e-324, f64::MAX].map(Value::F64).into(),
        _ => unreachable!("no field is a list of lists"),
    };
    let name = |value: &Value| format!(" = {}", String::from_iter(format!("{value:?}").chars().take(50)));
    values.into_iter().map(|value| (name(&value), value)).collect()
}

fn texts() -> Vec<String> {
    let short =
        ["", " \n", "a\0b", "%_\\'\";{}--", "../..", "\u{202e}é\u{301}🙂İ", "-1", "9999-12-31", "[REDACTED:secret]"];
    let ids = [uuid::Uuid::nil(), uuid::Uuid::max()].map(|id| id.to_string());
    // The first of these does not compress, so it is too long for a row of a PostgreSQL index.
    let long = [hex::encode(crate::tree::noise(1, 3500)), "語".repeat(341), "[".repeat(70_000), crate::fake_key()];
    short.map(String::from).into_iter().chain(ids).chain(long).collect()
}
