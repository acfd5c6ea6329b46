//! What a product keeps beside a message's content is stored or counted.

use serde_json::json;

use crate::{outline, read, samples};

#[test]
fn a_text_is_read_when_the_content_is_empty() {
    let said = json!({"uuid": "a", "sender": "human", "text": "Mulch?", "content": [{"type": "text", "text": ""}]});
    assert_eq!(outline(&read(&json!({"uuid": "c", "chat_messages": [said]}).to_string())), ["User(): Mulch?"]);
}

#[test]
fn a_tool_plan_is_reasoning() {
    let file = json!({"role": "assistant", "tool_plan": "Look", "tool_calls": [{"function": {"name": "f"}}]});
    assert_eq!(read(&file.to_string()).dropped.reasoning_bytes, 4);
}

#[test]
fn open_webui_keeps_a_merged_answer_and_its_code_and_counts_the_chats_files() {
    let file = json!({"chat": {"files": [{"id": "f"}, {"id": "g"}], "messages": [
        {"id": "1", "role": "user", "content": "Sum", "files": [{"id": "f", "url": "https://example.com/f"}]},
        {"id": "2", "role": "assistant", "content": "Two", "merged": {"content": "Both say two"},
         "code_executions": [{"id": "x", "code": "1/0", "result": {"error": "zero"}}]}]}});
    let transcript = read(&file.to_string());
    assert_eq!(
        outline(&transcript)[1..],
        ["Assistant(): Two\nBoth say two", "call x code_execution 1/0", "Failed x zero"]
    );
    assert_eq!(transcript.dropped.attachments, 1);
}

#[test]
fn chatgpt_keeps_the_passage_that_was_replied_to() {
    let said =
        json!({"author": {"role": "user"}, "content": {"parts": ["Why?"]}, "metadata": {"targeted_reply": "peat"}});
    let file = json!({"mapping": {"a": {"message": said}}});
    assert_eq!(outline(&read(&file.to_string())), [r#"User(): Why? [quote {"text":"peat"}]"#]);
}

#[test]
fn claude_codes_injected_context_is_counted() {
    let line = |text| json!({"type": "user", "sessionId": "s", "message": {"role": "user", "content": text}});
    let transcript = read(&samples::lines(&[
        line("<local-command-stdout>Cleared</local-command-stdout>"),
        line("<system-reminder>a</system-reminder>\nWater it\n<system-reminder>b</system-reminder>"),
        line("What is <system-reminder>x</system-reminder> for?"),
    ]));
    assert_eq!(outline(&transcript), ["User(): Water it", "User(): What is <system-reminder>x</system-reminder> for?"]);
    assert_eq!(transcript.dropped.hidden_messages, 3);
}
