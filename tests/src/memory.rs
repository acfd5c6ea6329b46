//! Shorthands for what members do with memories in most tests, and a mock embedding provider.

use std::time::{Duration, SystemTime};

use anyhow::Result;
pub use custody_client::Memories;
use custody_proto::Timestamp;
pub use custody_proto::retrieval::v1::{
    self as rpb, LinkType, Memory, MemoryFilter, MemoryState as State, MemoryType as Type, SearchMode, Verdict,
};
use futures::TryStreamExt;
use serde_json::{Value, json};

use crate::{
    Fleet, Member, Tenant,
    api::{Api, Seen},
    library::Pointee,
    pb,
};

pub fn note(text: &str) -> Memory {
    Memory { text: text.into(), ..Default::default() }
}

/// Makes a key from its namespace's labels and then its name.
pub fn key(path: &[&str]) -> rpb::MemoryKey {
    let mut namespace = Vec::from_iter(path.iter().map(ToString::to_string));
    rpb::MemoryKey { name: namespace.pop().unwrap_or_default(), namespace }
}

pub fn keyed(path: &[&str], text: &str) -> Memory {
    Memory { key: Some(key(path)), ..note(text) }
}

pub fn from_entry(text: &str, chat: &str, sequence: i64) -> Memory {
    let source = pb::EntryReference { conversation_id: chat.into(), sequence, entry_id: String::new() };
    Memory { source_entries: vec![source], ..note(text) }
}

pub fn link(from: &Memory, to: &Memory) -> rpb::MemoryLink {
    rpb::MemoryLink { from_id: from.id.clone(), to_id: to.id.clone(), ..Default::default() }
}

