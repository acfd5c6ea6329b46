use custody_transcript::Dropped;
use serde_json::json;

use crate::{answer, message, outline, read};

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
    assert_eq!(transcript.dropped, Dropped { reasoning_blocks: 1, reasoning_bytes: 5, ..Dropped::default() });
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
    assert_eq!(
        transcript.dropped,
        Dropped { reasoning_blocks: 2, reasoning_bytes: 7, attachments: 1, ..Dropped::default() }
    );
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
    assert_eq!(transcript.dropped, Dropped { reasoning_blocks: 4, reasoning_bytes: 11, ..Dropped::default() });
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

#[test]
fn a_closing_tag_in_code_is_part_of_the_answer() {
    let answer = |text: &str| outline(&read(&json!({"role": "assistant", "content": text}).to_string()));
    for kept in ["Cut at:\n```xml\n</think>\n```\nDone.", "~~~\n</think>\n~~~", "````\n```\n</think>\n```\n````"] {
        assert_eq!(answer(kept), [format!("Assistant(): {kept}")]);
        assert_eq!(answer(&format!("hm\n</think>\n{kept}")), [format!("Assistant(): {kept}")]);
    }
    assert_eq!(answer("<think>I end with `</think>` now.</think>Hello"), ["Assistant(): Hello"]);
}

#[test]
fn a_spoken_answer_is_its_transcript() {
    let transcript = read(r#"{"role":"assistant","content":null,"audio":{"id":"x","transcript":"Water weekly."}}"#);
    assert_eq!((outline(&transcript), transcript.dropped.attachments), (vec!["Assistant(): Water weekly.".into()], 1));
}

#[test]
fn a_completion_continues_its_request_and_its_choices_are_branches() {
    let choice = |text| json!({"index": 0, "message": {"role": "assistant", "content": text}});
    let request = json!({"model": "m", "messages": [{"role": "user", "content": "Pick"}]});
    let completion = json!({"object": "chat.completion", "model": "m-1", "choices": [choice("a"), choice("b")],
        "usage": {"prompt_tokens": 5, "completion_tokens": 2}});
    let transcript = read(&format!("{request}\n{completion}"));
    assert_eq!(outline(&transcript), ["User(): Pick", "Assistant(): a", "^0 Assistant(): b"]);
    assert_eq!(answer(&transcript, 2), ("m-1", 5, 2));
}

#[test]
fn a_responses_request_and_its_response_are_read() {
    let request = json!({"model": "m", "instructions": "be brief", "input": "Weather?"});
    let cited = json!({"type": "url_citation", "url": "https://example.com/w", "title": "Forecast"});
    let response = json!({"object": "response", "model": "m-1", "instructions": "be brief",
        "usage": {"input_tokens": 9, "output_tokens": 4}, "output": [
        {"type": "mcp_list_tools", "server_label": "sky", "tools": []},
        {"type": "mcp_approval_request", "id": "r", "name": "look", "arguments": "{}"},
        {"type": "mcp_call", "id": "c", "name": "look", "arguments": "{}", "output": "rain", "error": null},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Rain.", "annotations": [cited]}]}]});
    let transcript = read(&format!("{request}\n{response}"));
    let expected =
        ["System(): be brief", "User(): Weather?", "call c look {}", "Succeeded c rain", "Assistant(): Rain."];
    assert_eq!(outline(&transcript), expected);
    assert_eq!((answer(&transcript, 4), transcript.dropped.other), (("m-1", 9, 4), 2));
    assert_eq!(message(&transcript, 4).citations[0].uri, "https://example.com/w");
}

#[test]
fn an_anthropic_response_keeps_its_counts_and_its_own_tool_can_fail() {
    let file = json!({"type": "message", "role": "assistant", "model": "m",
        "usage": {"input_tokens": 2, "cache_read_input_tokens": 30, "output_tokens": 7}, "content": [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": {"type": "web_search_tool_result_error"}},
        {"type": "text", "text": "No luck."}]});
    let transcript = read(&file.to_string());
    assert_eq!(outline(&transcript)[1], r#"Failed s {"type":"web_search_tool_result_error"}"#);
    assert_eq!(answer(&transcript, 2), ("m", 32, 7));
}

#[test]
fn a_call_id_over_the_journals_limit_is_shortened_and_still_pairs() {
    let id = "a".repeat(500);
    let file =
        json!([{"type": "function_call", "call_id": id, "name": "f"}, {"type": "function_call_output", "call_id": id}]);
    let entries = outline(&read(&file.to_string()));
    let ids = Vec::from_iter(entries.iter().map(|entry| entry.split(' ').nth(1).unwrap()));
    assert!(ids[0] == ids[1] && ids[0].len() <= 128);
}
