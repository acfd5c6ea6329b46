use custody_openapi::{Document, DocumentError, Effect, OmitCode, Place, Scheme};
use serde_json::json;

use crate::fixture::*;

const YAML: &str = "\
swagger: 2.0
info: {title: Shop, version: 2024-01-02}
host: shop.example
basePath: /v1/
schemes: [http, https]
x-shared: &limit
  in: query
  type: integer
  maximum: .inf
paths:
  /orders:
    get:
      operationId: listOrders
      parameters:
        - <<: *limit
          name: limit
        - {name: country, in: query, type: string, enum: [NO, on, 010, 7, 2024-01-02]}
      responses:
        200: {description: Fine}
";

#[test]
fn yaml_loads_as_people_write_it() {
    for text in [YAML.into(), format!("\u{feff}{}", YAML.replace('\n', "\r\n")), YAML.replace('\n', "\r")] {
        let document = Document::parse(text.as_bytes()).unwrap();
        let operation = document.operation("listOrders").unwrap();
        assert_eq!((document.title(), operation.effect), ("Shop", Effect::Read));
        assert_eq!(operation.server.as_deref(), Some("https://shop.example/v1"));
        let properties = &schema(&document)["properties"];
        assert_eq!(properties["limit"], json!({ "type": "integer" }));
        assert_eq!(properties["country"]["enum"], json!(["NO", "on", "010", "7", "2024-01-02"]));
    }
}

#[test]
fn other_files_are_refused_without_being_quoted() {
    for text in ["", "<html>private</html>", "{\"private\": ", "a: [private", "openapi: 4.0.0", "[1]", "a: *private"] {
        assert!(!Document::parse(text.as_bytes()).unwrap_err().to_string().contains("private"), "{text}");
    }
    assert_eq!(Document::parse(&[0xff, 0xfe]).unwrap_err(), DocumentError::NotText);
}

#[test]
fn a_faulty_operation_is_quarantined_alone() {
    let body =
        |schema| json!({ "post": { "requestBody": { "content": { "application/json": { "schema": schema } } } } });
    let document = parse(&json!({ "openapi": "3.1.0", "paths": {
        "/good": { "get": { "responses": { "200": { "$ref": "other.yaml" } } } },
        "/dangling": body(json!({ "properties": { "a": reference("Missing") } })),
        "/remote": body(json!({ "items": { "$ref": "https://other.example/pet.json" } })),
        "/type": body(json!({ "type": "text" })),
        "/{undeclared}": { "get": {} },
        "/loop": { "get": { "parameters": [{ "$ref": "#/paths/~1loop/get/parameters/0" }] } },
        "/scalar": { "get": 7 },
        "/echo": { "trace": {} },
    }}));
    let report = document.inspect();
    assert_eq!(report["operations"].as_array().unwrap().len(), 1);
    assert_eq!(report["operations"][0]["name"], "GET /good");
    assert_eq!(report["omitted"][1]["code"], "remote_reference");
    assert_eq!(
        report["omitted"][0]["reason"],
        "in `body`, the `$ref` `#/components/schemas/Missing` points to nothing"
    );
    use OmitCode::*;
    let codes: Vec<_> = document.omitted().iter().map(|omitted| omitted.code).collect();
    assert_eq!(codes, [Invalid, RemoteReference, Invalid, Invalid, Invalid, Invalid, Unsupported]);
}

#[test]
fn a_contested_id_names_no_operation() {
    let named = |id| json!({ "get": { "operationId": id } });
    let paths = json!({ "/a": named("same"), "/b": named("same"), "/c": named("GET /a"), "/d": named("own") });
    let document = parse(&json!({ "openapi": "3.0.0", "paths": paths }));
    let names: Vec<_> = document.operations().iter().map(|operation| &operation.name).collect();
    assert_eq!(names, ["GET /a", "GET /b", "GET /c", "own"]);
}

#[test]
fn the_nearest_server_and_security_apply() {
    let regional = json!({ "url": "https://{region}.example/", "variables": { "region": { "default": "eu" } } });
    let document = parse(&json!({
        "openapi": "3.1.0",
        "servers": [regional],
        "security": [{ "key": [], "tls": [] }, {}],
        "paths": { "/a": { "get": {}, "put": { "servers": [{ "url": "/v2" }], "security": [] } } },
        "components": { "securitySchemes": {
            "key": { "type": "apiKey", "in": "cookie", "name": "sid" },
            "tls": { "type": "mutualTLS" },
        }},
    }));
    let [get, put] = document.operations() else { panic!("{:?}", document.omitted()) };
    let key = Scheme::ApiKey { place: Place::Cookie, name: "sid".into() };
    assert_eq!(get.server.as_deref(), Some("https://eu.example"));
    assert_eq!(get.security, [vec![key, Scheme::MutualTls], vec![]]);
    assert_eq!((put.server.as_deref(), &put.security[..], put.effect), (Some("/v2"), &[vec![]][..], Effect::Write));
}

#[test]
fn a_server_whose_variable_has_no_default_is_no_server() {
    let servers = json!([{ "url": "https://example.com/{tenant}" }]);
    let document = parse(&json!({ "openapi": "3.1.0", "servers": servers, "paths": { "/a": { "get": {} } } }));
    assert_eq!(document.operations()[0].server, None);
}
