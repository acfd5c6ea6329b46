//! Reads tool calls and results in each provider's spelling, and pairs every result with an earlier call.

use std::collections::{HashMap, VecDeque};

use custody_proto::journal::v1::{LinkedResource, ToolCall, ToolResult, ToolStatus, entry::Content};

use crate::{
    Cause, Dropped,
    content::{self, Part},
    json::{Json, Object},
};

/// The journal's limit on `ToolCall.call_id`.
const MAX_CALL_ID: usize = 128;

const CALL_ID: &[&str] = &["call_id", "tool_call_id", "tool_use_id", "toolCallId"];
const NAME: &[&str] = &["name", "tool_name", "toolName"];
const ARGUMENTS: &[&str] = &["arguments", "input", "args", "action", "operation", "queries", "code"];

pub(crate) fn is_call(kind: &str) -> bool {
    kind.ends_with("tool_use") || kind.ends_with("_call")
}

pub(crate) fn is_result(kind: &str) -> bool {
    kind.ends_with("tool_result") || kind.ends_with("_call_output")
}

/// The calls so far.
#[derive(Default)]
pub(crate) struct Calls {
    count: usize,
    answered: HashMap<String, bool>,
    /// The call ids of the latest message that made calls, oldest first. Each is listed under its tool's name, and
    /// under `None`.
    waiting: HashMap<Option<String>, VecDeque<String>>,
    is_new_message: bool,
}

impl Calls {
    pub fn start_message(&mut self) {
        self.is_new_message = true;
    }

    /// Reads a tool call, and its result too if the provider ran the tool and wrote both in one item.
    pub fn call(&mut self, call: &Object, dropped: &mut Dropped) -> Result<Vec<Content>, Cause> {
        let nested = call.object(&["function", "custom"]);
        let details = nested.as_ref().unwrap_or(call);
        let kind = call.keyword(&["type"])?;
        let built_in = kind.strip_suffix("_call").filter(|name| !matches!(*name, "function" | "tool" | "custom_tool"));
        let name = details.string(NAME)?.or(built_in.map(String::from));
        let name = name.ok_or(Cause::Missing { what: "the tool call", field: "name" })?;
        let arguments = details.get(ARGUMENTS).map(Json::text).transpose()?.unwrap_or_default();

        self.count += 1;
        let call_id = call.string(CALL_ID)?.or(call.string(&["id"])?);
        let call_id = call_id.unwrap_or_else(|| format!("imported-call-{}", self.count));
        if call_id.len() > MAX_CALL_ID {
            return Err(Cause::TooLong { what: "the tool call's id", size: call_id.len(), limit: MAX_CALL_ID });
        }
        if std::mem::take(&mut self.is_new_message) {
            self.waiting = HashMap::new();
        }
        for queue in [None, Some(name.clone())] {
            self.waiting.entry(queue).or_default().push_back(call_id.clone());
        }
        self.answered.insert(call_id.clone(), false);

        let mut contents =
            vec![Content::ToolCall(ToolCall { call_id: call_id.clone(), name, arguments, ..ToolCall::default() })];
        if kind == "image_generation_call" {
            dropped.attachments += usize::from(call.get(&["result"]).is_some());
        } else if built_in.is_some() && call.get(&["output", "outputs", "results", "error"]).is_some() {
            contents.push(self.answer(call_id, call, dropped)?);
        }
        Ok(contents)
    }

    pub fn result(&mut self, result: &Object, dropped: &mut Dropped) -> Result<Content, Cause> {
        let call_id = match result.string(CALL_ID)? {
            Some(call_id) => call_id,
            None => self.oldest_unanswered(result.string(NAME)?).ok_or(Cause::Unpaired)?,
        };
        self.answer(call_id, result, dropped)
    }

    fn oldest_unanswered(&mut self, name: Option<String>) -> Option<String> {
        let queue = self.waiting.get_mut(&name)?;
        std::iter::from_fn(|| queue.pop_front()).find(|call_id| self.answered.get(call_id) == Some(&false))
    }

    fn answer(&mut self, call_id: String, result: &Object, dropped: &mut Dropped) -> Result<Content, Cause> {
        *self.answered.get_mut(&call_id).ok_or(Cause::Unpaired)? = true;
        let has_error = result.get(&["error"]).is_some_and(|error| !matches!(error.source(), "false" | "\"\""));
        let status = match result.keyword(&["status"])?.as_str() {
            "cancelled" | "canceled" | "incomplete" => ToolStatus::Cancelled,
            "error" | "failed" => ToolStatus::Failed,
            _ if has_error || result.is_true(&["is_error", "isError"]) => ToolStatus::Failed,
            _ => ToolStatus::Succeeded,
        };
        let output = result.get(&["content", "output", "outputs", "result", "results", "text", "value", "error"]);
        let output = output.map(|output| output_text(output, dropped)).transpose()?.unwrap_or_default();
        Ok(Content::ToolResult(ToolResult { call_id, status: status.into(), output, ..ToolResult::default() }))
    }
}

/// Converts a tool's output to text. Content parts become lines, and anything else is the tool's own data and stays as
/// JSON.
fn output_text(output: Json, dropped: &mut Dropped) -> Result<String, Cause> {
    let is_part = |item: Json| match item.object() {
        Some(object) if object.has(&["type"]) => Part::read(item, &mut Dropped::default()).map(|part| match part {
            Part::Text(_) => true,
            Part::Link(_) | Part::Dropped => content::has_payload(&object),
            Part::Call(_) | Part::Result(_) | Part::Unknown => false,
        }),
        _ => Ok(false),
    };
    let items = output.items();
    if !items.iter().any(|&item| is_part(item).unwrap_or(true)) {
        return output.text();
    }
    let mut text = String::new();
    for item in items {
        match if is_part(item)? { Part::read(item, dropped)? } else { Part::Unknown } {
            Part::Text(line) | Part::Link(LinkedResource { uri: line, .. }) => {
                content::push_line(&mut text, &line);
            }
            Part::Dropped => {}
            Part::Call(_) | Part::Result(_) | Part::Unknown => content::push_line(&mut text, &item.text()?),
        }
    }
    Ok(text)
}
