use base64::{Engine, prelude::BASE64_STANDARD};
use custody_openapi::{ArgumentError, Document};
use serde_json::{Value, json};

use crate::fixture::*;

const MP3: &[u8] = b"ID3\x04\0\0\0\0\0\0";
const GIF: &[u8] = b"GIF89a\x01\0\x01\0";

fn file(bytes: &[u8]) -> Value {
    BASE64_STANDARD.encode(bytes).into()
}

fn taking(stated: Option<&str>) -> Document {
    let one = json!({ "type": "string", "format": "binary" });
    let fields = json!({ "file": one, "pages[]": { "type": "array", "items": one }, "note": { "type": "string" } });
    let content = json!({ "schema": { "properties": fields }, "encoding": { "file": { "contentType": stated } } });
    with_content("multipart/form-data", content)
}

/// The name and media type of each file that a call sends.
fn sent(document: &Document, arguments: Value) -> Vec<String> {
    let request = call(document, arguments).unwrap();
    let text = String::from_utf8_lossy(&request.body);
    let heads = text.split("filename=\"").skip(1).map(|part| part.split("\r\n\r\n").next().unwrap());
    heads.map(|head| head.replace("\"\r\nContent-Type:", "")).collect()
}

#[test]
fn a_file_is_named_from_its_bytes_or_its_stated_type() {
    let opus = [&b"OggS"[..], &[0; 24], b"OpusHead\x01"].concat();
    for (stated, bytes, expected) in [
        (None, MP3, "file.mp3 audio/mpeg"),
        (None, b"\xff\xf3\x64\xc4\0\0", "file.mp3 audio/mpeg"),
        (None, &opus, "file.ogg audio/ogg"),
        (Some("application/octet-stream"), MP3, "file.mp3 audio/mpeg"),
        (Some("audio/*"), MP3, "file.mp3 audio/mpeg"),
        (Some("audio/mp3"), MP3, "file.mp3 audio/mp3"),
        (Some("image/png, image/gif"), GIF, "file.gif image/gif"),
        (Some("text/csv"), b"a,b", "file.csv text/csv"),
        (Some("image/svg+xml"), b"<?xml version=\"1.0\"?><svg/>", "file.svg image/svg+xml"),
        (None, b"BMI,age\n20,30", "file application/octet-stream"),
    ] {
        assert_eq!(sent(&taking(stated), json!({ "body": { "file": file(bytes) } })), [expected]);
    }
}

#[test]
fn the_caller_may_name_each_file() {
    let document = taking(None);
    let shown = &schema(&document)["properties"]["file_names"]["properties"];
    let text = json!({ "type": "string" });
    assert_eq!(*shown, json!({ "file": text, "pages[]": { "type": "array", "items": text } }));
    let body = json!({ "file": file(b"{}"), "pages[]": [file(GIF), file(GIF)] });
    assert_eq!(
        sent(&document, json!({ "body": body, "file_names": { "file": "été 1.jsonl", "pages[]": ["cover"] } })),
        ["été 1.jsonl application/jsonl", "cover image/gif", "pages-2.gif image/gif"]
    );
    assert!(schema(&with_content("multipart/form-data", json!({})))["properties"]["file_names"].is_null());
}

#[test]
fn a_name_cannot_be_a_path_or_add_a_header() {
    let document = taking(None);
    let naming = |name: &str| call(&document, json!({ "body": { "file": "" }, "file_names": { "file": name } }));
    assert!(naming("a.csv").is_ok());
    for name in ["", "..", "../a", "a\\b", "C:a", "a%2Fb", "a\"", "a; name=b", "a\r\nX", "a\0", &"a".repeat(256)] {
        assert!(naming(name).unwrap_err().to_string().starts_with("`file_names.file` must be a file's"), "{name}");
    }
    assert!(matches!(naming("[REDACTED:key].csv"), Err(ArgumentError::Marker { .. })));
}

#[test]
fn a_2_0_file_is_named_too_and_a_parameter_keeps_its_name() {
    let document = swagger(json!([
        { "name": "audio", "in": "formData", "type": "file" },
        { "name": "file_names", "in": "query", "type": "string" },
    ]));
    assert_eq!(
        sent(&document, json!({ "body": { "audio": file(MP3) }, "file_names": "a/b" })),
        ["audio.mp3 audio/mpeg"]
    );
    let arguments = json!({ "body": { "audio": file(b"a") }, "file_names_": { "audio": "a.CSV" } });
    assert_eq!(sent(&document, arguments), ["a.CSV text/csv"]);
}
