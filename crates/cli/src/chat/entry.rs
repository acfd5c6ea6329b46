//! How an entry is shown, to a program and to a person.

use custody_client::proto::journal::v1::{Entry, Message, ToolResult, entry::Content};
use serde_json::{Value, json};

use crate::{
    grant,
    output::{id_or_null, one_line, time, to_the_second},
};

const WITHHELD: &str = "(only its author can read this)";

/// A flat object: the fields of every entry, `kind`, and the fields of that kind.
pub fn record(entry: &Entry) -> Value {
    let mut record = match &entry.content {
        Some(Content::Message(message)) => message_record(message),
        Some(Content::ToolCall(call)) => json!({
            "kind": "tool_call",
            "call_id": call.call_id,
            "name": call.name,
            "arguments": call.arguments,
            "withheld": call.withheld,
        }),
        Some(Content::ToolResult(result)) => json!({
            "kind": "tool_result",
            "call_id": result.call_id,
            "call_sequence": result.call_sequence,
            "status": status(result),
            "output": result.output,
            "withheld": result.withheld,
        }),
        Some(Content::Summary(summary)) => json!({
            "kind": "summary",
            "text": summary.text,
            "first_sequence": summary.first_sequence,
            "last_sequence": summary.last_sequence,
        }),
        Some(Content::Retraction(retraction)) => json!({ "kind": "retraction", "retracts": retraction.sequence }),
        None => json!({ "kind": absent(entry) }),
    };
    record["id"] = json!(entry.id);
    record["sequence"] = json!(entry.sequence);
    record["author_id"] = json!(entry.author_id);
    record["run_id"] = json!(id_or_null(&entry.run_id));
    record["retracted"] = json!(entry.retracted);
    record["token_count"] = json!(entry.token_count);
    record["create_time"] = json!(time(entry.create_time));
    record["occur_time"] = json!(time(entry.occur_time));
    record
}

fn message_record(message: &Message) -> Value {
    let citations =
        message.citations.iter().map(|one| json!({ "title": one.title, "uri": one.uri, "quote": one.quote }));
    let resources =
        message.resources.iter().map(|one| json!({ "title": one.title, "uri": one.uri, "media_type": one.media_type }));
    let answer = message.answer.as_ref().map(|answer| {
        json!({
            "agent": answer.agent,
            "model": answer.model,
            "effort": answer.effort,
            "input_tokens": answer.input_tokens,
            "output_tokens": answer.output_tokens,
            "visible_thinking": answer.visible_thinking,
        })
    });
    json!({
        "kind": "message",
        "role": role(message),
        "speaker": message.speaker,
        "text": message.text,
        "citations": citations.collect::<Value>(),
        "resources": resources.collect::<Value>(),
        "attachments": Vec::from_iter(message.attachments.iter().map(grant::resource_text)),
        "answer": answer,
    })
}

/// A heading, and the content indented under it so that no content can pass for a heading.
pub fn text(entry: &Entry, author: &str) -> String {
    let mut links = Vec::new();
    let (what, body) = match &entry.content {
        Some(Content::Message(message)) => {
            links.extend(message.citations.iter().map(|one| format!("cites: {} <{}>", one.title, one.uri)));
            links.extend(message.resources.iter().map(|one| format!("links: {} <{}>", one.title, one.uri)));
            links.extend(message.attachments.iter().map(|one| format!("attaches: {}", grant::resource_text(one))));
            let speaker = if message.speaker.is_empty() { String::new() } else { format!(": {}", message.speaker) };
            (format!("{}{speaker}", role(message)), message.text.as_str())
        }
        Some(Content::ToolCall(call)) => {
            (format!("tool call: {}", call.name), if call.withheld { WITHHELD } else { &call.arguments })
        }
        Some(Content::ToolResult(result)) => (
            format!("result of #{}: {}", result.call_sequence, status(result)),
            if result.withheld { WITHHELD } else { &result.output },
        ),
        Some(Content::Summary(summary)) => {
            (format!("summary of #{} to #{}", summary.first_sequence, summary.last_sequence), summary.text.as_str())
        }
        Some(Content::Retraction(retraction)) => (format!("retraction of #{}", retraction.sequence), ""),
        None => (absent(entry).to_owned(), ""),
    };
    let when = to_the_second(&time(entry.occur_time.or(entry.create_time)).unwrap_or_default());
    let heading = format!("#{}  {when}  by {author}  {what}", entry.sequence);
    let body = body.lines().chain(links.iter().map(String::as_str));
    let lines = [heading].into_iter().chain(body.map(|line| format!("    {}", line.replace('\t', "    "))));
    lines.map(|line| one_line(&line)).collect::<Vec<_>>().join("\n")
}

fn role(message: &Message) -> String {
    message.role().word()
}

fn status(result: &ToolResult) -> String {
    result.status().word()
}

/// A later release can add kinds of entry.
fn absent(entry: &Entry) -> &'static str {
    match entry {
        Entry { erased: true, .. } => "erased",
        Entry { retracted: true, .. } => "retracted",
        _ => "unknown",
    }
}

#[cfg(test)]
mod tests {
    use custody_client::proto::{Timestamp, journal::v1::MessageRole};

    use super::*;

    #[test]
    fn a_message_cannot_forge_a_heading_or_drive_the_terminal() {
        let message = Message {
            role: MessageRole::User.into(),
            speaker: "a\nb".to_owned(),
            text: "hello\x1b[2J\r\n#3  by admin".to_owned(),
            ..Default::default()
        };
        let create_time = Some(Timestamp { seconds: 0, nanos: 5_000_000 });
        let entry = Entry { sequence: 2, create_time, content: Some(Content::Message(message)), ..Default::default() };
        let expected =
            [r"#2  1970-01-01T00:00:00Z  by designer  user: a\nb", r"    hello\u{1b}[2J", "    #3  by admin"];
        assert_eq!(text(&entry, "designer"), expected.join("\n"));
    }
}
