use serde_json::{Value, json};

use crate::{answer, message, outline, read, samples};

#[test]
fn gemini_has_its_calls_its_code_and_its_files() {
    let expected = [
        "System(): be brief",
        "User(): Sum it <gs://b/beds.csv>",
        r#"call imported-call-1 open {"n":1}"#,
        r#"Failed imported-call-1 {"error":"locked"}"#,
        "call imported-call-2 code_execution 1+1",
        "Succeeded imported-call-2 2",
        "Assistant(): Two.",
    ];
    assert_eq!(outline(&read(&samples::gemini().to_string())), expected);
}

#[test]
fn the_null_fields_that_geminis_sdk_writes_mean_nothing() {
    let part = |name: &str, value: Value| {
        let mut part = json!({"text": null, "inline_data": null, "file_data": null, "function_call": null, "thought": null, "thought_signature": null});
        part[name] = value;
        part
    };
    let parts = [
        part("text", json!("Mint.")),
        part("thought_signature", json!("AA")),
        part("function_call", json!({"id": "f", "name": "sow"})),
    ];
    let response = json!({"candidates": [{"content": {"role": "model", "parts": parts}}], "model_version": "m",
        "usage_metadata": {"prompt_token_count": 4, "candidates_token_count": 2}});
    let transcript = read(&response.to_string());
    assert_eq!(outline(&transcript), ["Assistant(): Mint.", "call f sow "]);
    assert_eq!((answer(&transcript, 0), transcript.dropped), (("m", 4, 2), Default::default()));
}

#[test]
fn a_bedrock_request_and_its_response_are_read() {
    let response = json!({"output": {"message": {"role": "assistant", "content": [{"text": "It is locked."}]}},
        "usage": {"inputTokens": 20, "outputTokens": 5}});
    let transcript = read(&format!("{}\n{response}", samples::bedrock()));
    let expected = [
        "System(): be brief",
        "User(): Read it <s3://b/plan.pdf>",
        "call t read {}",
        r#"Failed t {"code":4}"#,
        "Assistant(): It is locked.",
    ];
    assert_eq!(outline(&transcript), expected);
    assert_eq!((answer(&transcript, 4), transcript.dropped.reasoning_bytes), (("", 20, 5), 3));
}

#[test]
fn vercel_4_has_each_call_once_and_its_attachments() {
    let transcript = read(&samples::vercel_4().to_string());
    let [call, result] = [r#"call t count {"n":1}"#, r#"Succeeded t {"pots":4}"#];
    let expected = ["User(): Pots? <https://example.com/shed.jpg>", call, result, "Assistant(): Four.", call, result];
    assert_eq!((outline(&transcript), transcript.dropped.reasoning_blocks), (expected.map(String::from).into(), 1));
}

#[test]
fn vercel_5_has_its_tools_its_sources_and_its_data() {
    let transcript = read(&samples::vercel_5().to_string());
    let expected =
        ["call a thinkingCap {}", "Failed a lost", r#"call b dig {"cm":5}"#, "Assistant(): Digging. [depth 5]"];
    assert_eq!(outline(&transcript), expected);
    assert_eq!(message(&transcript, 3).citations[0].uri, "https://example.com/s");
}

#[test]
fn the_type_of_a_vercel_output_says_whether_the_tool_failed() {
    let cases = [
        (json!({"type": "text", "value": "dry"}), "Succeeded t dry"),
        (json!({"type": "error-text", "value": "no probe"}), "Failed t no probe"),
        (json!({"type": "error-json", "value": {"code": 1}}), r#"Failed t {"code":1}"#),
        (json!({"type": "execution-denied", "reason": "not now"}), "Cancelled t not now"),
    ];
    for (output, expected) in cases {
        let file = json!([
            {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "t", "toolName": "probe", "input": {}}]},
            {"role": "tool", "content": [{"type": "tool-result", "toolCallId": "t", "toolName": "probe", "output": output}]}]);
        assert_eq!(outline(&read(&file.to_string())), ["call t probe {}", expected]);
    }
}

#[test]
fn langchains_three_forms_are_read_alike() {
    let dumped = samples::langchain().as_array().cloned().unwrap();
    let stored = dumped.iter().map(|message| json!({"type": message["type"], "data": message})).collect();
    let classes = ["HumanMessage", "AIMessageChunk", "ToolMessage"].into_iter().zip(&dumped);
    let serialized = classes
        .map(|(class, message)| json!({"lc": 1, "type": "constructor", "id": ["langchain", class], "kwargs": message}));
    for messages in [serialized.collect(), stored, dumped.clone()] {
        let transcript = read(&Value::Array(messages).to_string());
        assert_eq!(
            outline(&transcript),
            ["User(): Prune?", "Assistant(): Checking.", r#"call t month {"n":1}"#, "Failed t no clock"]
        );
        assert_eq!((answer(&transcript, 1), transcript.dropped.reasoning_blocks), (("m", 6, 2), 1));
    }
}

#[test]
fn a_call_that_langchain_has_only_in_the_providers_form_is_read() {
    let file = json!({"type": "ai", "content": "", "additional_kwargs": {"function_call": {"name": "sow", "arguments": "{}"}}});
    assert_eq!(outline(&read(&file.to_string())), ["call imported-call-1 sow {}"]);
}
