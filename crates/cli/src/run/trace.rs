//! `custody run trace` and `follow`.

use anyhow::Result;
use custody_client::{
    Member,
    proto::{
        date_time,
        journal::v1::{PayloadState, Reference, Step, reference::Target},
    },
};
use serde_json::{Value, json};

use super::class_or_null;
use crate::{
    chat::entry,
    output::{Output, time},
};

const COLUMNS: &[&str] = &[
    "number",
    "attempt",
    "kind",
    "status",
    "error_class",
    "milliseconds",
    "input_tokens",
    "output_tokens",
    "references",
];

pub async fn list(caller: &Member, run_id: &str, output: Output) -> Result<()> {
    output.list(COLUMNS, caller.list_steps(run_id), record).await
}

pub async fn follow(caller: &Member, run_id: &str, step: i32, index: i32, output: Output) -> Result<()> {
    let found = caller.follow_reference(run_id, step, index).await?;
    let state = found.state().word();
    let text = match &found.entry {
        Some(entry) => entry::text(entry, &entry.author_id),
        None if found.state() == PayloadState::Redacted => format!("{state}: you may not read it"),
        None => format!("{state}: it is gone, or was never kept here"),
    };
    output.result(&json!({ "state": state, "entry": found.entry.as_ref().map(custody_records::entry::record) }), &text)
}

fn record(step: &Step) -> Value {
    let times = step.start_time.and_then(date_time).zip(step.end_time.and_then(date_time));
    json!({
        "number": step.number,
        "attempt": step.attempt,
        "kind": step.kind().word(),
        "status": step.status().word(),
        "error_class": class_or_null(step.error_class()),
        "start_time": time(step.start_time),
        "end_time": time(step.end_time),
        "milliseconds": times.map(|(start, end)| (end - start).num_milliseconds()),
        "input_tokens": step.input_tokens,
        "output_tokens": step.output_tokens,
        "item_count": step.item_count,
        "byte_count": step.byte_count,
        "references": Vec::from_iter(step.references.iter().map(reference_text)),
    })
}

fn reference_text(reference: &Reference) -> String {
    match &reference.target {
        Some(Target::Entry(entry)) => format!("entry:{}/{}", entry.conversation_id, entry.sequence),
        Some(Target::Resource(resource)) => custody_records::resource_text(resource),
        None => "redacted".to_owned(),
    }
}
