//! A member's calls about one project's log, brief, experience and context cache, and about agent rules.

use custody_proto::{
    journal::v1::{
        self as pb, AgentRule, agent_rule_scope::Scope, agent_rule_service_client::AgentRuleServiceClient,
        project_log_service_client::ProjectLogServiceClient,
    },
    retrieval::v1::{
        self as rpb, context_cache_service_client::ContextCacheServiceClient,
        continuity_service_client::ContinuityServiceClient, experience_service_client::ExperienceServiceClient,
    },
};

use crate::{
    Items, Member, MemberChannel, Memories, Result,
    call::{PAGE_SIZE, call, list, request_id},
};

/// A member's calls about one project. A method that takes a whole request fills in the project's id, and the
/// conversation's if one is set.
#[derive(Clone, Debug)]
pub struct ProjectWork {
    member: Member,
    project_id: String,
    conversation_id: String,
    session_id: String,
}

/// Continuity.
impl Member {
    /// The journal's generated `ProjectLogService`.
    pub fn project_log(&self) -> ProjectLogServiceClient<MemberChannel> {
        ProjectLogServiceClient::new(self.on(&self.client.journal))
    }

    /// The journal's generated `AgentRuleService`.
    pub fn agent_rules(&self) -> AgentRuleServiceClient<MemberChannel> {
        AgentRuleServiceClient::new(self.on(&self.client.journal))
    }

    /// Retrieval's generated `ContinuityService`.
    pub fn continuity(&self) -> ContinuityServiceClient<MemberChannel> {
        ContinuityServiceClient::new(self.on(&self.client.retrieval))
    }

    /// Retrieval's generated `ContextCacheService`.
    pub fn context_cache(&self) -> ContextCacheServiceClient<MemberChannel> {
        ContextCacheServiceClient::new(self.on(&self.client.retrieval))
    }

    /// Retrieval's generated `ExperienceService`.
    pub fn experience(&self) -> ExperienceServiceClient<MemberChannel> {
        ExperienceServiceClient::new(self.on(&self.client.retrieval))
    }

    /// Returns a handle for calls about a project that the caller is in.
    pub fn work_on(&self, project_id: &str) -> ProjectWork {
        let (conversation_id, session_id) = Default::default();
        ProjectWork { member: self.clone(), project_id: project_id.to_owned(), conversation_id, session_id }
    }

    /// Creates or replaces the agent rule with this name in this scope. The rule's own `scope` is ignored.
    pub async fn put_agent_rule(&self, scope: Scope, rule: AgentRule) -> Result<AgentRule> {
        let rule = Some(AgentRule { scope: Some(pb::AgentRuleScope { scope: Some(scope) }), ..rule });
        let request = pb::PutAgentRuleRequest { request_id: request_id(), rule };
        Ok(call!(self.agent_rules().put_agent_rule(request)).await?.rule.unwrap_or_default())
    }

    /// Deletes an agent rule, and returns whether it existed.
    pub async fn delete_agent_rule(&self, scope: Scope, name: &str) -> Result<bool> {
        let scope = Some(pb::AgentRuleScope { scope: Some(scope) });
        let request = pb::DeleteAgentRuleRequest { request_id: request_id(), scope, name: name.to_owned() };
        Ok(call!(self.agent_rules().delete_agent_rule(request)).await?.deleted)
    }

    /// Returns the tenant's agent rules, with those of the project and the conversation. Either id may be empty.
    pub async fn resolve_agent_rules(
        &self,
        project_id: &str,
        conversation_id: &str,
    ) -> Result<pb::ResolveAgentRulesResponse> {
        let request = pb::ResolveAgentRulesRequest {
            project_id: project_id.to_owned(),
            conversation_id: conversation_id.to_owned(),
        };
        call!(self.agent_rules().resolve_agent_rules(request)).await
    }
}

impl ProjectWork {
    /// Sets the conversation in which the work happens. What is written is then erased with that conversation, and the
    /// log, briefs and memories return only what all its participants may read. The context cache needs a conversation.
    #[must_use]
    pub fn in_conversation(self, id: &str) -> Self {
        Self { conversation_id: id.to_owned(), ..self }
    }

    /// Sets the session, whose logged events are distilled together. `id` is a UUID.
    #[must_use]
    pub fn in_session(self, id: &str) -> Self {
        Self { session_id: id.to_owned(), ..self }
    }

    /// The project's id.
    pub fn project_id(&self) -> &str {
        &self.project_id
    }

    /// The conversation's id, which is empty if none is set.
    pub fn conversation_id(&self) -> &str {
        &self.conversation_id
    }

    /// Returns a handle for the project's memories.
    pub fn memories(&self) -> Memories {
        self.member.project_memories(&self.project_id).as_room(&self.conversation_id)
    }

    fn parts(&self) -> (&Member, String, String) {
        (&self.member, self.project_id.clone(), self.conversation_id.clone())
    }

