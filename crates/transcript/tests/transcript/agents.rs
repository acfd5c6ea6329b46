use serde_json::json;

use crate::{answer, outline, read, samples};

#[test]
fn claude_code_branches_where_the_person_went_back_and_not_where_tools_ran_together() {
    let transcript = read(&samples::claude_code());
    let expected = [
        "User(): Fix it",
        "call a Read {}",
        "call b Read {}",
        "Succeeded a ok",
        "Succeeded b ok",
        "User(): Push",
        "^4 User(): Test first",
    ];
    assert_eq!(outline(&transcript), expected);
    let dropped = transcript.dropped;
    assert_eq!((dropped.reasoning_blocks, dropped.hidden_messages, dropped.other), (1, 1, 3));
    assert_eq!(transcript.about.title, "Fix the build");
}

#[test]
fn a_response_of_several_lines_has_its_tokens_counted_once() {
    let transcript = read(&samples::claude_code());
    let counts = transcript.entries.iter().filter_map(|located| located.entry.metadata.get("output_tokens"));
    assert_eq!(Vec::from_iter(counts), ["9"]);
}

#[test]
fn a_subagent_is_a_branch_and_a_repeated_line_is_read_once() {
    let line = |uuid, parent: Option<&str>, side, role, text| json!({"type": role, "uuid": uuid, "parentUuid": parent, "isSidechain": side, "sessionId": "s", "message": {"role": role, "content": text}});
    let question = line("1", None, false, "user", "Find it");
    let file = samples::lines(&[
        question.clone(),
        line("2", None, true, "user", "Search src"),
        line("4", Some("1"), false, "assistant", "Found"),
        line("3", Some("2"), true, "assistant", "In lib.rs"),
        question,
    ]);
    assert_eq!(
        outline(&read(&file)),
        ["User(): Find it", "User(): Search src", "Assistant(): In lib.rs", "^0 Assistant(): Found"]
    );
}

#[test]
fn codex_has_each_message_once_with_its_model_and_its_failed_commands() {
    let transcript = read(&samples::codex());
    assert_eq!(
        outline(&transcript),
        ["User(): Run it", "call a shell {}", "Failed a Exit code: 2", "Assistant(): It fails."]
    );
    assert_eq!(answer(&transcript, 3), ("m", 40, 4));
    let dropped = transcript.dropped;
    assert_eq!((dropped.reasoning_blocks, dropped.hidden_messages, dropped.other), (1, 1, 2));
}

#[test]
fn an_early_codex_session_has_bare_items() {
    let file = samples::lines(&[
        json!({"id": "s", "timestamp": "2025-01-02T03:04:05Z", "instructions": null}),
        json!({"record_type": "state"}),
        json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hello"}]}),
    ]);
    assert_eq!(outline(&read(&file)), ["User(): Hello"]);
}
