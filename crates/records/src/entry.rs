//! A conversation's entries.

use custody_client::proto::journal::v1::{Entry, Message, Part, entry::Content, part};
use serde_json::{Value, json};

use crate::{id_or_null, resource_text, time};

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
            "status": result.status().word(),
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
        None => json!({ "kind": kind_without_content(entry) }),
    };
    record["id"] = json!(entry.id);
    record["sequence"] = json!(entry.sequence);
    record["author_id"] = json!(entry.author_id);
    record["run_id"] = json!(id_or_null(&entry.run_id));
    record["retracted"] = json!(entry.retracted);
    record["token_count"] = json!(entry.token_count);
    record["create_time"] = json!(time(entry.create_time));
    record["occur_time"] = json!(time(entry.occur_time));
    record["external_id"] = json!(id_or_null(&entry.external_id));
    record["metadata"] = json!(entry.metadata);
    record["parent_sequence"] = json!(entry.parent_sequence.unwrap_or(entry.sequence - 1));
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
        "role": message.role().word(),
        "speaker": message.speaker,
        "text": message.text,
        "citations": citations.collect::<Value>(),
        "resources": resources.collect::<Value>(),
        "attachments": Vec::from_iter(message.attachments.iter().map(resource_text)),
        "answer": answer,
        "parts": Vec::from_iter(message.parts.iter().map(part_record)),
    })
}

fn part_record(part: &Part) -> Value {
    let mut record = match &part.content {
        Some(part::Content::Text(text)) => json!({ "kind": "text", "text": text }),
        Some(part::Content::File(file)) => json!({
            "kind": "file",
            "item": file.item.as_ref().map(resource_text),
            "uri": file.uri,
            "media_type": file.media_type,
            "name": file.name,
        }),
        Some(part::Content::Data(data)) => json!({ "kind": "data", "type": data.r#type, "json": data.json }),
        None => json!({ "kind": "unknown" }),
    };
    record["author_only"] = json!(part.author_only);
    record
}

/// Says why an entry has no content. It is `unknown` for a kind of entry that a later release has added.
pub fn kind_without_content(entry: &Entry) -> &'static str {
    match entry {
        Entry { erased: true, .. } => "erased",
        Entry { retracted: true, .. } => "retracted",
        _ => "unknown",
    }
}
