//! A member's calls about one scope of memories.

use custody_proto::retrieval::v1::{
    self as pb, Memory, MemoryLink, MemoryScope, MemoryVersion, curation_service_client::CurationServiceClient,
    memory_scope::Scope, memory_service_client::MemoryServiceClient,
};

use crate::{
    Items, Member, MemberChannel, Result,
    call::{PAGE_SIZE, call, list, request_id},
};

/// The memories of one project, or a member's own. A method that takes a whole request fills in its scope.
#[derive(Clone, Debug)]
pub struct Memories {
    member: Member,
    scope: Option<MemoryScope>,
    room_id: String,
    allow_duplicates: bool,
}

/// Memories.
impl Member {
    /// Retrieval's generated `MemoryService`.
    pub fn memories(&self) -> MemoryServiceClient<MemberChannel> {
        MemoryServiceClient::new(self.on(&self.client.retrieval))
    }

    /// Retrieval's generated `CurationService`.
    pub fn curation(&self) -> CurationServiceClient<MemberChannel> {
        CurationServiceClient::new(self.on(&self.client.retrieval))
    }

    /// Returns a handle for the memories of a project that the caller is in.
    pub fn project_memories(&self, project_id: &str) -> Memories {
        self.memories_in(Scope::ProjectId(project_id.to_owned()))
    }

    /// Returns a handle for the caller's own memories, which no other member sees.
    pub fn own_memories(&self) -> Memories {
        self.memories_in(Scope::Own(true))
    }

    fn memories_in(&self, scope: Scope) -> Memories {
        let scope = Some(MemoryScope { scope: Some(scope) });
        Memories { member: self.clone(), scope, room_id: String::new(), allow_duplicates: false }
    }
}

impl Memories {
    /// Returns the scope, in the form that a request takes.
    pub fn scope(&self) -> Option<MemoryScope> {
        self.scope.clone()
    }

    /// Limits `get` and `list` to what every participant of this conversation may read. It does not affect `search`,
    /// whose request names its own conversation.
    #[must_use]
    pub fn as_room(self, id: &str) -> Self {
        Self { room_id: id.to_owned(), ..self }
    }

    /// Makes each save store a new memory, even if the caller has already saved the same one from the same sources.
    #[must_use]
    pub fn allowing_duplicates(self, allow_duplicates: bool) -> Self {
        Self { allow_duplicates, ..self }
    }

    /// Saves a memory. The returned memory's state says whether it is waiting for approval.
    pub async fn save(&self, memory: Memory) -> Result<Memory> {
        Ok(self.save_memory(memory).await?.memory.unwrap_or_default())
    }

    /// Saves like `save`, and also says whether the memory was already saved.
    pub async fn save_memory(&self, memory: Memory) -> Result<pb::SaveMemoryResponse> {
        let member = &self.member;
        let request = pb::SaveMemoryRequest {
            request_id: request_id(),
            scope: self.scope(),
            memory: Some(memory),
            allow_duplicate: self.allow_duplicates,
        };
        call!(member.memories().save_memory(request)).await
    }

    /// Saves several memories, all or none, and returns their ids.
    pub async fn save_all(&self, memories: Vec<Memory>) -> Result<Vec<String>> {
        Ok(self.batch_save_memories(memories).await?.memory_ids)
    }

    /// Saves like `save_all`, and also says how many of the memories were already saved.
    pub async fn batch_save_memories(&self, memories: Vec<Memory>) -> Result<pb::BatchSaveMemoriesResponse> {
        let Self { member, allow_duplicates, .. } = self;
        let request = pb::BatchSaveMemoriesRequest {
            request_id: request_id(),
            scope: self.scope(),
            memories,
            allow_duplicates: *allow_duplicates,
        };
        call!(member.memories().batch_save_memories(request)).await
    }

    /// One memory, in any state.
    pub async fn get(&self, id: &str) -> Result<Memory> {
        let member = &self.member;
        let request = pb::GetMemoryRequest {
            scope: self.scope(),
            memory_id: id.to_owned(),
            room_id: self.room_id.clone(),
            key: None,
        };
        Ok(call!(member.memories().get_memory(request)).await?.memory.unwrap_or_default())
    }