/// Returns a link of the type `related` as the service returns it, with the lower id first.
pub fn related(one: &Memory, other: &Memory) -> rpb::MemoryLink {
    let link = if one.id < other.id { link(one, other) } else { link(other, one) };
    rpb::MemoryLink { r#type: LinkType::Related.into(), ..link }
}

pub fn days_ago(days: f64) -> Option<Timestamp> {
    Some((SystemTime::now() - Duration::from_secs_f64(days * 86_400.0)).into())
}

pub fn ask(query: &str, mode: SearchMode) -> rpb::SearchMemoriesRequest {
    rpb::SearchMemoriesRequest { query: query.into(), mode: mode.into(), ..Default::default() }
}

/// A project of `owner`'s, in a tenant of its own.
pub struct Project {
    pub tenant: Tenant,
    pub owner: Member,
    pub id: String,
    pub memories: Memories,
}

impl Project {
    pub async fn new(fleet: &Fleet) -> Result<Self> {
        let tenant = fleet.new_tenant().await?;
        let owner = tenant.member("owner");
        let id = owner.create_project("Launch").await?.id;
        Ok(Self { memories: owner.project_memories(&id), tenant, owner, id })
    }

    pub async fn shared() -> Result<Self> {
        Self::new(Fleet::shared().await?).await
    }

    /// Adds a member to the project, and returns their view of its memories.
    pub async fn joined_by(&self, subject: &str) -> Result<Memories> {
        self.owner.add_project_member(&self.id, subject).await?;
        Ok(self.tenant.member(subject).project_memories(&self.id))
    }

    /// Creates another project of the same owner's, and returns its memories.
    pub async fn another(&self) -> Result<Memories> {
        Ok(self.owner.project_memories(&self.owner.create_project("Other").await?.id))
    }

    pub async fn point_to(&self, chat: &str) -> Result<()> {
        Ok(self.owner.add_pointer(&self.id, Pointee::ConversationId(chat.into())).await?)
    }
}

#[expect(async_fn_in_trait, reason = "tests await these where they stand")]
pub trait Notes {
    async fn add<const N: usize>(&self, texts: [&str; N]) -> Result<[Memory; N]>;
    /// Returns the memories in this state, oldest first.
    async fn all(&self, state: State) -> custody_client::Result<Vec<Memory>>;
    async fn texts(&self, state: State) -> custody_client::Result<Vec<String>>;
    /// Searches, and returns the hits' texts, best first.
    async fn found(&self, request: rpb::SearchMemoriesRequest) -> custody_client::Result<Vec<String>>;
    /// Searches by keyword, and returns the hits' texts.
    async fn find(&self, query: &str) -> custody_client::Result<Vec<String>>;
    async fn configure(
        &self,
        edit: impl FnOnce(&mut rpb::MemorySettings),
    ) -> custody_client::Result<rpb::MemorySettings>;
}

impl Notes for Memories {
    async fn add<const N: usize>(&self, texts: [&str; N]) -> Result<[Memory; N]> {
        let mut saved = Vec::new();
        for text in texts {
            saved.push(self.save(note(text)).await?);
        }
        Ok(saved.try_into().expect("one for each text"))
    }

    async fn all(&self, state: State) -> custody_client::Result<Vec<Memory>> {
        let mut all: Vec<_> = self.list(state, MemoryFilter::default()).try_collect().await?;
        all.reverse();
        Ok(all)
    }

    async fn texts(&self, state: State) -> custody_client::Result<Vec<String>> {
        Ok(self.all(state).await?.into_iter().map(|memory| memory.text).collect())
    }

    async fn found(&self, request: rpb::SearchMemoriesRequest) -> custody_client::Result<Vec<String>> {
        Ok(self.search(request).await?.hits.into_iter().map(|hit| hit.text).collect())
    }

    async fn find(&self, query: &str) -> custody_client::Result<Vec<String>> {
        self.found(ask(query, SearchMode::Keyword)).await
    }

    async fn configure(
        &self,
        edit: impl FnOnce(&mut rpb::MemorySettings),
    ) -> custody_client::Result<rpb::MemorySettings> {
        let mut settings = self.settings().await?;
        edit(&mut settings);
        self.update_settings(settings).await
    }
}

/// A mock of OpenAI's embeddings API. The function `embeddings` computes its answers.
pub struct Provider {
    pub api: Api,
    pub settings: rpb::EmbeddingProvider,
}

impl Provider {
    /// Starts the provider, and gives the tenant a binding to it with the key `provider-key`. The tenant does not embed
    /// with it yet.
    pub async fn start(fleet: &Fleet, tenant: &Tenant) -> Result<Self> {
        let api = Api::start(fleet).await?;
        api.answer(|seen| embeddings(seen).to_string());
        let binding = tenant.operator.put_binding(
            &tenant.name,
            api.binding("vectors"),
            Some(crate::desk::bearer("provider-key")),
        );
        let settings =
            rpb::EmbeddingProvider { binding_id: binding.await?.id, model: "angles".into(), ..Default::default() };
        Ok(Self { api, settings })
    }

    pub async fn serve(
        &self,
        tenant: &Tenant,
        dimensions: i32,
    ) -> custody_client::Result<Option<rpb::EmbeddingProvider>> {
        let settings = rpb::EmbeddingProvider { dimensions, ..self.settings.clone() };
        tenant.operator.set_embedding_provider(&tenant.name, Some(settings)).await
    }
}

/// Answers a request for embeddings. If a text's last word is a number, its vector lies at that angle in degrees, and
/// otherwise at 0. The vectors come in reverse order, and have 8 dimensions unless the request asks for another number.
pub fn embeddings(seen: &Seen) -> Value {
    let asked: Value = seen.body.parse().unwrap_or_default();
    let texts = asked["input"].as_array().cloned().unwrap_or_default();
    let data = texts.iter().enumerate().rev().map(|(index, text)| {
        let angle = text.as_str().and_then(|text| text.rsplit(' ').next()?.parse().ok()).map_or(0.0, f64::to_radians);
        let mut embedding = vec![3.0 * angle.cos(), 3.0 * angle.sin()];
        embedding.resize(asked["dimensions"].as_u64().unwrap_or(8) as usize, 0.0);
        json!({ "index": index, "embedding": embedding })
    });
    json!({ "data": Vec::from_iter(data) })
}
