//! A conversation in each format. The formats' tests read them, and the mutation test damages them.

use serde_json::{Value, json};

pub fn all() -> Vec<String> {
    let documents = [
        chatgpt(),
        claude(),
        open_webui(),
        librechat(),
        sharegpt(),
        ai_studio(),
        gemini(),
        bedrock(),
        vercel_4(),
        vercel_5(),
        langchain(),
    ];
    documents.iter().map(Value::to_string).chain([claude_code(), codex()]).collect()
}

pub fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// A node of ChatGPT's, whose message has the fields of `more` too.
pub fn node(parent: &str, role: &str, text: &str, more: Value) -> Value {
    let mut message =
        json!({"author": {"role": role}, "content": {"content_type": "text", "parts": [text]}, "recipient": "all"});
    message.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    json!({"parent": parent, "message": message})
}

pub fn chatgpt() -> Value {
    let hidden = json!({"is_visually_hidden_from_conversation": true});
    let picture = json!({"content_type": "image_asset_pointer", "asset_pointer": "file-service://file-Leaf1"});
    let reference = "\u{e200}cite\u{e202}turn0search0\u{e201}";
    let cited = json!({"matched_text": reference, "alt": "(Guide)", "items": [{"title": "Guide", "url": "https://example.com/g"}]});
    json!({"title": "Basil\ncare", "conversation_id": "c1", "create_time": 1_700_000_000.5, "update_time": 1_700_000_900,
        "is_archived": true, "current_node": "a-kept", "mapping": {
        "root": {"parent": null, "message": null},
        "s": node("root", "system", "", json!({"metadata": hidden})),
        "t": node("s", "user", "", json!({"content": {"content_type": "user_editable_context", "user_profile": "I rent"}})),
        "q": node("t", "user", "", json!({"create_time": 1_700_000_001,
            "content": {"content_type": "multimodal_text", "parts": [picture, "Why yellow?"]},
            "metadata": {"attachments": [{"id": "file-Leaf1", "name": "leaf.jpg", "mime_type": "image/jpeg"}]}})),
        "z-first": node("q", "assistant", "Too dry.", json!({"create_time": 1_700_000_050})),
        "think": node("q", "assistant", "", json!({"content": {"content_type": "thoughts", "thoughts": [{"content": "hmm"}]}})),
        "code": node("think", "assistant", "", json!({"recipient": "python", "content": {"content_type": "code", "text": "1/0"}})),
        "out": node("code", "tool", "", json!({"author": {"role": "tool", "name": "python"},
            "content": {"content_type": "execution_output", "text": "ZeroDivisionError"},
            "metadata": {"aggregate_result": {"status": "failed_with_in_kernel_exception"}}})),
        "a-kept": node("out", "assistant", &format!("Too wet. {reference}"), json!({"metadata": {"model_slug": "m", "content_references": [cited]}})),
    }})
}

pub fn claude() -> Value {
    let root = "00000000-0000-4000-8000-000000000000";
    json!({"uuid": "c2", "name": "Soil", "created_at": "2024-05-06T07:08:09Z", "chat_messages": [
        {"uuid": "1", "parent_message_uuid": root, "sender": "human", "text": "Wich soil?", "content": []},
        {"uuid": "2", "parent_message_uuid": root, "sender": "human", "text": "Which soil?",
         "content": [{"type": "text", "text": "Which soil?", "citations": []}],
         "attachments": [{"file_name": "ph.txt", "extracted_content": "pH 6"}],
         "files": [{"file_name": "ph.txt"}, {"file_name": "pot.png"}]},
        {"uuid": "3", "parent_message_uuid": "2", "sender": "assistant", "text": "hmm Loam.", "content": [
            {"type": "thinking", "thinking": "hmm"},
            {"type": "tool_use", "id": null, "name": "search", "input": {"q": "soil"}},
            {"type": "tool_result", "tool_use_id": null, "name": "search", "content": [{"type": "text", "text": "none"}], "is_error": true},
            {"type": "token_budget"},
            {"type": "text", "text": "Loam.", "citations": []}]}]})
}