    /// Appends events to the project's log, all or none, and returns their sequences.
    pub async fn log(&self, events: Vec<pb::ProjectEvent>) -> Result<Vec<i64>> {
        let (member, project_id, conversation_id) = self.parts();
        let session_id = self.session_id.clone();
        let request = pb::AppendProjectEventsRequest {
            request_id: request_id(),
            project_id,
            events,
            conversation_id,
            session_id,
        };
        Ok(call!(member.project_log().append_project_events(request)).await?.sequences)
    }

    /// The events that the request selects.
    pub fn events(&self, request: pb::ListProjectEventsRequest) -> Items<pb::ProjectEvent> {
        let (member, project_id, room_id) = self.parts();
        let request = pb::ListProjectEventsRequest { project_id, room_id, ..request };
        list!(member.project_log().list_project_events(request).events)
    }

    /// Lists what an event's references point to. Fetch a referenced memory with [`Memories::get`].
    pub fn expand(&self, sequence: i64) -> Items<pb::Expansion> {
        let (member, project_id, room_id) = self.parts();
        let request = pb::ExpandProjectEventRequest { project_id, sequence, room_id, ..Default::default() };
        list!(member.project_log().expand_project_event(request).expansions)
    }

    /// Returns the project's current state, and its front page.
    pub async fn state(&self) -> Result<pb::GetProjectStateResponse> {
        let (member, project_id, room_id) = self.parts();
        call!(member.project_log().get_project_state(pb::GetProjectStateRequest { project_id, room_id })).await
    }

    /// Returns a brief of what an agent that is new to the project should know. An empty `query` and a budget of 0 take
    /// the defaults.
    pub async fn brief(&self, query: &str, token_budget: i32) -> Result<rpb::GetBriefResponse> {
        let (member, project_id, conversation_id) = self.parts();
        let request = rpb::GetBriefRequest { project_id, conversation_id, query: query.to_owned(), token_budget };
        call!(member.continuity().get_brief(request)).await
    }

    /// Distills the session's new events into memories, and returns their ids.
    pub async fn distill(&self) -> Result<Vec<String>> {
        let mut ids = Vec::new();
        loop {
            let (member, project_id, _) = self.parts();
            let session_id = self.session_id.clone();
            let request = rpb::DistillEventsRequest { request_id: request_id(), project_id, session_id };
            let page = call!(member.continuity().distill_events(request)).await?;
            ids.extend(page.memory_ids);
            if !page.more {
                return Ok(ids);
            }
        }
    }

    /// Stores an item in the conversation's cache, and returns it without its text.
    pub async fn cache(&self, item: rpb::CacheItem) -> Result<rpb::CacheItem> {
        let (member, project_id, conversation_id) = self.parts();
        let request =
            rpb::PutCacheItemRequest { request_id: request_id(), project_id, conversation_id, item: Some(item) };
        Ok(call!(member.context_cache().put_cache_item(request)).await?.item.unwrap_or_default())
    }

    /// Fetches a region of one cached item, or the cached decisions.
    pub async fn fetch(&self, request: rpb::FetchCacheItemsRequest) -> Result<Vec<rpb::CacheItem>> {
        let (member, project_id, conversation_id) = self.parts();
        let request = rpb::FetchCacheItemsRequest { project_id, conversation_id, ..request };
        Ok(call!(member.context_cache().fetch_cache_items(request)).await?.items)
    }

    /// Records the experience of one attempt.
    pub async fn record(&self, experience: rpb::Experience) -> Result<rpb::RecordExperienceResponse> {
        let (member, project_id, conversation_id) = self.parts();
        let experience = Some(rpb::Experience { conversation_id, ..experience });
        let request = rpb::RecordExperienceRequest { request_id: request_id(), project_id, experience };
        call!(member.experience().record_experience(request)).await
    }

    /// Lists the experiences of one capability, or all of them if `capability` is empty, latest first.
    pub fn experiences(&self, capability: &str) -> Items<rpb::Experience> {
        let (member, project_id, _) = self.parts();
        let request =
            rpb::ListExperiencesRequest { project_id, capability: capability.to_owned(), ..Default::default() };
        list!(member.experience().list_experiences(request).experiences)
    }

    /// Lists the project's capabilities, sorted by name.
    pub fn capabilities(&self) -> Items<rpb::Capability> {
        let (member, project_id, _) = self.parts();
        let request = rpb::ListCapabilitiesRequest { project_id, page_size: PAGE_SIZE, ..Default::default() };
        list!(member.experience().list_capabilities(request).capabilities)
    }

    /// Lists the beliefs that are waiting for a verdict.
    pub fn beliefs(&self) -> Items<rpb::Belief> {
        let (member, project_id, _) = self.parts();
        list!(member.experience().list_beliefs(rpb::ListBeliefsRequest { project_id, ..Default::default() }).beliefs)
    }

    /// Approves or rejects a belief. Returns the id of the memory that an approved belief becomes, and otherwise an
    /// empty string.
    pub async fn review(&self, belief_id: &str, verdict: rpb::Verdict) -> Result<String> {
        let (member, project_id, _) = self.parts();
        let belief_id = belief_id.to_owned();
        let request =
            rpb::ReviewBeliefRequest { request_id: request_id(), project_id, belief_id, verdict: verdict.into() };
        Ok(call!(member.experience().review_belief(request)).await?.memory_id)
    }
}
