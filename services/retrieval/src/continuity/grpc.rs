use custody_proto::{
    fleet::v1::{CheckMemoryAccessRequest, MemoryUse},
    retrieval::v1::{
        self as pb, Verdict, context_cache_service_server::ContextCacheService,
        continuity_service_server::ContinuityService, experience_service_server::ExperienceService,
    },
};
use custody_runtime::{
    Error, Reply, Result,
    caller::Principal,
    ids,
    paging::{Cursor, Pager},
    store::requests::Attempt,
    text,
};
use tonic::{Request, Response};
use uuid::Uuid;

use super::{belief, brief, cache, distill::Session, experience, leave_to_read, scope};
use crate::{Retrieval, memory::Permit};

impl Retrieval {
    /// The caller must also be able to read the conversation.
    async fn leave_in(
        &self,
        caller: Principal,
        project_id: &str,
        conversation: Option<Uuid>,
        to: MemoryUse,
    ) -> Result<Permit> {
        let conversation_ids = ids::texts(conversation.as_slice());
        let asked = CheckMemoryAccessRequest { r#use: to.into(), conversation_ids, ..Default::default() };
        Permit::ask_for(self, caller, scope(project_id)?, asked).await
    }

    /// As `leave_in`, for a write that stores words. `asked` says what else they came from.
    async fn leave_to_derive(
        &self,
        caller: Principal,
        project_id: &str,
        conversation: Option<Uuid>,
        asked: CheckMemoryAccessRequest,
    ) -> Result<Permit> {
        let (r#use, conversation_ids) = (MemoryUse::Write.into(), ids::texts(conversation.as_slice()));
        Permit::ask_for(
            self,
            caller,
            scope(project_id)?,
            CheckMemoryAccessRequest { r#use, conversation_ids, derives: true, ..asked },
        )
        .await
    }
}

#[tonic::async_trait]
impl ContinuityService for Retrieval {
    async fn get_brief(&self, request: Request<pb::GetBriefRequest>) -> Reply<pb::GetBriefResponse> {
        Ok(Response::new(brief::brief(self, Principal::of(&request)?, request.into_inner()).await?))
    }

    async fn distill_events(&self, request: Request<pb::DistillEventsRequest>) -> Reply<pb::DistillEventsResponse> {
        let (caller, request) = (Principal::of(&request)?, request.into_inner());
        let named = ids::parse_optional("session_id", &request.session_id)?;
        let attempt = Attempt::new("DistillEvents", &request.request_id, &request)?;
        let permit = self.leave_in(caller, &request.project_id, None, MemoryUse::Write).await?;
        let id = ids::parse_optional("run_id", &permit.answer.run_id)?.or(named).unwrap_or_default();
        let session = Session { tenant: permit.tenant, project: permit.scope, member: permit.member.0, id };
        Ok(Response::new(session.distill(self, &permit, attempt).await?))
    }
}

#[tonic::async_trait]
impl ContextCacheService for Retrieval {
    async fn put_cache_item(&self, request: Request<pb::PutCacheItemRequest>) -> Reply<pb::PutCacheItemResponse> {
        let (caller, mut request) = (Principal::of(&request)?, request.into_inner());
        let conversation = ids::parse("conversation_id", &request.conversation_id)?;
        cache::check(&self.limits, request.item.get_or_insert_default())?;
        let asked = CheckMemoryAccessRequest { draws_on_conversations: true, ..Default::default() };
        let permit = self.leave_to_derive(caller, &request.project_id, Some(conversation), asked).await?;
        let item = cache::put(&permit, &self.limits, conversation, request).await?;
        Ok(Response::new(pb::PutCacheItemResponse { item: Some(item) }))
    }

    async fn fetch_cache_items(
        &self,
        request: Request<pb::FetchCacheItemsRequest>,
    ) -> Reply<pb::FetchCacheItemsResponse> {
        let (caller, request) = (Principal::of(&request)?, request.into_inner());
        let conversation = ids::parse("conversation_id", &request.conversation_id)?;
        let permit = self.leave_in(caller, &request.project_id, Some(conversation), MemoryUse::Read).await?;
        Ok(Response::new(pb::FetchCacheItemsResponse { items: cache::fetch(&permit, conversation, request).await? }))
    }
}

#[tonic::async_trait]
impl ExperienceService for Retrieval {
    async fn record_experience(
        &self,
        request: Request<pb::RecordExperienceRequest>,
    ) -> Reply<pb::RecordExperienceResponse> {
        let (caller, mut request) = (Principal::of(&request)?, request.into_inner());
        let given = request.experience.get_or_insert_default();
        experience::check(&self.limits, given)?;
        let conversation = ids::parse_optional("experience.conversation_id", &given.conversation_id)?;
        let asked = CheckMemoryAccessRequest { event_sequences: given.event_sequences.clone(), ..Default::default() };
        let permit = self.leave_to_derive(caller, &request.project_id, conversation, asked).await?;
        Ok(Response::new(experience::record(&permit, request).await?))
    }

    async fn list_experiences(
        &self,
        request: Request<pb::ListExperiencesRequest>,
    ) -> Reply<pb::ListExperiencesResponse> {
        let (caller, request) = (Principal::of(&request)?, request.into_inner());
        let capability =
            (!request.capability.is_empty()).then(|| text::label_key("capability", &request.capability)).transpose()?;
        let permit = leave_to_read(self, caller, &request.project_id, "").await?;
        let query = format!("experiences {} {capability:?}", permit.scope);
        let pager = Pager::new(&self.limits, &query, request.page_size, &request.page_token)?;
        let (experiences, next_page_token) = experience::list(&permit, capability.as_deref(), &pager).await?;
        Ok(Response::new(pb::ListExperiencesResponse { experiences, next_page_token }))
    }

    async fn list_capabilities(
        &self,
        request: Request<pb::ListCapabilitiesRequest>,
    ) -> Reply<pb::ListCapabilitiesResponse> {
        let (caller, request) = (Principal::of(&request)?, request.into_inner());
        let permit = leave_to_read(self, caller, &request.project_id, "").await?;
        let query = format!("capabilities {}", permit.scope);
        let (pager, mut tx) =
            (Pager::new(&self.limits, &query, request.page_size, &request.page_token)?, permit.begin().await?);
        let found = experience::tallies(&mut tx, permit.scope, None, pager.after_key(), pager.fetch()).await?;
        let (capabilities, next_page_token) = pager.page(found.into_iter().map(|one| (Cursor::at_key(&one.name), one)));
        Ok(Response::new(pb::ListCapabilitiesResponse { capabilities, next_page_token }))
    }

    async fn list_beliefs(&self, request: Request<pb::ListBeliefsRequest>) -> Reply<pb::ListBeliefsResponse> {
        let (caller, request) = (Principal::member(&request)?, request.into_inner());
        let permit = leave_to_read(self, caller, &request.project_id, "").await?;
        let pager =
            Pager::new(&self.limits, &format!("beliefs {}", permit.scope), request.page_size, &request.page_token)?;
        let (beliefs, next_page_token) = belief::list(&permit, &pager).await?;
        Ok(Response::new(pb::ListBeliefsResponse { beliefs, next_page_token }))
    }

    async fn review_belief(&self, request: Request<pb::ReviewBeliefRequest>) -> Reply<pb::ReviewBeliefResponse> {
        let (caller, request) = (Principal::member(&request)?, request.into_inner());
        let (id, attempt) = (
            ids::parse("belief_id", &request.belief_id)?,
            Attempt::new("ReviewBelief", &request.request_id, &request)?,
        );
        if request.verdict() == Verdict::Unspecified {
            return Err(Error::invalid("verdict", "must be approve or reject").into());
        }
        let permit = self.leave_in(caller, &request.project_id, None, MemoryUse::Write).await?;
        let memory = belief::review(&permit, attempt, id, request.verdict()).await?;
        Ok(Response::new(pb::ReviewBeliefResponse { memory_id: ids::text_or_empty(memory) }))
    }
}