    /// The memory that has this key.
    pub async fn get_keyed(&self, key: pb::MemoryKey) -> Result<Memory> {
        let member = &self.member;
        let room_id = self.room_id.clone();
        let request = pb::GetMemoryRequest { scope: self.scope(), key: Some(key), room_id, ..Default::default() };
        Ok(call!(member.memories().get_memory(request)).await?.memory.unwrap_or_default())
    }

    /// Restarts the `ttl` of these keyed memories.
    pub async fn renew(&self, memory_ids: Vec<String>) -> Result<()> {
        let member = &self.member;
        let request = pb::RenewMemoriesRequest { request_id: request_id(), scope: self.scope(), memory_ids };
        call!(member.memories().renew_memories(request)).await.map(drop)
    }

    /// Changes the named fields, if the memory is still at its `version`.
    pub async fn update(&self, memory: Memory, fields: &[&str]) -> Result<Memory> {
        let update_mask = Some(custody_proto::FieldMask { paths: fields.iter().map(ToString::to_string).collect() });
        let request = pb::UpdateMemoryRequest {
            request_id: request_id(),
            scope: self.scope(),
            memory: Some(memory),
            update_mask,
        };
        let member = &self.member;
        Ok(call!(member.memories().update_memory(request)).await?.memory.unwrap_or_default())
    }

    /// Saves `new` in the place of `old`, if that is still at its version.
    pub async fn supersede(&self, old: &Memory, new: Memory) -> Result<Memory> {
        let superseded = Some(version(old));
        let memory = Some(new);
        let member = &self.member;
        let request = pb::SupersedeMemoryRequest { request_id: request_id(), scope: self.scope(), superseded, memory };
        Ok(call!(member.memories().supersede_memory(request)).await?.memory.unwrap_or_default())
    }

    /// Lists the memories in `state` that match `filter`, latest first.
    pub fn list(&self, state: pb::MemoryState, filter: pb::MemoryFilter) -> Items<Memory> {
        let state = state.into();
        let filter = Some(filter);
        let member = &self.member;
        let request = pb::ListMemoriesRequest {
            scope: self.scope(),
            filter,
            state,
            room_id: self.room_id.clone(),
            page_size: PAGE_SIZE,
            page_token: String::new(),
        };
        list!(member.memories().list_memories(request).memories)
    }

    /// Returns the memories that best match a query.
    pub async fn search(&self, request: pb::SearchMemoriesRequest) -> Result<pb::SearchMemoriesResponse> {
        let member = &self.member;
        call!(member.memories().search_memories(pb::SearchMemoriesRequest { scope: self.scope(), ..request })).await
    }

    /// Waits, for as long as the client's timeout, until all that is saved can be found by meaning.
    pub async fn wait_until_searchable(&self) -> Result<()> {
        let request = pb::WaitUntilSearchableRequest { memory_scope: self.scope(), ..Default::default() };
        self.member.wait_until_searchable(request).await.map(drop)
    }

    /// Deletes a memory, and returns whether it existed in this scope.
    pub async fn delete(&self, id: &str) -> Result<bool> {
        let request = pb::DeleteMemoryRequest {
            request_id: request_id(),
            scope: self.scope(),
            memory_id: id.to_owned(),
            key: None,
        };
        let member = &self.member;
        Ok(call!(member.memories().delete_memory(request)).await?.deleted)
    }

    /// Deletes the memory that has this key, and returns whether there was one.
    pub async fn delete_keyed(&self, key: pb::MemoryKey) -> Result<bool> {
        let key = Some(key);
        let request =
            pb::DeleteMemoryRequest { request_id: request_id(), scope: self.scope(), key, ..Default::default() };
        let member = &self.member;
        Ok(call!(member.memories().delete_memory(request)).await?.deleted)
    }

    /// Links two memories of this scope.
    pub async fn link(&self, link: MemoryLink) -> Result<MemoryLink> {
        let member = &self.member;
        let request = pb::CreateMemoryLinkRequest { request_id: request_id(), scope: self.scope(), link: Some(link) };
        Ok(call!(member.memories().create_memory_link(request)).await?.link.unwrap_or_default())
    }

