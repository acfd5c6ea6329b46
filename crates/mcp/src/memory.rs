//! The tools about the project's memories.

use custody_client::proto::retrieval::v1::{
    LinkType, Memory, MemoryFilter, MemoryLink, MemoryState, MemoryType, RecallRelatedMemoriesRequest,
    SearchMemoriesRequest, hit::Source,
};
use custody_records::memory::record;
use futures::{StreamExt, TryStreamExt};
use rmcp::{handler::server::wrapper::Parameters, schemars, tool, tool_router};
use serde::Deserialize;
use serde_json::json;

use crate::{Answer, Server, Word, lines, refusal};

const FIELDS: &[&str] = &[
    "id",
    "type",
    "title",
    "text",
    "importance",
    "tags",
    "source_event_sequences",
    "successor_id",
    "link",
    "update_time",
];

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Remember {
    /// One fact, in words that stand alone.
    text: String,
    /// It decides how long the memory is kept. conversation, if left out. A lesson goes to `record_experience`.
    r#type: Option<Word<MemoryType>>,
    /// From 0 to 1. 0.5, if left out.
    importance: Option<f64>,
    #[serde(default)]
    tags: Vec<String>,
    /// The id of a memory that this corrects. That one is no longer recalled.
    #[serde(default)]
    supersedes: String,
    #[serde(default)]
    links: Vec<Link>,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
struct Link {
    /// The id of another memory.
    to: String,
    /// How the new memory bears on it. related, if left out.
    r#type: Option<Word<LinkType>>,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Recall {
    /// A question or some words. With no query and no id, the latest memories are returned.
    query: String,
    /// In place of a search, return this memory and those that are linked to it.
    id: String,
    /// Any of these.
    types: Vec<Word<MemoryType>>,
    /// All of these.
    tags: Vec<String>,
    /// At most 100. 0 means 10.
    limit: u32,
}

#[derive(Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct Forget {
    id: String,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct CleanUp {
    /// Remove them for good. Without it, this is only a preview.
    apply: bool,
    /// From 1 to 10000. 1000, if left out.
    max_delete: Option<i32>,
}

#[tool_router(router = memory_tools, vis = "pub(super)")]
impl Server {
    /// Saves something that later sessions on this project should know, and returns it as it is stored. Secrets are redacted, and so
    /// are addresses and absolute paths, unless the project keeps them.
    #[tool(annotations(destructive_hint = false, open_world_hint = false))]
    async fn remember(&self, Parameters(given): Parameters<Remember>) -> Answer {
        let memories = self.work.memories();
        let Remember { text, r#type, importance, tags, supersedes, links } = given;
        if r#type.as_ref().is_some_and(|kind| kind.0 == MemoryType::Lesson) {
            return Err("a lesson needs a person's approval; give it to `record_experience`".to_owned());
        }
        if links.iter().any(|link| link.to == supersedes) {
            return Err("a memory that is superseded cannot be linked to; leave it out of `links`".to_owned());
        }
        // Check the links' targets first, so that nothing is saved if an id is wrong.
        for link in &links {
            memories.get(&link.to).await.map_err(refusal)?;
        }
        let r#type = r#type.map_or(0, |kind| kind.0.into());
        let conversation_id = self.work.conversation_id().to_owned();
        let new = Memory { text, r#type, importance, tags, conversation_id, ..Default::default() };
        let saved = match supersedes.is_empty() {
            true => memories.save(new).await,
            false => memories.supersede(&memories.get(&supersedes).await.map_err(refusal)?, new).await,
        };
        let saved = saved.map_err(refusal)?;
        for Link { to, r#type } in links {
            let link = MemoryLink {
                from_id: saved.id.clone(),
                to_id: to,
                r#type: r#type.map_or(0, |kind| kind.0.into()),
                similarity: None,
            };
            memories
                .link(link)
                .await
                .map_err(|error| format!("it is saved as {}, and not linked: {}", saved.id, refusal(error)))?;
        }
        Ok(lines([record(&saved)], FIELDS, ""))
    }

    /// Searches this project's memories by their words and their meaning, best first. The nearest are returned even if none is
    /// close, so judge each.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    async fn recall(&self, Parameters(Recall { query, id, types, tags, limit }): Parameters<Recall>) -> Answer {
        let memories = self.work.memories();
        let room_id = self.work.conversation_id().to_owned();
        let filter =
            MemoryFilter { types: types.into_iter().map(|kind| kind.0.into()).collect(), tags, ..Default::default() };
        let limit = if limit == 0 { 10 } else { limit.min(100) as i32 };
        let mut found = Vec::new();
        if !id.is_empty() {
            let memory = memories.get(&id).await.map_err(refusal)?;
            found.push(record(&memory));
            if memory.state() == MemoryState::Active {
                let request = RecallRelatedMemoriesRequest { memory_id: id, limit, room_id, ..Default::default() };
                for related in memories.related(request).await.map_err(refusal)? {
                    let mut linked = record(&related.memory.unwrap_or_default());
                    linked["link"] = related.link.map(|link| link.r#type().word()).into();
                    found.push(linked);
                }
            }
        } else if query.trim().is_empty() {
            let latest =
                memories.list(MemoryState::Active, filter).take(limit as usize).map_ok(|memory| record(&memory));
            found = latest.try_collect().await.map_err(refusal)?;
        } else {
            let request = SearchMemoriesRequest { query, filter: Some(filter), limit, room_id, ..Default::default() };
            for hit in memories.search(request).await.map_err(refusal)?.hits {
                if let Some(Source::Memory(memory)) = hit.source {
                    found.push(record(&Memory { text: hit.text, ..memory }));
                }
            }
        }
        Ok(lines(found, FIELDS, "This project has no such memory."))
    }

    /// Deletes one memory for good, with its links and its earlier wordings. To correct one, use `remember` with `supersedes`.
    #[tool(annotations(destructive_hint = true, idempotent_hint = true, open_world_hint = false))]
    async fn forget(&self, Parameters(Forget { id }): Parameters<Forget>) -> Answer {
        Ok(json!({ "deleted": self.work.memories().delete(&id).await.map_err(refusal)? }).to_string())
    }

    /// Counts the memories that have outlived their period. It removes them only with `apply`, which is for the project's owner.
    #[tool(annotations(destructive_hint = true, open_world_hint = false))]
    async fn clean_up(&self, Parameters(CleanUp { apply, max_delete }): Parameters<CleanUp>) -> Answer {
        let done = self.work.memories().clean_up(apply, max_delete).await.map_err(refusal)?;
        let first_ids = &done.memory_ids[..done.memory_ids.len().min(20)];
        let counts = json!({ "applied": done.applied, "selected": done.selected_count, "remaining": done.remaining_count, "first_ids": first_ids });
        Ok(counts.to_string())
    }
}
