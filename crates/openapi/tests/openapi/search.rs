use serde_json::json;

use crate::fixture::*;

#[test]
fn search_ranks_offered_operations_by_stemmed_words() {
    let password = json!({ "name": "password", "in": "query", "required": true });
    let document = parse(&json!({ "openapi": "3.0.0", "paths": {
        "/users": { "get": { "operationId": "listUsers", "description": "Those who can send messages." } },
        "/outbox": {
            "get": { "operationId": "listMessages" },
            "post": { "operationId": "sendSMSMessage", "tags": ["Texting"] },
        },
        "/login": { "post": { "operationId": "sendLoginMessage", "parameters": [password] } },
    }}));
    let names = |query| document.search(query).iter().map(|(operation, _)| &*operation.name).collect::<Vec<_>>();
    assert_eq!(names("sending a message")[0], "sendSMSMessage");
    assert_eq!((names("sms"), names("text")), (vec!["sendSMSMessage"], vec!["sendSMSMessage"]));
    assert_eq!(names("listMessages")[0], "listMessages");
    assert_eq!((names("login").len(), names(" ").len()), (0, 3));
}
