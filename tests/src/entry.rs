//! Entries to append.

use crate::pb::{self, Entry, entry::Content};

pub fn of(content: Content) -> Entry {
    Entry { content: Some(content), ..Default::default() }
}

pub fn message(text: &str) -> Entry {
    of(Content::Message(pb::Message { role: pb::MessageRole::User.into(), text: text.into(), ..Default::default() }))
}

pub fn answer(text: &str) -> Entry {
    of(Content::Message(pb::Message {
        role: pb::MessageRole::Assistant.into(),
        text: text.into(),
        ..Default::default()
    }))
}

/// Makes the entry follow `parent`, and not the entry just before it.
pub fn following(parent: i64, entry: Entry) -> Entry {
    Entry { parent_sequence: Some(parent), ..entry }
}

pub fn attaching(resource: pb::Resource) -> Entry {
    of(Content::Message(pb::Message {
        role: pb::MessageRole::User.into(),
        attachments: vec![resource],
        ..Default::default()
    }))
}

pub fn call(id: &str, arguments: &str) -> Entry {
    let call_id = id.into();
    let arguments = arguments.into();
    of(Content::ToolCall(pb::ToolCall { call_id, name: "lookup".into(), arguments, withheld: false }))
}

pub fn result(id: &str, output: &str) -> Entry {
    let call_id = id.into();
    let status = pb::ToolStatus::Succeeded.into();
    let output = output.into();
    of(Content::ToolResult(pb::ToolResult { call_id, status, output, ..Default::default() }))
}

pub fn summary(text: &str, first_sequence: i64, last_sequence: i64) -> Entry {
    summary_at(text, first_sequence, last_sequence, 0)
}

pub fn summary_at(text: &str, first_sequence: i64, last_sequence: i64, read_head: i64) -> Entry {
    of(Content::Summary(pb::Summary { text: text.into(), first_sequence, last_sequence, read_head }))
}

pub fn retraction(sequence: i64) -> Entry {
    of(Content::Retraction(pb::Retraction { sequence }))
}

/// A request with no request id.
pub fn append(chat: &str, entries: impl Into<Vec<Entry>>) -> pb::AppendEntriesRequest {
    pb::AppendEntriesRequest { conversation_id: chat.into(), entries: entries.into(), ..Default::default() }
}

/// An entry's main text, which is empty if it has none.
pub fn text(entry: &Entry) -> String {
    match entry.content.clone() {
        Some(Content::Message(message)) => message.text,
        Some(Content::ToolCall(call)) => call.arguments,
        Some(Content::ToolResult(result)) => result.output,
        Some(Content::Summary(summary)) => summary.text,
        Some(Content::Retraction(_)) | None => String::new(),
    }
}

pub fn sequences(entries: &[Entry]) -> Vec<i64> {
    entries.iter().map(|entry| entry.sequence).collect()
}
