//! The schemas of MCP tools, and calls to them.

use custody_openapi::{ArgumentError, Document, Effect, OmitCode, mcp_header_value};
use serde_json::{Value, json};

use crate::fixture::*;

#[test]
fn the_arguments_are_the_tools_own_and_are_sent_as_they_are() {
    let input = json!({ "type": "object", "properties": { "q": { "type": "string" } }, "required": ["q"] });
    let document = with_input(input.clone());
    assert_eq!(schema(&document), input);
    let request = call_with(&document, json!({ "q": "a", "more": 1 }), Some("hush")).unwrap();
    assert_eq!((&*request.path, &**request.query, body(&request)), ("", "", r#"{"q":"a","more":1}"#));
    assert!(request.headers.is_empty());
    assert_eq!(refusal(&document, json!({})), "the arguments must have `q`");
    assert_eq!(refusal(&document, json!({ "q": 1 })), "`q` must be of type string");
    assert_eq!(schema(&with_input(json!({}))), json!({ "type": "object", "properties": {} }));
}

#[test]
fn draft_7_as_zod_writes_it() {
    let document = with_input(json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "additionalProperties": false,
        "properties": {
            "from": { "type": "integer", "readOnly": true },
            "to": { "$ref": "#/properties/from" },
            "row": { "items": [{ "type": "string" }], "additionalItems": { "$ref": "#/definitions/N" } },
            "children": { "type": "array", "items": { "$ref": "#" } },
        },
        "definitions": { "N": { "type": "number" } },
    }));
    assert!(jsonschema::draft202012::meta::is_valid(&schema(&document)));
    assert!(call(&document, json!({ "from": 1, "to": 2, "row": ["a", 1], "children": [{ "children": [] }] })).is_ok());
    assert_eq!(refusal(&document, json!({ "row": ["a", "b"] })), "`row[1]` must be of type number");
    assert_eq!(refusal(&document, json!({ "children": [{ "to": "a" }] })), "`children[0].to` must be of type integer");
}

#[test]
fn pydantics_definitions_belong_to_their_own_tool() {
    let tool = |name, kind| {
        let next = json!({ "anyOf": [{ "$ref": "#/$defs/Node" }, { "type": "null" }], "default": null });
        let fields = json!({ "id": { "type": kind }, "next": next, "raw": { "type": "string", "format": "binary" } });
        let input = json!({ "$ref": "#/$defs/Node", "$defs": { "Node": { "type": "object", "properties": fields } } });
        (json!({ "name": name, "inputSchema": input }), [0; 32])
    };
    let document = Document::of_tools(&[tool("a", "string"), tool("b", "integer")]).unwrap();
    let accepts = |name| document.prepare(document.operation(name).unwrap(), Effect::Write, r#"{"next":{"id":1}}"#);
    assert!(accepts("b").is_ok() && accepts("a").is_err());
    assert_eq!(schema(&document)["properties"]["raw"], json!({ "type": "string", "format": "binary" }));
}

#[test]
fn a_schema_that_is_only_itself_can_be_called() {
    assert!(call(&with_input(json!({ "$ref": "#" })), json!({ "a": 1 })).is_ok());
}

#[test]
fn credentials_and_markers_are_refused_at_any_depth() {
    let document = with_input(json!({ "properties": { "q": {}, "token": { "type": "string" } } }));
    assert_eq!(schema(&document)["properties"], json!({ "q": {} }));
    for arguments in [
        json!({ "token": "hush" }),
        json!({ "password": "hush" }),
        json!({ "name": "API_KEY", "value": "hush" }),
        json!({ "q": [{ "api_key": "hush" }] }),
        json!({ "other": "https://me:hush@a.example" }),
    ] {
        let error = call(&document, arguments).unwrap_err();
        assert!(matches!(error, ArgumentError::Credential { .. }), "{error}");
        assert!(!["hush", "body"].iter().any(|word| error.to_string().contains(word)), "{error}");
    }
    let prepare = |effect| document.prepare(&document.operations()[0], effect, r#"{"q": "[REDACTED:key]"}"#);
    assert!(prepare(Effect::Read).is_ok());
    assert_eq!(prepare(Effect::Write).unwrap_err(), ArgumentError::Marker { at: "`q`".into() });
}

fn mirrored(kind: &str, name: impl Into<Value>) -> Value {
    json!({ "type": kind, "x-mcp-header": name.into() })
}

#[test]
fn annotated_arguments_are_repeated_in_headers() {
    let document = with_input(json!({ "properties": {
        "region": mirrored("string", "Region"),
        "a/b": { "properties": { "n": mirrored("integer", "N"), "dry": mirrored("boolean", "Dry") } },
        "absent": mirrored("string", "Absent"),
        "x-mcp-header": { "default": { "x-mcp-header": 1 } },
    }}));
    let request = call(&document, json!({ "region": "a\r\nb", "a/b": { "n": 4.0, "dry": true } })).unwrap();
    let headers: Vec<_> = request.headers.iter().map(|(name, value)| format!("{name}: {}", **value)).collect();
    assert_eq!(headers, ["mcp-param-region: =?base64?YQ0KYg==?=", "mcp-param-n: 4", "mcp-param-dry: true"]);
}

#[test]
fn an_invalid_annotation_omits_the_tool() {
    for input in [
        json!({ "x-mcp-header": "A" }),
        json!({ "properties": { "a": mirrored("string", "") } }),
        json!({ "properties": { "a": mirrored("string", 1) } }),
        json!({ "properties": { "a": mirrored("string", "A: b") } }),
        json!({ "properties": { "a": mirrored("number", "A") } }),
        json!({ "properties": { "a": mirrored("string", "A"), "b": mirrored("string", "a") } }),
        json!({ "properties": { "a": { "items": mirrored("string", "A") } } }),
        json!({ "anyOf": [{ "properties": { "a": mirrored("string", "A") } }] }),
        json!({ "$defs": { "A": mirrored("string", "A") } }),
    ] {
        assert_eq!(omission(&with_input(input.clone())).0, OmitCode::Invalid, "{input}");
    }
}

#[test]
fn a_header_value_is_wrapped_only_if_it_must_be() {
    for plain in ["", "a b", "=?base64?"] {
        assert_eq!(mcp_header_value(plain), plain);
    }
    for (text, encoded) in [(" a", "IGE="), ("a\t", "YQk="), ("é", "w6k="), ("=?base64??=", "PT9iYXNlNjQ/Pz0=")] {
        assert_eq!(mcp_header_value(text), format!("=?base64?{encoded}?="));
    }
}
