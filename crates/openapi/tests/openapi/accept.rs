use serde_json::{Value, json};

use crate::fixture::*;

fn answering(types: &[&str]) -> Value {
    json!({ "content": types.iter().map(|media| (*media, json!({}))).collect::<Value>() })
}

fn accept(responses: Value) -> Option<String> {
    let mut document = posting("/things", json!({ "responses": responses }));
    document["components"]["responses"] = json!({ "Table": answering(&["text/csv"]) });
    header(&call(&parse(&document), json!({})).unwrap(), "accept").map(String::from)
}

#[test]
fn json_is_preferred_and_a_stream_is_the_last_resort() {
    for (types, expected) in [
        (&["application/xml", "text/event-stream", "application/json"][..], "application/json, application/xml;q=0.3"),
        (&["text/plain", "application/vnd.a+json; v=2"], "application/vnd.a+json;v=2, text/plain;q=0.5"),
        (&["application/stream+json", "image/*"], "image/*"),
        (&["text/event-stream"], "text/event-stream"),
        (&["a/b\r\nHost: c", "a/b, c/d", "text/csv;q=0;x=\"\n\""], "text/csv"),
    ] {
        assert_eq!(accept(json!({ "200": answering(types) })), Some(format!("{expected}, */*;q=0.1")));
    }
}

#[test]
fn only_successful_responses_count() {
    let (table, problem) = (json!({ "$ref": "#/components/responses/Table" }), answering(&["application/json"]));
    for responses in [
        json!({ "2XX": table, "200": table, "201": { "$ref": "#/none" }, "404": problem, "default": problem }),
        json!({ "default": table }),
    ] {
        assert_eq!(accept(responses).unwrap(), "text/csv, */*;q=0.1");
    }
    for responses in [json!({ "204": {}, "default": problem }), json!({ "200": answering(&["*/*"]) }), Value::Null] {
        assert_eq!(accept(responses), None);
    }
}

#[test]
fn the_header_is_bounded() {
    let types: Vec<_> = (0..500).map(|n| format!("text/{}", "a".repeat(100 + n))).collect();
    let types: Vec<_> = types.iter().map(String::as_str).collect();
    assert!(accept(json!({ "200": answering(&types) })).unwrap().len() < 1200);
}

#[test]
fn in_2_0_it_follows_produces_unless_the_caller_gives_one() {
    let sent = |produces: Value, arguments| {
        let parameters = json!([{ "name": "Accept", "in": "header", "type": "string" }]);
        let item = json!({ "get": { "produces": produces, "parameters": parameters } });
        let document = parse(&json!({ "swagger": "2.0", "produces": ["text/csv"], "paths": { "/a": item } }));
        call(&document, arguments).unwrap().headers.iter().map(|(_, it)| it.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(sent(Value::Null, json!({})), ["text/csv, */*;q=0.1"]);
    assert_eq!(sent(json!(["image/png"]), json!({})), ["image/png, */*;q=0.1"]);
    assert_eq!(sent(Value::Null, json!({ "Accept": "text/html" })), ["text/html"]);
    assert!(sent(json!([]), json!({})).is_empty());
}
