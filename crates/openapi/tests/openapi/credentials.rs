use custody_openapi::{ArgumentError, Effect, OmitCode};
use serde_json::json;

use crate::fixture::*;

#[test]
fn an_argument_that_repeats_the_scheme_is_filled() {
    let token = |place| json!({ "name": "token", "in": place, "type": "string", "required": true });
    let channel = json!({ "name": "channel", "in": "formData", "type": "string" });
    let send = |place, secret| {
        let document = swagger(json!([token(place), channel]));
        assert!(!schema(&document).to_string().contains("token"));
        call_with(&document, json!({ "body": { "channel": "c" } }), secret).unwrap()
    };
    assert_eq!(header(&send("header", Some("a&b")), "token"), Some("a&b"));
    assert_eq!(*send("query", Some("a&b")).query, "token=a%26b");
    assert_eq!(body(&send("formData", Some("a&b"))), "channel=c&token=a%26b");
    assert_eq!(body(&send("formData", None)), "channel=c");

    let alone = swagger(json!([token("formData")]));
    assert_eq!(body(&call_with(&alone, json!({}), Some("s")).unwrap()), "token=s");
    assert!(call(&alone, json!({ "body": { "token": "mine" } })).is_err());
    assert!(call_with(&swagger(json!([token("header")])), json!({}), Some("a\r\nb: c")).is_err());
}

#[test]
fn a_json_or_multipart_field_is_filled_when_it_is_for_authentication() {
    let token = json!({ "type": "string", "description": "Authentication token." });
    let content = json!({ "schema": { "required": ["token"], "properties": { "token": token } } });
    let send =
        |media| call_with(&with_content(media, content.clone()), json!({ "body": { "a": 1 } }), Some("s\"")).unwrap();
    assert_eq!(body(&send("application/json")), r#"{"a":1,"token":"s\""}"#);
    assert!(body(&send("multipart/form-data")).contains("name=\"token\"\r\n\r\ns\"\r\n"));
}

#[test]
fn a_token_for_something_else_is_not_filled() {
    for description in ["The device's push token.", "The access token to revoke.", "The token from the invitation."] {
        let token = json!({ "name": "token", "in": "query", "required": true, "description": description });
        assert_eq!(omission(&with_parameter(token)).0, OmitCode::Secret, "{description}");
    }
}

#[test]
fn the_schemes_own_parameter_is_left_to_the_broker() {
    let required = |name| json!({ "name": name, "in": "header", "required": true });
    let mut document = posting("/things", json!({ "parameters": [required("x-shop"), required("Authorization")] }));
    document["components"]["securitySchemes"]["bearer"] = json!({ "type": "apiKey", "in": "header", "name": "X-Shop" });
    let document = parse(&document);
    assert_eq!(schema(&document)["properties"], json!({}));
    let prepared = document.prepare(&document.operations()[0], Effect::Write, "{}").unwrap();
    assert!(!prepared.wants_secret() && prepared.render(Some("s")).unwrap().headers.is_empty());
}

#[test]
fn a_config_is_fine_until_it_holds_a_credential() {
    let document = with_body(json!({ "properties": { "config": { "type": "object" } } }));
    let send = |config| call(&document, json!({ "body": { "config": config } }));
    let urls = ["https://a.example:8443/x@y?page_token=1&to=a@b.example", "ssh://git@a.example/repo"];
    assert!(send(json!({ "max_tokens": 5, "pageToken": "x", "secretName": "db", "urls": urls })).is_ok());
    for config in [
        json!({ "hush": [{ "deep": { "apiKey": "hush" } }] }),
        json!({ "headers": { "Authorization": "hush" } }),
        json!({ "hush_PASSWORD": 1234 }),
        json!({ "env": [{ "name": "DB_PASSWORD", "value": "hush" }] }),
        json!({ "db": format!("see postgres://app:{}@db.example/app", "hush") }),
        json!({ "db": format!("redis://:{}@db.example", "hush") }),
        json!({ "url": format!("https://{}@a.example", "hush") }),
        json!({ "url": "https://a.example/?a=1&access%5Ftoken=hush" }),
        json!({ format!("https://a:{}@a.example", "hush"): 1 }),
    ] {
        let error = send(config).unwrap_err();
        assert!(matches!(error, ArgumentError::Credential { .. }), "{error}");
        assert!(!format!("{error} {error:?}").contains("hush"), "{error}");
    }
}

#[test]
fn only_a_write_refuses_a_redaction_marker() {
    let operation = json!({ "parameters": [{ "name": "q", "in": "query" }] });
    let document = parse(&json!({ "openapi": "3.0.0", "paths": { "/a": { "get": operation, "put": operation } } }));
    let prepare =
        |name, effect| document.prepare(document.operation(name).unwrap(), effect, r#"{"q": "a \u005bREDACTED:key]"}"#);
    for (name, by_method) in [("GET /a", Effect::Read), ("PUT /a", Effect::Write)] {
        assert_eq!(document.operation(name).unwrap().effect, by_method);
        assert!(prepare(name, Effect::Read).is_ok());
        assert_eq!(prepare(name, Effect::Write).unwrap_err(), ArgumentError::Marker { at: "`q`".into() });
    }

    let upload = with_content("application/octet-stream", json!({}));
    assert!(matches!(call(&upload, json!({ "body": "W1JFREFDVEVEOmtleV0=" })), Err(ArgumentError::Marker { .. })));
}

#[test]
fn an_optional_repeat_of_the_scheme_stays_out_of_the_url() {
    let send = |place| {
        let document = swagger(json!([{ "name": "token", "in": place, "type": "string" }]));
        call_with(&document, json!({}), Some("s")).unwrap()
    };
    assert_eq!((header(&send("header"), "token"), &**send("query").query), (Some("s"), ""));
}

#[test]
fn a_list_of_headers_cannot_carry_a_credential() {
    let document = with_content("application/json", json!({ "schema": { "type": "object" } }));
    let sends = |list: serde_json::Value| call(&document, json!({ "body": { "list": list } })).is_ok();
    assert!(sends(json!([["Accept", "text/plain"], "Accept: */*", "authorization", "token: a unit of text"])));
    assert!(!sends(json!([["Authorization", "Bearer abc"]])) && !sends(json!(["X-Api-Key: abc"])));
}
