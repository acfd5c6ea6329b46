//! Decides whether a tool succeeded.

use custody_proto::journal::v1::ToolStatus;

use crate::input::{Json, Object};

/// Returns the status that a result's own fields give.
pub(crate) fn of(result: &Object) -> ToolStatus {
    let kind = result.keyword(&["type"]);
    // The tools that Anthropic runs report a failure as content of a type such as `web_search_tool_result_error`.
    let has_error_content =
        || result.object(&["content"]).is_some_and(|one| one.keyword(&["type"]).ends_with("_error"));
    let has_error = result.filled(&["error"]).is_some_and(|error| error.source() != "false")
        || is_marked(result)
        || kind == "tool_error"
        || (kind.ends_with("_tool_result") && has_error_content());
    match result.keyword(&["status"]).as_str() {
        "cancelled" | "canceled" | "incomplete" | "aborted" | "rejected" | "denied" | "declined" | "timeout"
        | "timed_out" => ToolStatus::Cancelled,
        "error" | "errored" | "failed" | "failure" => ToolStatus::Failed,
        _ if has_error => ToolStatus::Failed,
        _ => ToolStatus::Succeeded,
    }
}

/// Returns the status that an output in JSON gives: an MCP result's mark, or a command's exit code.
pub(crate) fn in_output(output: &str) -> ToolStatus {
    let Ok(output) = serde_json::from_str::<Json>(output) else { return ToolStatus::Succeeded };
    if let Some(output) = output.object() {
        let has_failed = is_marked(&output) || output.object(&["metadata"]).is_some_and(|one| is_marked(&one));
        return if has_failed { ToolStatus::Failed } else { ToolStatus::Succeeded };
    }
    // OpenAI's shell gives an outcome for each command.
    let outcomes = output.items().into_iter().filter_map(|command| command.object()?.object(&["outcome"]));
    let mut statuses = outcomes.filter_map(|outcome| match outcome.keyword(&["type"]).as_str() {
        "timeout" => Some(ToolStatus::Cancelled),
        _ => is_marked(&outcome).then_some(ToolStatus::Failed),
    });
    statuses.next().unwrap_or(ToolStatus::Succeeded)
}

fn is_marked(holder: &Object) -> bool {
    let code = holder.string(&["exit_code", "exitCode", "return_code", "returncode"]);
    holder.is_true(&["is_error"])
        || holder.is_true(&["isError"])
        || code.is_some_and(|code| code.parse::<i64>().is_ok_and(|code| code != 0))
}
