//! Small documents, and calls to their one operation.

use custody_openapi::{ArgumentError, Document, OmitCode, Rendered};
use serde_json::{Value, json};

pub fn parse(document: &Value) -> Document {
    Document::parse(document.to_string().as_bytes()).unwrap()
}

/// A 3.0 document with a bearer scheme and one POST.
pub fn posting(path: &str, operation: Value) -> Value {
    json!({
        "openapi": "3.0.3",
        "security": [{ "bearer": [] }],
        "paths": { path: { "post": operation } },
        "components": { "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } } },
    })
}

pub fn with_parameter(parameter: Value) -> Document {
    let path = if parameter["in"] == "path" { "/things/{id}" } else { "/things" };
    parse(&posting(path, json!({ "parameters": [parameter] })))
}

pub fn with_content(media: &str, content: Value) -> Document {
    parse(&posting("/things", json!({ "requestBody": { "required": true, "content": { media: content } } })))
}

/// A JSON body of the schema named `Root`.
pub fn with_schemas(schemas: Value) -> Value {
    let content = json!({ "application/json": { "schema": reference("Root") } });
    let mut document = posting("/things", json!({ "requestBody": { "required": true, "content": content } }));
    document["components"]["schemas"] = schemas;
    document
}

pub fn with_body(schema: Value) -> Document {
    parse(&with_schemas(json!({ "Root": schema })))
}

pub fn swagger(parameters: Value) -> Document {
    parse(&json!({
        "swagger": "2.0",
        "securityDefinitions": { "oauth": { "type": "oauth2" } },
        "paths": { "/things": { "post": { "security": [{ "oauth": [] }], "parameters": parameters } } },
    }))
}

pub fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

pub fn schema(document: &Document) -> Value {
    assert_eq!(document.omitted(), []);
    document.input_schema(&document.operations()[0])
}

pub fn omission(document: &Document) -> (OmitCode, &str) {
    assert!(document.operations().is_empty(), "the operation is offered");
    (document.omitted()[0].code, &document.omitted()[0].reason)
}

pub fn call(document: &Document, arguments: Value) -> Result<Rendered, ArgumentError> {
    call_with(document, arguments, None)
}

pub fn call_with(document: &Document, arguments: Value, secret: Option<&str>) -> Result<Rendered, ArgumentError> {
    assert_eq!(document.omitted(), []);
    let operation = &document.operations()[0];
    document.prepare(operation, operation.effect, &arguments.to_string())?.render(secret)
}

pub fn refusal(document: &Document, arguments: Value) -> String {
    call(document, arguments).unwrap_err().to_string()
}

pub fn header<'a>(request: &'a Rendered, name: &str) -> Option<&'a str> {
    request.headers.iter().find(|(known, _)| known == name).map(|(_, value)| value.as_str())
}

pub fn body(request: &Rendered) -> &str {
    str::from_utf8(&request.body).unwrap()
}

pub fn of_tools(tools: impl IntoIterator<Item = Value>) -> Document {
    let hashed = |tool| {
        let digest = custody_openapi::tool_digest(&tool);
        (tool, digest)
    };
    Document::of_tools(&tools.into_iter().map(hashed).collect::<Vec<_>>()).unwrap()
}

pub fn with_input(schema: Value) -> Document {
    of_tools([json!({ "name": "act", "inputSchema": schema })])
}
