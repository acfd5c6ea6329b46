//! Which MCP tools are offered, and as what.

use custody_openapi::{Document, DocumentError, Effect, OmitCode, tool_digest};
use serde_json::{Value, json};

use crate::fixture::*;

fn tool(name: &str) -> Value {
    json!({ "name": name, "inputSchema": { "type": "object" } })
}

fn with(mut tool: Value, key: &str, value: Value) -> Value {
    tool[key] = value;
    tool
}

#[test]
fn a_tools_digest_is_the_same_in_every_release() {
    let tool = json!({
        "name": "add", "title": "Add", "description": "Adds é.", "annotations": { "readOnlyHint": true },
        "inputSchema": { "properties": { "a": { "enum": [null, -1, 2.0, 0.5, 1e21] } } }, "outputSchema": {},
    });
    assert_eq!(
        blake3::Hash::from_bytes(tool_digest(&tool)).to_string(),
        "4d4ac10807fd0c011ce82273b3b0450d564dc20f3288c238908bf78cb0ebef19"
    );
}

#[test]
fn a_tools_digest_follows_only_what_a_model_is_shown() {
    let digest = |key, value| tool_digest(&with(tool("a"), key, value));
    for key in ["name", "title", "description", "inputSchema", "outputSchema", "annotations"] {
        assert_ne!(digest(key, json!("x")), tool_digest(&tool("a")), "{key}");
    }
    for (key, value) in [("_meta", json!({})), ("icons", json!([])), ("other", json!(1)), ("title", Value::Null)] {
        assert_eq!(digest(key, value), tool_digest(&tool("a")), "{key}");
    }
    assert_eq!(digest("inputSchema", json!({ "a": 1, "b": 2 })), digest("inputSchema", json!({ "b": 2.0, "a": 1 })));
    assert_eq!(digest("annotations", json!({ "title": null })), digest("annotations", json!({})));
    assert_ne!(digest("inputSchema", json!({ "const": null })), digest("inputSchema", json!({})));
}

#[test]
fn a_tool_is_a_write_with_the_digest_that_it_came_with() {
    let hinted = |name, reads: bool| with(tool(name), "annotations", json!({ "readOnlyHint": reads }));
    let mut tools = [(hinted("a", true), [1; 32]), (hinted("b", false), [2; 32]), (tool("c"), [3; 32])];
    let document = Document::of_tools(&tools).unwrap();
    let facts: Vec<_> = document.operations().iter().map(|it| (it.digest[0], it.effect, it.hinted_effect)).collect();
    let (read, write) = (Effect::Read, Effect::Write);
    assert_eq!(facts, [(1, write, Some(read)), (2, write, Some(write)), (3, write, None)]);

    tools.reverse();
    assert_eq!(Document::of_tools(&tools).unwrap().digest(), document.digest());
    assert_ne!(Document::of_tools(&tools[1..]).unwrap().digest(), document.digest());
}

#[test]
fn a_summary_is_the_title_or_the_first_sentence() {
    let described = with(tool("a"), "description", json!("\n  Finds pages, e.g. notes. Then more.\nArgs: none"));
    let annotated = with(described.clone(), "annotations", json!({ "title": "Finder" }));
    let titled = with(annotated.clone(), "title", json!("Find"));
    let long = with(tool("a"), "description", json!("née ".repeat(100)));
    let cut = format!("{}…", ["née"; 40].join(" "));
    for (tool, summary) in
        [(described, "Finds pages, e.g. notes."), (annotated, "Finder"), (titled, "Find"), (long, &cut)]
    {
        assert_eq!(of_tools([tool]).operations()[0].summary, summary);
    }
}

#[test]
fn a_fault_omits_only_its_own_tool() {
    let taking = |schema| with(tool("bad"), "inputSchema", schema);
    let requiring = |name: &str, schema: Value| taking(json!({ "required": [name], "properties": { name: schema } }));
    for (bad, code) in [
        (requiring("api_key", json!({ "type": "string" })), OmitCode::Secret),
        (requiring("login", json!({ "required": ["password"] })), OmitCode::Secret),
        (requiring("auth", json!({ "type": "object" })), OmitCode::FreeFormCredential),
        (requiring("a", json!({ "$ref": "https://a.example/a.json" })), OmitCode::RemoteReference),
        (requiring("a", json!({ "$ref": "#/$defs/Missing" })), OmitCode::Invalid),
        (requiring("a", json!({ "type": "text" })), OmitCode::Invalid),
        (taking(json!({ "type": "string" })), OmitCode::Invalid),
        (taking(json!({ "$ref": "#/$defs/No", "$defs": { "No": false } })), OmitCode::Invalid),
        (taking(Value::Null), OmitCode::Invalid),
        (taking((0..200).fold(json!({}), |inner, _| json!({ "not": inner }))), OmitCode::Unsupported),
        (json!(7), OmitCode::Invalid),
        (tool(""), OmitCode::Invalid),
        (tool("a\nb"), OmitCode::Invalid),
        (tool(&"a".repeat(513)), OmitCode::Invalid),
    ] {
        let document = of_tools([bad.clone(), tool("good")]);
        assert_eq!((document.operations().len(), document.omitted()[0].code), (1, code), "{bad}");
        assert!(!document.omitted()[0].operation.contains('\n'));
    }
    assert_eq!(of_tools([tool("twin"), tool("twin"), tool("good")]).omitted().len(), 2);
}

#[test]
fn large_schemas_are_bounded_for_each_tool_and_in_all() {
    let wide = |name: &str, count| with(tool(name), "inputSchema", json!({ "prefixItems": vec![json!({}); count] }));
    let document = of_tools([wide("wide", 200_000), tool("good")]);
    assert_eq!((document.operations().len(), document.omitted()[0].code), (1, OmitCode::Unsupported));

    let tools: Vec<_> = (0..2000).map(|n| (wide(&format!("t{n}"), 400), [0; 32])).collect();
    assert!(matches!(Document::of_tools(&tools), Err(DocumentError::TooComplex(_))));
}

#[test]
fn a_small_schema_cannot_take_long_to_screen() {
    let sharing = |count| {
        let wide = json!({ "allOf": vec![json!({ "allOf": vec![json!({}); 64] }); 8] });
        let fields: Value = (0..count).map(|n| (format!("field{n}"), json!({ "$ref": "#/$defs/Wide" }))).collect();
        with_input(json!({ "properties": fields, "$defs": { "Wide": wide } }))
    };
    assert_eq!(sharing(10).omitted(), []);
    assert_eq!(omission(&sharing(2000)), (OmitCode::Unsupported, "its schema is too intricate to screen"));
}
