use serde_json::json;

use crate::fixture::*;

#[test]
fn older_forms_become_2020_12() {
    let document = with_body(json!({ "required": ["id", "size"], "properties": {
        "id": { "type": "string", "readOnly": true },
        "size": { "type": "number", "minimum": 0, "exclusiveMinimum": true, "exclusiveMaximum": false },
        "kind": { "type": "string", "enum": ["a"], "nullable": true, "example": "a", "xml": {} },
        "code": { "type": "string", "pattern": "(", "required": true },
        "parent": { "allOf": [reference("Root")], "nullable": true },
    }}));
    let root = json!({ "required": ["size"], "properties": {
        "size": { "type": "number", "exclusiveMinimum": 0 },
        "kind": { "type": ["string", "null"], "enum": ["a", null], "examples": ["a"] },
        "code": { "type": "string" },
        "parent": { "anyOf": [{ "allOf": [{ "$ref": "#/$defs/Root" }] }, { "type": "null" }] },
    }});
    let expected = json!({
        "type": "object",
        "properties": { "body": root },
        "required": ["body"],
        "additionalProperties": false,
        "$defs": { "Root": root },
    });
    assert_eq!(schema(&document), expected);
    assert!(call(&document, json!({ "body": { "size": 1, "parent": { "size": 2, "parent": null } } })).is_ok());
    let wrong = json!({ "body": { "size": 1, "parent": { "size": 0 } } });
    assert_eq!(refusal(&document, wrong), "`body.parent.size` must be more than 0");
}

#[test]
fn a_parent_may_list_the_children_that_extend_it() {
    let child = |name: &str| json!({ "allOf": [reference("Root"), { "required": [name] }] });
    let listed = [reference("Cat"), reference("Dog")];
    let root = json!({ "required": ["kind"], "oneOf": listed, "discriminator": { "propertyName": "kind" } });
    let document = parse(&with_schemas(json!({ "Root": root, "Cat": child("purr"), "Dog": child("bark") })));
    assert!(call(&document, json!({ "body": { "kind": "Cat", "purr": true } })).is_ok());
    assert!(call(&document, json!({ "body": { "kind": "Cat" } })).is_err());
}

#[test]
fn an_error_names_only_what_the_schema_declares() {
    let counts = json!({ "additionalProperties": { "type": "array", "items": { "type": "integer" } } });
    let document = with_body(json!({ "properties": { "counts": counts }, "additionalProperties": false }));
    for (arguments, expected) in [
        (json!({ "body": { "counts": { "hush": [1, "hush"] } } }), "`body.counts.*[1]` must be of type integer"),
        (json!({ "body": { "counts": { "1234": 1 } } }), "`body.counts.*` must be of type array"),
        (json!({ "body": { "hush": 1 } }), "`body` must have only the properties that the schema lists"),
        (json!({ "body": {}, "hush": 1 }), "the arguments must have only the properties that the schema lists"),
        (json!("hush"), "the arguments must be a JSON object"),
    ] {
        assert_eq!(refusal(&document, arguments), expected);
    }
}
