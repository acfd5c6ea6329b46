//! The mock API's OpenAPI document.

use serde_json::{Value, json};

pub fn document() -> Value {
    let text = json!({ "type": "string" });
    let body = |media: &str, schema: Value| json!({ "required": true, "content": { media: { "schema": schema } } });
    let object = |properties: Value| json!({ "type": "object", "properties": properties });
    let item = json!({ "$ref": "#/components/schemas/Item" });
    json!({
        "openapi": "3.0.3",
        "info": { "title": "Stock room", "version": "1" },
        "servers": [{ "url": "/api" }],
        "paths": {
            "/items/{id}": { "get": {
                "operationId": "getItem",
                "summary": "Read one item of stock",
                "parameters": [
                    { "name": "id", "in": "path", "required": true, "schema": text },
                    { "name": "tags", "in": "query", "explode": false, "schema": { "type": "array", "items": text } },
                    { "name": "pageToken", "in": "query", "schema": text },
                    { "name": "X-Note", "in": "header", "schema": text },
                ],
            } },
            "/items": { "post": { "operationId": "createItem", "summary": "Add to the stock", "requestBody": body("application/json", item.clone()) } },
            "/orders": { "post": {
                "operationId": "placeOrder",
                "requestBody": body("application/x-www-form-urlencoded", object(json!({ "note": text, "count": { "type": "integer" } }))),
            } },
            "/photos": { "post": {
                "operationId": "uploadPhoto",
                "requestBody": body("multipart/form-data", object(json!({ "caption": text, "file": { "type": "string", "format": "binary" } }))),
            } },
            "/prices": { "get": {
                "operationId": "listPrices",
                "security": [{ "key": [] }],
                "parameters": [{ "name": "api_key", "in": "query", "required": true, "schema": text }],
            } },
            "/login": { "post": {
                "operationId": "logIn",
                "requestBody": body("application/json", json!({ "type": "object", "required": ["password"], "properties": { "password": text } })),
            } },
            "/broken": { "post": { "operationId": "broken", "requestBody": body("application/json", json!({ "$ref": "#/components/schemas/Missing" })) } },
            "/remote": { "post": { "operationId": "remote", "requestBody": body("application/json", json!({ "$ref": "/other.json#/Thing" })) } },
        },
        "components": {
            "securitySchemes": { "key": { "type": "apiKey", "in": "query", "name": "api_key" } },
            "schemas": { "Item": object(json!({ "name": text, "config": { "type": "object" }, "parts": { "type": "array", "items": item } })) },
        },
    })
}
