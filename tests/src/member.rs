//! Shorthands for what members do in most tests.

use anyhow::Result;
use custody_client::Member;
use custody_proto::retrieval::v1::{SearchMode, SearchRequest, WaitUntilSearchableRequest};
use futures::TryStreamExt;

use crate::{Role, entry, pb};

#[expect(async_fn_in_trait, reason = "tests await these where they stand")]
pub trait Chats {
    /// Creates a conversation with these messages, and returns its id.
    async fn chat(&self, texts: &[&str]) -> Result<String>;
    async fn chat_with(&self, guest: &str, role: Role, texts: &[&str]) -> Result<String>;
    async fn append(
        &self,
        chat: &str,
        entries: impl Into<Vec<pb::Entry>>,
    ) -> custody_client::Result<pb::AppendEntriesResponse>;
    async fn read(&self, chat: &str) -> custody_client::Result<Vec<pb::Entry>>;
    async fn texts(&self, chat: &str) -> Result<Vec<String>>;
    async fn searchable(&self, chat: &str) -> Result<()>;
    /// Searches everything by keyword, and returns the hits' texts.
    async fn find(&self, query: &str) -> Result<Vec<String>>;
}

impl Chats for Member {
    async fn chat(&self, texts: &[&str]) -> Result<String> {
        let chat = self.create_conversation("A chat").await?.id;
        if !texts.is_empty() {
            self.append(&chat, Vec::from_iter(texts.iter().copied().map(entry::message))).await?;
        }
        Ok(chat)
    }

    async fn chat_with(&self, guest: &str, role: Role, texts: &[&str]) -> Result<String> {
        let chat = self.chat(texts).await?;
        self.share_conversation(&chat, guest, role).await?;
        Ok(chat)
    }

    async fn append(
        &self,
        chat: &str,
        entries: impl Into<Vec<pb::Entry>>,
    ) -> custody_client::Result<pb::AppendEntriesResponse> {
        self.append_entries(entry::append(chat, entries)).await
    }

    async fn read(&self, chat: &str) -> custody_client::Result<Vec<pb::Entry>> {
        let request = pb::ListEntriesRequest { conversation_id: chat.into(), page_size: 1000, ..Default::default() };
        self.list_entries(request).try_collect().await
    }

    async fn texts(&self, chat: &str) -> Result<Vec<String>> {
        Ok(self.read(chat).await?.iter().map(entry::text).collect())
    }

    async fn searchable(&self, chat: &str) -> Result<()> {
        self.wait_until_searchable(WaitUntilSearchableRequest { conversation_id: chat.into(), ..Default::default() })
            .await?;
        Ok(())
    }

    async fn find(&self, query: &str) -> Result<Vec<String>> {
        let request = SearchRequest { query: query.into(), mode: SearchMode::Keyword.into(), ..Default::default() };
        Ok(self.search(request).await?.hits.into_iter().map(|hit| hit.text).collect())
    }
}
