use serde_json::json;

use crate::{outline, read};

fn keys(text: &str) -> Vec<String> {
    read(text).entries.into_iter().map(|located| located.entry.import_key).collect()
}

fn said(texts: &[&str]) -> String {
    texts.iter().map(|text| json!({"role": "user", "content": text}).to_string() + "\n").collect()
}

#[test]
fn appending_keeps_earlier_keys_and_identical_messages_differ() {
    let longer = keys(&said(&["yes", "yes", "no"]));
    assert_eq!(keys(&said(&["yes", "yes"])), longer[..2]);
    assert_ne!(longer[0], longer[1]);
}

#[test]
fn an_edit_changes_every_key_from_there_on() {
    let before = keys(&said(&["a", "b", "c"]));
    let after = keys(&said(&["a", "B", "c"]));
    assert_eq!([0, 1, 2].map(|i| before[i] == after[i]), [true, false, false]);
}

#[test]
fn one_conversation_saved_in_two_ways_repeats_its_keys() {
    let openai = r#"{"role":"system","content":"be brief"}
        {"role":"assistant","content":"ok","created_at":1684418160,"tool_calls":[{"id":"a","function":{"name":"add","arguments":"{\"x\": 1, \"y\": \"\\u00e9\"}"}}]}
        {"role":"tool","tool_call_id":"a","content":"2"}"#;
    let anthropic = json!({"system": "be brief", "messages": [
        {"role": "Assistant", "created_at": "2023-05-18T13:56:00Z", "content": [
            {"type": "thinking", "thinking": "hm"},
            {"type": "text", "text": "ok"},
            {"type": "tool_use", "id": "a", "name": "add", "input": {"y": "é", "x": 1}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "2"}]}]});
    assert_eq!(keys(openai), keys(&format!("{anthropic:#}")));
}

#[test]
fn no_key_depends_on_a_secret_although_the_entries_keep_it() {
    let file = |secret: &str| {
        let url = format!("https://app:{secret}@example.com");
        let file = json!([
            {"role": "user", "name": url, "content": [url, {"type": "image_url", "image_url": url}]},
            {"type": "function_call", "call_id": url, "name": url, "arguments": {"password": secret}},
            {"type": "function_call_output", "call_id": url, "output": url}]);
        file.to_string()
    };
    assert!(outline(&read(&file("hunter2"))).iter().all(|entry| entry.contains("hunter2")));
    assert_eq!(keys(&file("hunter2")), keys(&file("another3")));
}

/// Journals hold the keys of earlier releases, so this value must never change.
#[test]
fn keys_are_stable() {
    assert_eq!(keys(&said(&["a", "b"]))[1], "2f012a7298c283e508ddfb660e2512c0f10da63df72650a39b075a1251331156");
}

#[test]
fn no_key_depends_on_a_model_a_count_or_an_attachment() {
    let bare = json!([
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "see", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "ok"}]},
        {"role": "assistant", "content": "done"}]);
    let mut full = bare.clone();
    full[1]["content"] =
        json!([bare[1]["content"][0], {"type": "image_url", "image_url": "data:image/png;base64,AQID"}]);
    full[2] = json!({"role": "assistant", "content": "done", "model": "m", "usage": {"input_tokens": 3},
        "attachments": [{"name": "a", "url": "https://example.com/a"}]});
    let mut with_more = keys(&full.to_string());
    with_more.remove(2);
    assert_eq!(with_more, keys(&bare.to_string()));
}

#[test]
fn two_trees_that_only_start_alike_share_no_later_external_id() {
    let ids = |reply| {
        let file = json!({"role": "system", "content": "be brief", "children": [{"role": "user", "content": reply}]});
        Vec::from_iter(read(&file.to_string()).entries.into_iter().map(|located| located.entry.external_id))
    };
    assert_eq!([0, 1].map(|at| ids("a")[at] == ids("b")[at]), [true, false]);
}
