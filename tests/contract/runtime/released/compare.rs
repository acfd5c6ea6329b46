//! Where two answers to one read differ.

use std::collections::BTreeSet;

use prost_reflect::{DynamicMessage, ReflectMessage, Value};

/// Fields that change by themselves. Searches change the first two in the background, and the others count an index
/// that is being rebuilt.
const MOVING: [&str; 4] = ["recall_count", "recall_time", "pending_change_count", "pending_vector_count"];

/// Returns the paths of the fields that differ, such as `.entries.create_time`.
pub fn differences(one: &[DynamicMessage], other: &[DynamicMessage]) -> BTreeSet<String> {
    let list = |messages: &[DynamicMessage]| Value::List(messages.iter().cloned().map(Value::Message).collect());
    at("", &list(one), &list(other))
}

fn at(path: &str, one: &Value, other: &Value) -> BTreeSet<String> {
    match (one, other) {
        (Value::Message(one), Value::Message(other)) if one.descriptor().package_name() != "google.protobuf" => {
            let mut found = BTreeSet::new();
            for field in one.descriptor().fields().filter(|field| !MOVING.contains(&field.name())) {
                let path = format!("{path}.{}", field.name());
                match (one.has_field(&field), other.has_field(&field)) {
                    (true, true) => found.extend(at(&path, &one.get_field(&field), &other.get_field(&field))),
                    (false, false) => {}
                    _ => _ = found.insert(path),
                }
            }
            found
        }
        (Value::List(one), Value::List(other)) if one.len() == other.len() => {
            one.iter().zip(other).flat_map(|(one, other)| at(path, one, other)).collect()
        }
        _ => BTreeSet::from_iter((one != other).then(|| path.to_owned())),
    }
}

#[test]
fn a_changed_time_and_a_newly_set_flag_are_differences() -> custody_tests::Result<()> {
    use custody_proto::{DESCRIPTORS, Timestamp, journal::v1::Entry};
    use prost::Message;

    let entry =
        prost_reflect::DescriptorPool::decode(DESCRIPTORS)?.get_message_by_name("custody.journal.v1.Entry").unwrap();
    let [early, late] = [(1, false), (2, true)].map(|(seconds, retracted)| {
        let one = Entry { create_time: Some(Timestamp { seconds, nanos: 0 }), retracted, ..Default::default() };
        [DynamicMessage::decode(entry.clone(), &*one.encode_to_vec()).unwrap()]
    });
    assert!(differences(&early, &early).is_empty());
    assert_eq!(Vec::from_iter(differences(&early, &late)), [".create_time", ".retracted"]);
    assert_eq!(Vec::from_iter(differences(&early, &[])), [""]);
    Ok(())
}
