//! A project's log, rules, capabilities and context cache.

use custody_client::{
    ErrorReason, ProjectWork, Result,
    proto::{
        journal::v1::{
            AgentRule, EntryReference, ProjectEvent, ProjectReference, agent_rule_scope::Scope,
            expansion::Target as Found, project_reference::Target as Cited,
        },
        retrieval::v1::{CacheItem, Capability},
    },
};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::{entry, id_or_null, memory, time};

pub const EMPTY_BRIEF: &str = "This project has no rules, events or memories yet.";
pub const NOT_CACHED: &str =
    "this chat's cache has nothing of that; it was never put there, or newer items have displaced it";

pub fn event_record(event: &ProjectEvent) -> Value {
    json!({
        "sequence": event.sequence,
        "kind": event.kind().word(),
        "status": event.status().word(),
        "subject": event.subject,
        "text": event.text,
        "updates": Some(event.updates).filter(|sequence| *sequence > 0),
        "cites": Vec::from_iter(event.references.iter().map(citation)),
        "range": event.range.map(|range| [range.first_sequence, range.last_sequence]),
        "author_id": event.author_id,
        "chat_id": id_or_null(&event.conversation_id),
        "session_id": id_or_null(&event.session_id),
        "create_time": time(event.create_time),
    })
}

/// Makes the references of a new event. `entries` are sequences in the conversation that `work` takes place in.
pub fn references(
    work: &ProjectWork,
    events: Vec<i64>,
    entries: Vec<i64>,
    memories: Vec<String>,
) -> Vec<ProjectReference> {
    let entry =
        |sequence| EntryReference { conversation_id: work.conversation_id().into(), sequence, entry_id: String::new() };
    let cited = events.into_iter().map(Cited::EventSequence).chain(entries.into_iter().map(entry).map(Cited::Entry));
    cited
        .chain(memories.into_iter().map(Cited::MemoryId))
        .map(|cited| ProjectReference { target: Some(cited) })
        .collect()
}

fn citation(reference: &ProjectReference) -> String {
    match &reference.target {
        Some(Cited::EventSequence(sequence)) => format!("event {sequence}"),
        Some(Cited::Entry(entry)) => format!("entry {} of chat {}", entry.sequence, entry.conversation_id),
        Some(Cited::MemoryId(id)) => format!("memory {id}"),
        None => String::new(),
    }
}

/// Returns a record for each thing that an event cites. The journal holds no memories, so those are fetched from retrieval.
pub async fn expand(work: &ProjectWork, sequence: i64) -> Result<Vec<Value>> {
    let mut expansions = work.expand(sequence);
    let mut records = Vec::new();
    while let Some(expansion) = expansions.try_next().await? {
        let reference = expansion.reference.unwrap_or_default();
        let found = match (expansion.target, &reference.target) {
            (Some(Found::Event(event)), _) => Some((event.words().into(), event_record(&event))),
            (Some(Found::Entry(entry)), _) => Some(entry::record(&entry)).map(|entry| (entry["text"].clone(), entry)),
            (None, Some(Cited::MemoryId(id))) => match work.memories().get(id).await {
                Err(error) if error.reason() == Some(ErrorReason::MemoryNotFound) => None,
                found => Some(memory::record(&found?)).map(|memory| (memory["text"].clone(), memory)),
            },
            (None, _) => None,
        };
        let (text, target): (Option<Value>, _) = found.unzip();
        records.push(
            json!({ "cites": citation(&reference), "available": target.is_some(), "text": text, "target": target }),
        );
    }
    Ok(records)
}

pub fn rule_record(rule: &AgentRule) -> Value {
    let scope = match rule.scope.as_ref().and_then(|scope| scope.scope.as_ref()) {
        Some(Scope::Tenant(_)) | None => "tenant",
        Some(Scope::ProjectId(_)) => "project",
        Some(Scope::ConversationId(_)) => "chat",
    };
    json!({
        "id": rule.name,
        "scope": scope,
        "name": rule.name,
        "text": rule.text,
        "priority": rule.priority,
        "fixed": rule.fixed,
        "update_time": time(rule.update_time),
    })
}

pub fn capability_record(one: &Capability) -> Value {
    json!({ "name": one.name, "successes": one.success_count, "failures": one.failure_count, "confidence": one.confidence })
}

pub fn cache_item_record(item: &CacheItem) -> Value {
    json!({
        "id": item.id,
        "kind": item.kind().word(),
        "name": item.name,
        "text": item.text,
        "first_line": item.first_line,
        "last_cached_line": item.last_cached_line,
        "create_time": time(item.create_time),
    })
}
