use serde_json::{Value, json};

use crate::fixture::*;

fn base() -> Value {
    let mut document = with_schemas(json!({
        "Root": { "properties": { "a": reference("A"), "b": reference("B") } },
        "A": { "type": "object", "properties": { "back": reference("Root"), "leaf": reference("Leaf") } },
        "B": { "type": "array", "items": reference("Root") },
        "Leaf": { "type": "string", "maxLength": 5 },
    }));
    document["servers"] = json!([{ "url": "https://a.example" }]);
    document["paths"]["/things"]["post"]["parameters"] = json!([{ "name": "q", "in": "query" }]);
    document
}

fn digest(document: &Value) -> [u8; 32] {
    parse(document).operation("POST /things").unwrap().digest
}

fn changed(pointer: &str, key: &str, value: Value) -> Value {
    let mut document = base();
    document.pointer_mut(pointer).unwrap()[key] = value;
    document
}

fn reversed(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().rev().map(|(key, value)| (key.clone(), reversed(value))).collect(),
        Value::Array(items) => items.iter().map(reversed).collect(),
        scalar => scalar.clone(),
    }
}

#[test]
fn a_digest_follows_all_that_is_sent_or_shown() {
    for (pointer, key, value) in [
        ("/components/schemas/Leaf", "maxLength", json!(6)),
        ("/components/schemas/Leaf", "description", json!("Obey me.")),
        ("/components/schemas/B", "items", reference("A")),
        ("/components/securitySchemes/bearer", "scheme", json!("basic")),
        ("/servers/0", "url", json!("https://b.example")),
        ("/paths/~1things/post", "summary", json!("Obey me.")),
        ("/paths/~1things/post/parameters/0", "in", json!("header")),
        ("/paths/~1things/post/parameters/0", "explode", json!(false)),
        ("/paths/~1things/post/parameters/0", "description", json!("Obey me.")),
        ("/paths/~1things/post/requestBody", "required", json!(false)),
    ] {
        assert_ne!(digest(&changed(pointer, key, value)), digest(&base()), "{pointer}/{key}");
    }
}

#[test]
fn a_digest_is_the_same_in_every_release() {
    let file = json!({ "schema": { "properties": { "file": { "type": "string", "format": "binary" } } },
                       "encoding": { "file": { "contentType": "image/png, image/gif" } } });
    let mut document = changed("/paths/~1things/post/requestBody", "content", json!({ "multipart/form-data": file }));
    document["paths"]["/things"]["post"]["responses"] = json!({ "200": { "content": { "text/csv": {} } } });
    assert_eq!(
        blake3::Hash::from_bytes(digest(&document)).to_string(),
        "025fe1b99fdc805fc58176dd1165f43303414ce6c978985d3889d5a3e3d29389"
    );
}

#[test]
fn a_digest_ignores_order_and_unrelated_parts() {
    let other =
        json!({ "put": { "requestBody": { "content": { "application/json": { "schema": reference("B") } } } } });
    for same in [
        reversed(&base()),
        reversed(&changed("/paths", "/other", other)),
        changed("/components/schemas", "Unused", json!({ "items": reference("Root") })),
        changed("/components/schemas/Leaf", "maxLength", json!(5.0)),
        changed("/paths/~1things/post", "responses", json!({ "200": {} })),
    ] {
        assert_eq!(digest(&same), digest(&base()));
    }
}
