use custody_tests::{desk::*, *};
use serde_json::json;

#[tokio::test]
async fn arguments_are_serialized_as_the_document_says() -> Result<()> {
    let desk = Desk::shared().await?;

    desk.call("getItem", r#"{"id": "a/b?c#d", "tags": ["x y", "z"], "pageToken": "n&2", "X-Note": "hi"}"#).await?;
    let seen = desk.api.last();
    assert_eq!(
        (seen.target.as_str(), seen.header("x-note")),
        ("/api/items/a%2Fb%3Fc%23d?tags=x%20y,z&pageToken=n%262", "hi")
    );

    let item = json!({ "name": "kit", "config": { "max_tokens": 5 }, "parts": [{ "parts": [{ "name": "bolt" }] }] });
    desk.call("createItem", &json!({ "body": item }).to_string()).await?;
    assert_eq!((desk.api.last().body, desk.api.last().header("content-type")), (item.to_string(), "application/json"));

    desk.call("placeOrder", r#"{"body": {"note": "a&b=c", "count": 2}}"#).await?;
    assert_eq!(
        desk.api.last().form(),
        [("note", "a&b=c"), ("count", "2")].map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    );

    desk.call("uploadPhoto", r#"{"body": {"caption": "shelf", "file": "cGl4ZWxz"}}"#).await?;
    let seen = desk.api.last();
    let boundary = seen.header("content-type").strip_prefix("multipart/form-data; boundary=").unwrap();
    assert!(
        seen.body.contains("\r\n\r\nshelf\r\n")
            && seen.body.ends_with(&format!("\r\n\r\npixels\r\n--{boundary}--\r\n"))
    );
    Ok(())
}

#[tokio::test]
async fn a_call_with_unfit_arguments_is_not_sent_and_keeps_its_token() -> Result<()> {
    let desk = Desk::shared().await?;
    let read = desk.owner.reserve_call(desk.request("getItem", None)).await?;
    let write = desk.owner.reserve_call(desk.request("createItem", None)).await?;
    let config = |config| json!({ "body": { "config": config } });
    for (reserved, arguments, reason) in [
        (&read, json!({ "id": ".." }), Reason::ArgumentsInvalid),
        (&read, json!({ "id": "7", "X-Note": "xylo\r\nx-injected: 1" }), Reason::ArgumentsInvalid),
        (&read, json!({ "id": "7", "tags": "xylo" }), Reason::ArgumentsInvalid),
        (&read, json!({ "id": "xylo".repeat(20_000) }), Reason::FieldInvalid),
        (&write, json!({ "body": { "parts": [{ "parts": [{ "name": 7 }] }] } }), Reason::ArgumentsInvalid),
        (&write, config(json!({ "db": [{ "password": "xylo" }] })), Reason::ArgumentsHoldCredential),
        (&write, config(json!({ "mirror": "https://kim:xylo@mirror.test" })), Reason::ArgumentsHoldCredential),
        (&write, json!({ "body": { "name": "xylo [REDACTED:secret]" } }), Reason::ArgumentsHoldMarker),
    ] {
        let refusal = desk.owner.invoke_call(reserved, &arguments.to_string()).await.refusal();
        assert_eq!(refusal.reason(), Some(reason), "{refusal}");
        assert!(!format!("{refusal:?}").contains("xylo"));
    }
    assert!(desk.api.seen().is_empty());

    desk.owner.invoke_call(&read, r#"{"id": "[REDACTED:email]"}"#).await?;
    desk.owner.invoke_call(&write, NEW_ITEM).await?;
    assert_eq!(desk.api.seen().len(), 2);
    Ok(())
}
