use custody_transcript::{FileSource, Follows};
use serde_json::json;

use crate::{message, outline, read};

fn lines(text: &str) -> Vec<usize> {
    read(text).entries.iter().map(|located| located.line).collect()
}

#[test]
fn every_wrapping_gives_the_same_entries() {
    let first = json!({"role": "user", "name": "owner", "content": "hi"});
    let second = json!({"role": "assistant", "content": "hello"});
    let files = [
        format!("{first}\n{second}"),
        format!("\u{feff}{first}\r\n\r\n  \r\n{second}\r\n"),
        format!("{first:#}\n{second:#}"),
        format!("[{first},{second}]"),
        format!("{:#}", json!([first, second])),
        format!("{:#}", json!({"model": "any", "messages": [first, second]})),
    ];
    for file in files {
        assert_eq!(outline(&read(&file)), ["User(owner): hi", "Assistant(): hello"], "{file}");
    }
}

#[test]
fn entries_know_the_line_on_which_their_message_starts() {
    let message = json!({"role": "user", "content": "hi"});
    assert_eq!(lines(&format!("\u{feff}{message}\r\n\r\n{message}")), [1, 3]);
    assert_eq!(lines(&format!("{:#}", json!({"messages": [message, message], "system": "be brief"}))), [12, 3, 7]);
}

#[test]
fn roles_have_aliases_in_any_letter_case() {
    let messages = ["USER", "Human", "AI", "model", "Developer"].map(|role| json!({"role": role, "content": "x"}));
    let expected = ["User(): x", "User(): x", "Assistant(): x", "Assistant(): x", "System(): x"];
    assert_eq!(outline(&read(&json!(messages).to_string())), expected);
    assert_eq!(outline(&read(r#"{"from":"gpt","value":"x"}"#)), ["Assistant(): x"]);
}

#[test]
fn content_is_a_string_or_null_or_parts() {
    let file = r#"{"role":"user","content":"a\u0000 😀 鍵 ","extra":{"half":"\ud83d","n":1e999}}
        {"role":"user","content":null}
        {"role":"user","content":["one",{"type":"text","text":"two"},{"text":"three"}]}
        {"role":"assistant","content":null,"refusal":"no"}"#;
    assert_eq!(outline(&read(file)), ["User(): a\0 😀 鍵 ", "User(): ", "User(): one\ntwo\nthree", "Assistant(): no"]);
}

#[test]
fn inline_attachments_are_counted_and_urls_become_links() {
    let file = json!({"role": "user", "content": [
        {"type": "text", "text": "see"},
        {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
        {"type": "input_image", "image_url": "https://example.com/b.png"},
        {"type": "document", "source": {"type": "url", "url": "https://example.com/c.pdf"}},
        {"type": "image_url", "image_url": {"url": "data:text/plain,https://example.com"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        {"type": "input_file", "file_id": "file-1"},
    ]});
    let transcript = read(&file.to_string());
    let expected = "User(): see <https://example.com/a.png> <https://example.com/b.png> <https://example.com/c.pdf>";
    assert_eq!(outline(&transcript), [expected]);
    assert_eq!(transcript.dropped.attachments, 3);
}

#[test]
fn a_long_file_on_one_line_is_read_whole() {
    let pair = r#"{"role":"assistant","function_call":{"name":"f"}},{"role":"function","name":"f","content":""}"#;
    assert_eq!(read(&format!("[{}]", vec![pair; 5000].join(","))).entries.len(), 10_000);
}

#[test]
fn half_of_a_surrogate_pair_is_replaced_and_counted() {
    let transcript = read(r#"{"role":"user","content":"\ude00 \ud83d\ude00 \\ud83d \uD83D\ud83d\ude00 \ud83d"}"#);
    assert_eq!(outline(&transcript), ["User(): \u{fffd} 😀 \\ud83d \u{fffd}😀 \u{fffd}"]);
    assert_eq!(transcript.dropped.surrogates, 3);
}

#[test]
fn utf_16_with_its_mark_is_read() {
    let file =
        Vec::from_iter("\u{feff}{\"role\":\"user\",\"content\":\"鍵\"}".encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(outline(&custody_transcript::read(&file[..]).unwrap()), ["User(): 鍵"]);
}

#[test]
fn an_empty_field_does_not_hide_the_one_that_has_the_text() {
    let file = r#"[{"role":"user","content":[],"text":"a"},{"role":"user","content":"","parts":["b"]}]"#;
    assert_eq!(outline(&read(file)), ["User(): a", "User(): b"]);
}

#[test]
fn a_file_with_its_bytes_keeps_its_place_among_the_parts() {
    let file = json!({"role": "user", "content": [
        {"type": "text", "text": "before"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AQID"}},
        {"type": "document", "title": "Lease", "source": {"type": "text", "media_type": "text/plain", "data": "Rent"}},
        {"type": "text", "text": "after"},
    ]});
    let transcript = read(&file.to_string());
    assert_eq!(
        outline(&transcript),
        [r#"User(): before [attachment {"name":"Lease","text":"Rent"}]"#.to_owned() + "\nafter"]
    );
    let file = &transcript.entries[0].files[0];
    assert_eq!((file.place, &*file.media_type, &file.source), (1, "image/png", &FileSource::Bytes(vec![1, 2, 3])));
}

#[test]
fn a_message_too_large_to_have_parts_is_one_text() {
    let half = "x".repeat(600_000);
    let transcript = read(&json!({"role": "user", "content": [half, half]}).to_string());
    assert_eq!((message(&transcript, 0).parts.len(), message(&transcript, 0).text.len()), (0, 1_200_001));
}

#[test]
fn replies_nested_as_children_are_read_at_any_depth() {
    let file = r#"{"role":"user","content":"x","children":["#.repeat(20_000) + &"]}".repeat(20_000);
    let transcript = read(&file);
    assert_eq!((transcript.entries.len(), transcript.entries[19_999].follows), (20_000, Follows::Entry(19_998)));
}

#[test]
fn a_parent_that_a_plain_list_lacks_starts_no_branch() {
    let said = |parent| json!({"role": "user", "content": "x", "parentId": parent});
    let file = json!([said(None), said(None), said(Some("elsewhere"))]);
    assert_eq!(outline(&read(&file.to_string())), ["User(): x"; 3]);
}
