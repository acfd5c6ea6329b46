use serde_json::json;

use crate::{outline, read};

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
