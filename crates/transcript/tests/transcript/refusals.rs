use serde_json::json;

use crate::refusal;

const GOOD: &str = r#"{"role":"user","content":"hi"}"#;

#[test]
fn a_bad_line_is_named_with_its_cause_and_never_quoted() {
    let cases = [
        ("private", "invalid JSON at column 1"),
        (r#"{"role":"user","content":private}"#, "invalid JSON at column 26"),
        (r#"{"role":"user","content":"private"#, "cut short"),
        (r#"{"role":"user","content":"private""#, "cut short"),
        (r#"{"role":"user","private":"#, "cut short"),
        (r#""private""#, "must be a JSON object"),
        (r#"{"content":"private"}"#, "has no \"role\""),
        (r#"{"role":"private","content":"x"}"#, "unknown role"),
        (r#"{"role":"user","contnet":"private"}"#, "has no \"content\""),
        (r#"{"role":"user","content":5}"#, "content must be"),
        (r#"{"role":"user","content":[{"type":"private"}]}"#, "unknown type"),
        (r#"{"private":1}"#, "format is unknown"),
        (r#"{"role":"user","content":"x","created_at":"private"}"#, "time is unreadable"),
        (r#"{"role":"assistant","tool_calls":[{"id":"private"}]}"#, "has no \"name\""),
        (r#"{"role":"tool","tool_call_id":"private","content":"x"}"#, "no earlier call"),
        (r#"{"role":"function","name":"private","content":"x"}"#, "no earlier call"),
        (r#"{"messages":"private"}"#, "must be an array"),
    ];
    for (line, cause) in cases {
        for after in ["", "\n", &format!("\r\n{GOOD}\r\n{GOOD}")] {
            let error = refusal(&format!("{GOOD}\n\n{line}{after}"));
            assert!(
                error.starts_with("line 3: ") && error.contains(cause) && !error.contains("private"),
                "{line}: {error}"
            );
        }
    }
}

#[test]
fn a_fault_in_a_pretty_printed_file_is_named_by_its_own_line() {
    let file =
        format!("{:#}", json!({"messages": [{"role": "user", "content": "a"}, {"role": "user", "content": "b"}]}));
    assert!(refusal(&file.replace("\"b\"", "b")).starts_with("line 9: invalid JSON"));
    assert!(refusal(&file.replace("\"b\"", "\"b")).starts_with("line 9: invalid JSON"));
    assert!(refusal(&file.replace("\"b\"", "7")).starts_with("line 7: content must be"));
}

#[test]
fn a_file_with_no_messages_is_refused() {
    for file in ["", "\u{feff}\r\n \n", "[]", r#"{"messages":[]}"#] {
        assert_eq!(refusal(file), "line 1: the file holds no messages, or only hidden reasoning");
    }
}

#[test]
fn a_name_over_its_limit_is_refused() {
    let file = json!({"role": "user", "name": "a".repeat(1025), "content": "hi"});
    assert_eq!(refusal(&file.to_string()), "line 1: the speaker's name is 1025 bytes and the limit is 1024");
}

#[test]
fn deep_nesting_is_refused_without_overflowing_the_stack() {
    let file = format!(r#"{{"role":"user","content":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    assert!(refusal(&file).starts_with("line 1: content must be"));
}

#[test]
fn an_unknown_format_is_named_as_the_cause() {
    let files = [
        r#"[{"header":"private","time":"2025-01-02T03:04:05Z"}]"#,
        r#"[{"type":"message","user":"U1","text":"private"}]"#,
        r#"{"messages":[{"from":"private","text":"x"}]}"#,
        "role,content\nuser,private",
        "<html>private</html>",
    ];
    for file in files {
        let error = refusal(file);
        assert!(
            error.contains("the format is unknown") && error.contains("ChatGPT") && !error.contains("private"),
            "{error}"
        );
    }
}

#[test]
fn messages_whose_parents_form_a_circle_are_refused() {
    let said = |id, parent| json!({"id": id, "parentId": parent, "role": "user", "content": "x"});
    assert!(refusal(&json!([said("a", "b"), said("b", "a")]).to_string()).contains("circle"));
}

#[test]
fn text_in_another_encoding_is_refused_with_its_line() {
    let error = custody_transcript::read(&b"[\n{\"role\":\"user\",\n\"content\":\"caf\xe9 noir\"}]"[..]).unwrap_err();
    assert_eq!(error.to_string(), "line 3: the text is not UTF-8; save the file as UTF-8");
}

#[test]
fn a_message_of_too_many_parts_is_refused_before_they_fill_the_memory() {
    let file = format!(r#"{{"role":"user","content":[{}"a"]}}"#, r#""a","#.repeat(1_000_001));
    assert!(refusal(&file).ends_with("limit of 1,000,000 messages or parts"));
    assert!(refusal(&format!("[{}", "[".repeat(11_000_000))).ends_with("limit of 10,000,000 JSON values"));
}