pub fn open_webui() -> Value {
    let answer = "<details type=\"reasoning\" done=\"true\">\n<summary>Thought</summary>\n> a </details> b\n</details>\nLooking.\n\
        <details type=\"tool_calls\" done=\"true\" id=\"t\" name=\"sun\" arguments=\"&quot;{\\&quot;d\\&quot;: 1}&quot;\" \
        result=\"&quot;6 &lt; 8&quot;\">\n<summary>Tool Executed</summary>\n</details>\nSix hours.";
    json!({"id": "c3", "title": "Light", "created_at": 1_700_000_000, "pinned": true, "chat": {"messages": [], "history": {
        "currentId": "b", "messages": {
        "q": {"id": "q", "parentId": null, "role": "user", "content": "How much sun?", "timestamp": 1_700_000_000},
        "b": {"id": "b", "parentId": "q", "role": "assistant", "content": answer, "model": "m", "usage": {"prompt_tokens": 8, "completion_tokens": 3}},
        "c": {"id": "c", "parentId": "q", "role": "assistant", "content": "", "output": [
            {"type": "reasoning", "content": [{"type": "output_text", "text": "hm"}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Plenty."}]}]}}}}})
}

pub fn librechat() -> Value {
    let call = json!({"type": "tool_call", "tool_call": {"id": "t", "type": "tool_call", "name": "frost", "args": "{}", "output": "May"}});
    json!({"conversationId": "c4", "title": "Frost", "recursive": true, "messagesTree": [
        {"messageId": "1", "children": [
            {"messageId": "2", "parentMessageId": "1", "sender": "Helper", "isCreatedByUser": false, "text": ":::thinking\nhm\n:::\nApril.", "children": []},
            {"messageId": "3", "parentMessageId": "1", "sender": "Helper", "isCreatedByUser": false, "model": "m", "tokenCount": 12, "text": "",
             "content": [{"type": "think", "think": "hm"}, call, {"type": "text", "text": "May."}]}],
         "parentMessageId": "00000000-0000-0000-0000-000000000000", "sender": "User", "isCreatedByUser": true, "text": "Last frost?"}]})
}

pub fn sharegpt() -> Value {
    json!({"id": "0", "system": "be brief", "conversations": [
        {"from": "human", "value": "Seeds?"},
        {"from": "function_call", "value": "{\"name\": \"stock\", \"arguments\": {\"n\": 1}}"},
        {"from": "observation", "value": "12"},
        {"from": "gpt", "value": "Twelve."}]})
}

pub fn ai_studio() -> Value {
    json!({"runSettings": {"model": "models/m"}, "systemInstruction": {"text": "be brief"}, "chunkedPrompt": {"chunks": [
        {"role": "user", "driveImage": {"id": "d1"}, "tokenCount": 258},
        {"role": "user", "text": "Name it", "tokenCount": 3},
        {"role": "model", "text": "hmm", "isThought": true, "parts": [{"text": "hmm", "thought": true}]},
        {"role": "model", "text": "A fern.", "finishReason": "STOP", "parts": [{"text": "A fe"}, {"text": "rn."}]}]}})
}

pub fn gemini() -> Value {
    json!({"systemInstruction": {"parts": [{"text": "be brief"}]}, "contents": [
        {"parts": [{"text": "Sum it"}, {"fileData": {"fileUri": "gs://b/beds.csv", "mimeType": "text/csv"}}]},
        {"role": "model", "parts": [{"text": "hm", "thought": true}, {"functionCall": {"name": "open", "args": {"n": 1}}, "thoughtSignature": "AA"}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "open", "response": {"error": "locked"}}}]},
        {"role": "model", "parts": [{"executableCode": {"language": "PYTHON", "code": "1+1"}},
            {"codeExecutionResult": {"outcome": "OUTCOME_OK", "output": "2"}}, {"text": "Two."}]}]})
}

pub fn bedrock() -> Value {
    json!({"modelId": "m", "system": [{"text": "be brief"}, {"cachePoint": {"type": "default"}}], "messages": [
        {"role": "user", "content": [{"text": "Read it"}, {"document": {"name": "plan", "source": {"s3Location": {"uri": "s3://b/plan.pdf"}}}}]},
        {"role": "assistant", "content": [{"reasoningContent": {"reasoningText": {"text": "hmm", "signature": "s"}}},
            {"toolUse": {"toolUseId": "t", "name": "read", "input": {}}}]},
        {"role": "user", "content": [{"toolResult": {"toolUseId": "t", "status": "error", "content": [{"json": {"code": 4}}]}}]}]})
}

pub fn vercel_4() -> Value {
    let call =
        json!({"state": "result", "toolCallId": "t", "toolName": "count", "args": {"n": 1}, "result": {"pots": 4}});
    json!([
        {"role": "user", "content": "Pots?", "parts": [{"type": "text", "text": "Pots?"}],
         "experimental_attachments": [{"name": "shed.jpg", "contentType": "image/jpeg", "url": "https://example.com/shed.jpg"}]},
        {"role": "assistant", "content": "Four.", "reasoning": "hm", "toolInvocations": [call], "parts": [
            {"type": "step-start"}, {"type": "reasoning", "reasoning": "hm"},
            {"type": "tool-invocation", "toolInvocation": call}, {"type": "text", "text": "Four."}]},
        {"role": "assistant", "content": "", "toolInvocations": [call]}])
}

pub fn vercel_5() -> Value {
    json!([{"id": "1", "role": "assistant", "parts": [
        {"type": "step-start"},
        {"type": "reasoning", "text": "hm"},
        {"type": "tool-thinkingCap", "toolCallId": "a", "state": "output-error", "input": {}, "errorText": "lost"},
        {"type": "dynamic-tool", "toolName": "dig", "toolCallId": "b", "state": "input-available", "input": {"cm": 5}},
        {"type": "source-url", "sourceId": "s", "url": "https://example.com/s"},
        {"type": "text", "text": "Digging.", "state": "done"},
        {"type": "data-depth", "data": 5}]}])
}

pub fn langchain() -> Value {
    json!([
        {"type": "human", "content": "Prune?", "additional_kwargs": {}},
        {"type": "ai", "content": [{"type": "text", "text": "Checking."}, {"type": "tool_use", "id": "t", "name": "month", "input": {}}],
         "tool_calls": [{"type": "tool_call", "id": "t", "name": "month", "args": {"n": 1}}], "additional_kwargs": {"reasoning_content": "hm"},
         "response_metadata": {"model_name": "m"}, "usage_metadata": {"input_tokens": 6, "output_tokens": 2}},
        {"type": "tool", "content": "no clock", "tool_call_id": "t", "status": "error", "additional_kwargs": {}}])
}

pub fn claude_code() -> String {
    let line = |kind: &str, uuid: &str, parent: Option<&str>, content: Value| {
        let message = json!({"id": "r", "role": kind, "model": "m", "usage": {"input_tokens": 5, "output_tokens": 9}, "content": content});
        json!({"type": kind, "uuid": uuid, "parentUuid": parent, "sessionId": "s", "timestamp": "2025-01-02T03:04:05Z", "message": message})
    };
    let call = |id| json!([{"type": "tool_use", "id": id, "name": "Read", "input": {}}]);
    let result = |id| json!([{"type": "tool_result", "tool_use_id": id, "content": "ok"}]);
    let mut caveat = line("user", "0", None, json!("Caveat"));
    caveat["isMeta"] = json!(true);
    lines(&[
        json!({"type": "summary", "summary": "Fix the build", "leafUuid": "9"}),
        json!({"type": "file-history-snapshot", "messageId": "1", "snapshot": {}}),
        caveat,
        line("user", "1", Some("0"), json!("Fix it")),
        line("assistant", "2", Some("1"), json!([{"type": "thinking", "thinking": "hm"}])),
        line("assistant", "3", Some("2"), call("a")),
        line("assistant", "4", Some("3"), call("b")),
        line("user", "5", Some("3"), result("a")),
        line("user", "6", Some("4"), result("b")),
        json!({"type": "system", "subtype": "compact_boundary", "uuid": "7", "parentUuid": null, "content": "Compacted"}),
        line("user", "8", Some("7"), json!("Push")),
        line("user", "9", Some("7"), json!("Test first")),
    ])
}

pub fn codex() -> String {
    let line = |kind, payload| json!({"timestamp": "2025-01-02T03:04:05Z", "type": kind, "payload": payload});
    let said = |role, text| {
        line(
            "response_item",
            json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]}),
        )
    };
    lines(&[
        line("session_meta", json!({"id": "s", "timestamp": "2025-01-02T03:00:00Z"})),
        said("user", "<environment_context>bash</environment_context>"),
        line("turn_context", json!({"model": "m", "effort": "high"})),
        said("user", "Run it"),
        line("event_msg", json!({"type": "user_message", "message": "Run it"})),
        line("event_msg", json!({"type": "agent_reasoning", "text": "hm"})),
        line("response_item", json!({"type": "reasoning", "summary": [], "encrypted_content": "abc"})),
        line("response_item", json!({"type": "function_call", "call_id": "a", "name": "shell", "arguments": "{}"})),
        line("response_item", json!({"type": "function_call_output", "call_id": "a", "output": "Exit code: 2"})),
        said("assistant", "It fails."),
        line(
            "event_msg",
            json!({"type": "token_count", "info": {"last_token_usage": {"input_tokens": 40, "output_tokens": 4}}}),
        ),
    ])
}
