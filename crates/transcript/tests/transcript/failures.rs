//! A tool that failed is never marked as succeeded.

use serde_json::{Value, json};

use crate::{outline, read, samples};

fn statuses(file: &str) -> Vec<String> {
    let words = outline(&read(file)).into_iter().map(|line| line.split(' ').next().unwrap().to_owned());
    words.filter(|word| word != "call" && !word.ends_with(':')).collect()
}

#[test]
fn codex_says_in_words_that_a_tool_did_not_run() {
    let item = |payload: Value| json!({"type": "response_item", "payload": payload});
    for (output, status) in [
        ("apply_patch verification failed: no such file", "Failed"),
        ("failed in sandbox LinuxSeccomp with execution error: denied", "Failed"),
        ("failed to parse function arguments: missing field", "Failed"),
        ("patch rejected by user", "Cancelled"),
        ("Wall time: 2.0 seconds\naborted by user", "Cancelled"),
        ("Exit code: 0\nOutput:\nfailed in sandbox", "Succeeded"),
        ("3 drafts were rejected by user 7", "Succeeded"),
    ] {
        let file = samples::lines(&[
            item(json!({"type": "function_call", "call_id": "a", "name": "shell"})),
            item(json!({"type": "function_call_output", "call_id": "a", "output": output})),
        ]);
        assert_eq!(statuses(&file), [status], "{output}");
    }
}

#[test]
fn an_output_can_report_the_failure() {
    let exit = |code| json!({"stdout": "", "outcome": {"type": "exit", "exit_code": code}});
    for (output, status) in [
        (json!([exit(0), exit(2)]), "Failed"),
        (json!([exit(0)]), "Succeeded"),
        (json!([{"outcome": {"type": "timeout"}}]), "Cancelled"),
        (json!({"type": "code_execution_result", "return_code": -9}), "Failed"),
        (json!({"type": "code_execution_result", "return_code": 0}), "Succeeded"),
        (json!({"content": [{"type": "text", "text": "dry"}], "isError": true}), "Failed"),
        (json!([{"job": "nightly", "exit_code": 1}]), "Succeeded"),
    ] {
        let said = |parts| json!({"role": "assistant", "content": parts});
        for file in [
            json!([{"type": "shell_call", "call_id": "a"}, {"type": "shell_call_output", "call_id": "a", "output": output}]),
            said(json!([{"type": "server_tool_use", "id": "a", "name": "run"},
                {"type": "code_execution_tool_result", "tool_use_id": "a", "content": output}])),
            said(json!([{"type": "tool-run", "toolCallId": "a", "state": "output-available", "output": output}])),
        ] {
            assert_eq!(statuses(&file.to_string()), [status], "{file}");
        }
    }
}

#[test]
fn a_providers_tool_that_failed_with_no_output_has_a_result() {
    let file = json!([{"type": "file_search_call", "id": "a", "status": "failed", "results": null},
        {"type": "web_search_call", "id": "b", "status": "completed"}]);
    assert_eq!(statuses(&file.to_string()), ["Failed"]);
}

#[test]
fn a_result_in_its_call_is_kept_once() {
    let call =
        json!({"role": "assistant", "toolCalls": [{"id": "a", "name": "dig", "result": "rock", "status": "error"}]});
    assert_eq!(outline(&read(&call.to_string()))[1], "Failed a rock");
    let again = json!([call, {"role": "tool", "tool_call_id": "a", "content": "rock", "is_error": true}]);
    assert_eq!(statuses(&again.to_string()), ["Failed"]);
}