    /// Removes a link, and returns whether it existed.
    pub async fn unlink(&self, link: MemoryLink) -> Result<bool> {
        let member = &self.member;
        let request = pb::DeleteMemoryLinkRequest { request_id: request_id(), scope: self.scope(), link: Some(link) };
        Ok(call!(member.memories().delete_memory_link(request)).await?.deleted)
    }

    /// Lists the links of one memory, or all the links in this scope.
    pub fn links(&self, memory_id: Option<&str>) -> Items<MemoryLink> {
        let memory_id = memory_id.unwrap_or_default().to_owned();
        let member = &self.member;
        let request = pb::ListMemoryLinksRequest {
            scope: self.scope(),
            memory_id,
            page_size: PAGE_SIZE,
            page_token: String::new(),
        };
        list!(member.memories().list_memory_links(request).links)
    }

    /// Returns the memories that can be reached from one by following links, nearest first.
    pub async fn related(&self, request: pb::RecallRelatedMemoriesRequest) -> Result<Vec<pb::RelatedMemory>> {
        let member = &self.member;
        let request = pb::RecallRelatedMemoriesRequest { scope: self.scope(), ..request };
        Ok(call!(member.memories().recall_related_memories(request)).await?.memories)
    }
}

/// Curation.
impl Memories {
    /// Returns the scope's settings, with their defaults filled in.
    pub async fn settings(&self) -> Result<pb::MemorySettings> {
        let member = &self.member;
        let request = pb::GetMemorySettingsRequest { scope: self.scope() };
        Ok(call!(member.curation().get_memory_settings(request)).await?.settings.unwrap_or_default())
    }

    /// Replaces the scope's settings. `settings` must have the current revision, and the caller must be the owner.
    pub async fn update_settings(&self, settings: pb::MemorySettings) -> Result<pb::MemorySettings> {
        let request =
            pb::UpdateMemorySettingsRequest { request_id: request_id(), scope: self.scope(), settings: Some(settings) };
        let member = &self.member;
        Ok(call!(member.curation().update_memory_settings(request)).await?.settings.unwrap_or_default())
    }

    /// Approves or rejects candidates, and says how many became active.
    pub async fn review(&self, memory_ids: Vec<String>, verdict: pb::Verdict) -> Result<i32> {
        let request = pb::ReviewCandidatesRequest {
            request_id: request_id(),
            scope: self.scope(),
            memory_ids,
            verdict: verdict.into(),
        };
        let member = &self.member;
        Ok(call!(member.curation().review_candidates(request)).await?.published_count)
    }

    /// Lists the pairs of memories that have the same words, or nearly the same meaning.
    pub fn duplicates(&self, min_similarity: Option<f64>) -> Items<pb::Duplicate> {
        let member = &self.member;
        let request = pb::FindDuplicateMemoriesRequest { scope: self.scope(), min_similarity, ..Default::default() };
        list!(member.curation().find_duplicate_memories(request).duplicates)
    }

    /// Replaces the `merged` memories with a new one that names them as its sources. If `text` is empty, the new memory
    /// has the text of all of them.
    pub async fn merge(&self, merged: &[Memory], text: &str) -> Result<Memory> {
        let merged = merged.iter().map(version).collect();
        let text = text.to_owned();
        let member = &self.member;
        let request = pb::MergeMemoriesRequest { request_id: request_id(), scope: self.scope(), merged, text };
        Ok(call!(member.curation().merge_memories(request)).await?.memory.unwrap_or_default())
    }

    /// Returns counts of the searches of the last `days` days.
    pub async fn recall_report(&self, days: i32) -> Result<pb::GetRecallReportResponse> {
        let member = &self.member;
        call!(member.curation().get_recall_report(pb::GetRecallReportRequest { scope: self.scope(), days })).await
    }

    /// Finds the memories that have outlived their retention period and, with `apply`, removes them.
    pub async fn clean_up(&self, apply: bool, max_delete: Option<i32>) -> Result<pb::CleanUpMemoriesResponse> {
        let member = &self.member;
        let request = pb::CleanUpMemoriesRequest { request_id: request_id(), scope: self.scope(), apply, max_delete };
        call!(member.curation().clean_up_memories(request)).await
    }
}

fn version(memory: &Memory) -> MemoryVersion {
    MemoryVersion { id: memory.id.clone(), version: memory.version }
}
