use custody_transcript::Dropped;
use serde_json::json;

use crate::{outline, read};

#[test]
fn openai_chat_tool_calls_pair_with_their_results() {
    let file = r#"[
        {"role":"assistant","content":null,"tool_calls":[
            {"id":"a","type":"function","function":{"name":"add","arguments":"{\"n\": 1}"}},
            {"id":"b","type":"function","function":{"name":"now","arguments":"{}"}}]},
        {"role":"tool","tool_call_id":"b","content":[{"type":"text","text":"noon"}]},
        {"role":"tool","tool_call_id":"a","content":"2"}]"#;
    assert_eq!(outline(&read(file)), [r#"call a add {"n": 1}"#, "call b now {}", "Succeeded b noon", "Succeeded a 2"]);
}

#[test]
fn a_legacy_result_answers_the_latest_turn_that_called_its_function() {
    let file = r#"{"role":"assistant","content":null,"function_call":{"name":"add","arguments":"1"}}
        {"role":"assistant","content":"again","function_call":{"name":"add","arguments":"2"}}
        {"role":"function","name":"add","content":"3"}"#;
    let expected = [
        "call imported-call-1 add 1",
        "Assistant(): again",
        "call imported-call-2 add 2",
        "Succeeded imported-call-2 3",
    ];
    assert_eq!(outline(&read(file)), expected);
}

#[test]
fn responses_items_are_read() {
    let file = r#"[
        {"type":"message","role":"user","content":[{"type":"input_text","text":"add"}]},
        {"type":"reasoning","id":"rs_1","summary":[{"type":"summary_text","text":"abc"}],"encrypted_content":"de"},
        {"type":"web_search_call","id":"ws_1","status":"completed","action":{"query":"sum"}},
        {"type":"function_call","id":"fc_1","call_id":"a","name":"add","arguments":"{}"},
        {"type":"function_call_output","call_id":"a","output":"2"},
        {"type":"mcp_call","id":"m","name":"find","arguments":"{}","output":null,"error":"down"},
        {"type":"message","role":"assistant","content":[{"type":"output_text","text":"2","annotations":[]}]}]"#;
    let transcript = read(file);
    let expected = [
        "User(): add",
        r#"call ws_1 web_search {"query":"sum"}"#,
        "call a add {}",
        "Succeeded a 2",
        "call m find {}",
        "Failed m down",
        "Assistant(): 2",
    ];
    assert_eq!(outline(&transcript), expected);
    assert_eq!(transcript.dropped, Dropped { reasoning_blocks: 1, reasoning_bytes: 5, attachments: 0 });
}

#[test]
fn anthropic_blocks_keep_their_order() {
    let file = r#"{"system":[{"type":"text","text":"be brief"}],"messages":[
        {"role":"assistant","content":[
            {"type":"thinking","thinking":"héh","signature":"ignored"},
            {"type":"redacted_thinking","data":"abc"},
            {"type":"text","text":"looking"},
            {"type":"tool_use","id":"a","name":"get","input":{ "id": 123456789012345678901234, "q": "a \" b" }}]},
        {"role":"user","content":[
            {"type":"tool_result","tool_use_id":"a","is_error":true,"content":[
                {"type":"text","text":"gone"},{"type":"image","source":{"type":"base64","data":"AAAA"}}]},
            {"type":"text","text":"go on"}]}]}"#;
    let transcript = read(file);
    let call = r#"call a get {"id":123456789012345678901234,"q":"a \" b"}"#;
    assert_eq!(
        outline(&transcript),
        ["System(): be brief", "Assistant(): looking", call, "Failed a gone", "User(): go on"]
    );
    assert_eq!(transcript.dropped, Dropped { reasoning_blocks: 2, reasoning_bytes: 7, attachments: 1 });
}

#[test]
fn structured_output_of_a_tool_stays_json() {
    let file = r#"{"role":"assistant","tool_calls":[{"function":{"name":"ls","arguments":{}}}]}
        {"role":"tool","content":[{"type":"file","size":12}, 3]}"#;
    assert_eq!(outline(&read(file))[1], r#"Succeeded imported-call-1 [{"type":"file","size":12},3]"#);
}

#[test]
fn reasoning_in_fields_and_tags_is_dropped_and_counted() {
    let file = r#"{"role":"assistant","content":"a","reasoning_content":"12345"}
        {"role":"assistant","content":"b","reasoning":"123","reasoning_details":[{"type":"reasoning.text","text":"123"}]}
        {"role":"assistant","content":"<think>12</think>\n\nc","reasoning_content":null}
        {"role":"assistant","content":[{"text":"1","thought":true}]}
        {"role":"user","content":"<think>mine</think>"}"#;
    let transcript = read(file);
    assert_eq!(
        outline(&transcript),
        ["Assistant(): a", "Assistant(): b", "Assistant(): c", "User(): <think>mine</think>"]
    );
    assert_eq!(transcript.dropped, Dropped { reasoning_blocks: 4, reasoning_bytes: 11, attachments: 0 });
}

#[test]
fn only_an_assistants_analysis_channel_is_reasoning() {
    let said = |role| json!({"role": role, "content": "Q3 is in", "channel": "analysis"});
    let transcript = read(&json!([said("user"), said("assistant")]).to_string());
    assert_eq!((outline(&transcript), transcript.dropped.reasoning_blocks), (vec!["User(): Q3 is in".into()], 1));
}

#[test]
fn reasoning_whose_opening_tag_was_in_the_template_is_dropped_and_talk_of_the_tag_is_kept() {
    let answer = |text| outline(&read(&json!({"role": "assistant", "content": text}).to_string()));
    assert_eq!(answer("Let me see.\n</think>\n\nHello"), ["Assistant(): Hello"]);
    for kept in ["End it with </think>\nand go on.", "Like this:\n<think>\nx\n</think>\n"] {
        assert_eq!(answer(kept), [format!("Assistant(): {kept}")]);
    }
}

#[test]
fn a_search_result_keeps_its_text_and_a_cited_sentence_stays_whole() {
    let text = |text| json!({"type": "text", "text": text});
    let found =
        json!({"type": "search_result", "title": "Guide", "source": "urn:guide", "content": [text("It is 42.")]});
    let cited = json!({"type": "text", "text": "forty-two", "citations": [{"cited_text": "42"}]});
    let file = json!([
        {"role": "user", "content": [found]},
        {"role": "assistant", "content": [text("The answer is "), cited, text(".")]},
    ]);
    let expected = ["User(): Guide\nurn:guide\nIt is 42.", "Assistant(): The answer is forty-two."];
    assert_eq!(outline(&read(&file.to_string())), expected);
}
