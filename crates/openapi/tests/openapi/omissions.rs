use custody_openapi::{ArgumentError, OmitCode};
use serde_json::{Value, json};

use crate::fixture::*;

fn requiring(name: &str, schema: Value) -> Value {
    json!({ "type": "object", "required": [name], "properties": { name: schema } })
}

fn text() -> Value {
    json!({ "type": "string" })
}

#[test]
fn an_operation_that_asks_for_a_secret_is_omitted() {
    let names = "connectionString keyPem pfx serviceAccountJson recoveryCode \
                 password newPassword PASSWORD passwd client_secret privateKey private_key_pem apiKey apikey X-API-Key \
                 refresh_token accessToken token secretAccessKey passphrase password_confirmation credentials jwt";
    for name in names.split_whitespace() {
        let reason = format!("it asks for `{name}` in `body`, a secret");
        assert_eq!(omission(&with_body(requiring(name, text()))), (OmitCode::Secret, &*reason));
    }
    let masked = requiring("word", json!({ "type": "string", "format": "password" }));
    let described = requiring("key", json!({ "type": "string", "description": "The private key, in PEM." }));
    for schema in [masked, described] {
        assert_eq!(omission(&with_body(schema)).0, OmitCode::Secret);
    }
}

#[test]
fn look_alikes_are_offered() {
    let names = "pageToken next_page_token max_tokens secretName syncToken NextToken ClientToken idempotency_key key \
                 token_id tokenType public_key author keyword credential_id connection provider passenger sort_key";
    let mut fields: Vec<_> = names.split_whitespace().map(|name| (name, text())).collect();
    fields.extend([
        ("password", json!({ "type": "boolean" })),
        ("token", json!({ "type": "integer" })),
        ("token", json!({ "type": "string", "description": "The pagination token." })),
        ("auth", json!({ "type": "string", "enum": ["none", "basic"] })),
        ("secret", json!({ "type": "object", "properties": { "secretName": text() } })),
        ("provider", json!({ "oneOf": [{ "type": "null" }, { "properties": { "name": text() } }] })),
        ("config", json!({ "type": "object" })),
        ("author", json!({ "type": "object" })),
    ]);
    for (name, field) in fields {
        assert!(schema(&with_body(requiring(name, field)))["properties"]["body"]["properties"][name].is_object());
    }
}

#[test]
fn a_free_form_object_named_like_a_credential_is_omitted() {
    for name in ["auth", "credentials", "connectionConfig", "connector", "provider_settings"] {
        let list = json!({ "type": "array", "items": { "type": "object" } });
        for open in [json!({ "type": "object" }), json!({ "additionalProperties": text() }), list] {
            let document = with_body(json!({ "properties": { name: open, "label": text() } }));
            let (code, reason) = omission(&document);
            assert!(code == OmitCode::FreeFormCredential && reason.contains(name), "{reason}");
        }
    }
}

#[test]
fn a_required_secret_is_found_through_any_composition() {
    let login = requiring("password", text());
    for root in [
        requiring("login", reference("Login")),
        requiring("all", json!({ "type": "array", "items": reference("Login") })),
        json!({ "oneOf": [reference("Login"), requiring("api_key", text())] }),
        requiring("a", json!({ "allOf": [{ "properties": { "password": text() } }, { "required": ["password"] }] })),
    ] {
        assert_eq!(omission(&parse(&with_schemas(json!({ "Root": root, "Login": login })))).0, OmitCode::Secret);
    }
}

#[test]
fn an_optional_secret_further_in_is_withheld_and_refused() {
    let document = with_body(json!({ "properties": {
        "hook": { "properties": { "url": text(), "secret": text() }, "example": { "secret": "x" } },
        "login": requiring("password", text()),
        "source": { "oneOf": [requiring("url", text()), requiring("api_key", text())] },
    }}));
    let shown = schema(&document).to_string();
    assert!(shown.contains("url") && !["secret", "login", "password", "api_key"].iter().any(|it| shown.contains(it)));
    assert!(call(&document, json!({ "body": { "hook": { "url": "a" }, "source": { "url": "b" } } })).is_ok());
    for body in [json!({ "hook": { "secret": "x" } }), json!({ "login": {} }), json!({ "source": { "api_key": "x" } })]
    {
        assert!(matches!(call(&document, json!({ "body": body })), Err(ArgumentError::Credential { .. })));
    }
}

#[test]
fn an_optional_secret_omits_a_small_operation_and_not_a_large_one() {
    let with_others = |count| {
        let others = (0..count).map(|n| (format!("field{n}"), text()));
        with_body(json!({ "properties": others.chain([("password".into(), text())]).collect::<Value>() }))
    };
    assert_eq!(omission(&with_others(9)).0, OmitCode::Secret);
    assert!(!schema(&with_others(10)).to_string().contains("password"));
}

#[test]
fn a_read_only_secret_is_not_asked_for() {
    let document = with_body(requiring("token", json!({ "type": "string", "readOnly": true })));
    assert_eq!(schema(&document)["properties"]["body"], json!({ "type": "object" }));
}

#[test]
fn a_read_is_offered_without_its_optional_secret() {
    let reading = |name, required| {
        let parameter = json!({ "name": name, "in": "query", "required": required, "schema": text() });
        parse(&json!({ "openapi": "3.0.3", "paths": { "/invoices": { "get": { "parameters": [parameter] } } } }))
    };
    for name in ["client_secret", "password"] {
        let document = reading(name, false);
        assert_eq!(schema(&document)["properties"], json!({}));
        assert!(matches!(call(&document, json!({ name: "x" })), Err(ArgumentError::Credential { .. })));
        assert_eq!(omission(&reading(name, true)).0, OmitCode::Secret);
    }
}

#[test]
fn a_write_is_offered_without_a_client_secret_that_is_not_its_point() {
    let writing = |path, fields: &str| {
        let properties: Value = fields.split(' ').map(|name| (name, text())).collect();
        let content = json!({ "application/json": { "schema": { "properties": properties } } });
        parse(&posting(path, json!({ "requestBody": { "content": content } })))
    };
    let shown = schema(&writing("/payments/verify", "client_secret amount"));
    assert_eq!(shown["properties"]["body"]["properties"], json!({ "amount": text() }));
    for (path, fields) in [
        ("/payments/verify", "client_secret"),
        ("/payments/verify", "client_secret amount password"),
        ("/apps", "clientSecret clientId"),
        ("/oauth2/exchange", "client_secret code"),
        ("/apps/rotate-secret", "client_secret reason"),
    ] {
        assert_eq!(omission(&writing(path, fields)).0, OmitCode::Secret, "{path} {fields}");
    }
}
