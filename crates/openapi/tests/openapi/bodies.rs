use custody_openapi::OmitCode;
use serde_json::json;

use crate::fixture::*;

#[test]
fn json_text_and_bytes() {
    let object = json!({ "schema": { "type": "object" } });
    for (media, content, given, sent_as, sent) in [
        ("application/vnd.shop+json", &object, json!({ "a": [1] }), "application/vnd.shop+json", r#"{"a":[1]}"#),
        ("*/*", &object, json!({}), "application/json", "{}"),
        ("text/markdown", &json!({}), json!("# é"), "text/markdown", "# é"),
        ("application/xml", &json!({ "schema": { "type": "string" } }), json!("<a/>"), "application/xml", "<a/>"),
        ("image/*", &json!({}), json!("aGk"), "application/octet-stream", "hi"),
    ] {
        let request = call(&with_content(media, content.clone()), json!({ "body": given })).unwrap();
        assert_eq!((header(&request, "content-type"), body(&request)), (Some(sent_as), sent));
    }
    assert_eq!(
        refusal(&with_content("image/png", json!({})), json!({ "body": "!" })),
        "`body` must be a string in base64"
    );
    assert_eq!(omission(&with_content("application/xml", object)).0, OmitCode::Unsupported);
    assert_eq!(omission(&with_content("text/plain\r\nHost: a", json!({}))).0, OmitCode::Invalid);
}

#[test]
fn a_form_follows_its_encoding() {
    let encoding = json!({ "deep": { "style": "deepObject" }, "joined": { "explode": false } });
    let document = with_content("application/x-www-form-urlencoded", json!({ "encoding": encoding }));
    let fields = json!({ "a": "x&y", "many": [1, 2], "joined": [1, 2], "deep": { "b": [{ "c": 1 }] }, "plain": {} });
    assert_eq!(
        body(&call(&document, json!({ "body": fields })).unwrap()),
        "a=x%26y&many=1&many=2&joined=1,2&deep%5Bb%5D%5B0%5D%5Bc%5D=1&plain=%7B%7D"
    );
    assert!(call(&document, json!({ "body": { "_method": "DELETE" } })).is_err());
}

#[test]
fn multipart_has_a_part_for_each_field_and_files_last() {
    let document = with_content(
        "multipart/form-data",
        json!({
            "schema": { "properties": { "file": { "type": "string", "format": "binary" } } },
            "encoding": { "file": { "contentType": "image/png, image/gif" } },
        }),
    );
    let request =
        call(&document, json!({ "body": { "file": "aGk=", "meta": { "a": 1 }, "a\"b": "x\r\n--" } })).unwrap();
    let boundary = header(&request, "content-type").unwrap().strip_prefix("multipart/form-data; boundary=").unwrap();
    assert_eq!(
        body(&request).replace(boundary, "B").replace("Content-Disposition: form-data; ", ""),
        "--B\r\nname=\"meta\"\r\nContent-Type: application/json\r\n\r\n{\"a\":1}\r\n\
         --B\r\nname=\"a%22b\"\r\n\r\nx\r\n--\r\n\
         --B\r\nname=\"file\"; filename=\"file.png\"\r\nContent-Type: image/png\r\n\r\nhi\r\n--B--\r\n"
    );
    assert!(call(&document, json!({ "body": { "a\r\nb": 1 } })).is_err());

    let forged = call(&document, json!({ "body": { "note": format!("\r\n--{boundary}\r\n") } })).unwrap();
    assert!(!header(&forged, "content-type").unwrap().contains(boundary));
}

#[test]
fn a_file_parameter_makes_a_2_0_form_multipart() {
    let document = swagger(json!([{ "name": "photo", "in": "formData", "type": "file", "required": true }]));
    assert_eq!(schema(&document)["properties"]["body"]["properties"]["photo"]["contentEncoding"], "base64");
    assert!(body(&call(&document, json!({ "body": { "photo": "aGk=" } })).unwrap()).contains("\r\n\r\nhi\r\n"));
    assert_eq!(refusal(&document, json!({})), "the arguments must have `body`");
}
