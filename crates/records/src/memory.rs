//! Memories.

use custody_client::proto::retrieval::v1::Memory;
use serde_json::{Value, json};

use crate::{id_or_null, time};

pub fn record(memory: &Memory) -> Value {
    let entries = memory
        .source_entries
        .iter()
        .map(|entry| json!({ "chat_id": entry.conversation_id, "sequence": entry.sequence }));
    json!({
        "id": memory.id,
        "text": memory.text,
        "title": memory.title,
        "type": memory.r#type().word(),
        "importance": memory.importance,
        "tags": memory.tags,
        "metadata": memory.metadata,
        "state": memory.state().word(),
        "version": memory.version,
        "chat_id": id_or_null(&memory.conversation_id),
        "source_entries": Vec::from_iter(entries),
        "source_memory_ids": memory.source_memory_ids,
        "source_event_sequences": memory.source_event_sequences,
        "writer_ids": memory.writer_ids,
        "awaited_ids": memory.awaited_ids,
        "successor_id": id_or_null(&memory.successor_id),
        "expire_time": time(memory.expire_time),
        "create_time": time(memory.create_time),
        "update_time": time(memory.update_time),
        "recall_time": time(memory.recall_time),
        "recall_count": memory.recall_count,
    })
}
