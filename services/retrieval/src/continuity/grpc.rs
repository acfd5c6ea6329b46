use custody_proto::retrieval::v1::{
    self as pb, Verdict, context_cache_service_server::ContextCacheService,
    continuity_service_server::ContinuityService, experience_service_server::ExperienceService,
};
use custody_runtime::{
    Error, Reply,
    call::{
        caller::Principal,
        paging::{Cursor, Pager},
    },
    input::{ids, text},
    peers::journal::Cited,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{belief, brief, cache, distill::Session, experience, permit_to_read, scope};
use crate::{Retrieval, memory::ScopePermit};

#[tonic::async_trait]
impl ContinuityService for Retrieval {
    async fn get_brief(&self, request: Request<pb::GetBriefRequest>) -> Reply<pb::GetBriefResponse> {
        Ok(Response::new(brief::brief(self, Principal::of(&request)?, request.into_inner()).await?))
    }

    async fn distill_events(&self, request: Request<pb::DistillEventsRequest>) -> Reply<pb::DistillEventsResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let named = ids::parse_optional("session_id", &request.session_id)?;
        let attempt = Attempt::of(&request)?;
        let permit = ScopePermit::to_write(self, caller, scope(&request.project_id)?, Cited::default()).await?;
        let id = permit.run.or(named).unwrap_or_default();
        let session = Session { tenant: permit.tenant, project: permit.scope(), member: permit.member.0, id };
        Ok(Response::new(session.distill(self, &permit, attempt).await?))
    }
}

#[tonic::async_trait]
impl ContextCacheService for Retrieval {
    async fn put_cache_item(&self, request: Request<pb::PutCacheItemRequest>) -> Reply<pb::PutCacheItemResponse> {
        let caller = Principal::of(&request)?;
        let mut request = request.into_inner();
        let conversation = ids::parse("conversation_id", &request.conversation_id)?;
        cache::check(&self.limits, request.item.get_or_insert_default())?;
        let cited = Cited {
            conversation_ids: vec![conversation.to_string()],
            derives: true,
            draws_on_conversations: true,
            ..Default::default()
        };
        let permit = ScopePermit::to_write(self, caller, scope(&request.project_id)?, cited).await?;
        let item = cache::put(&permit, &self.limits, conversation, request).await?;
        Ok(Response::new(pb::PutCacheItemResponse { item: Some(item) }))
    }

    async fn fetch_cache_items(
        &self,
        request: Request<pb::FetchCacheItemsRequest>,
    ) -> Reply<pb::FetchCacheItemsResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let conversation = ids::parse("conversation_id", &request.conversation_id)?;
        let permit = ScopePermit::to_read(self, caller, scope(&request.project_id)?, Some(conversation)).await?;
        Ok(Response::new(pb::FetchCacheItemsResponse { items: cache::fetch(&permit, conversation, request).await? }))
    }
}

#[tonic::async_trait]
impl ExperienceService for Retrieval {
    async fn record_experience(
        &self,
        request: Request<pb::RecordExperienceRequest>,
    ) -> Reply<pb::RecordExperienceResponse> {
        let caller = Principal::of(&request)?;
        let mut request = request.into_inner();
        let given = request.experience.get_or_insert_default();
        experience::check(&self.limits, given)?;
        let conversation = ids::parse_optional("experience.conversation_id", &given.conversation_id)?;
        let cited = Cited {
            conversation_ids: ids::texts(conversation.as_slice()),
            derives: true,
            event_sequences: given.event_sequences.clone(),
            ..Default::default()
        };
        let permit = ScopePermit::to_write(self, caller, scope(&request.project_id)?, cited).await?;
        Ok(Response::new(experience::record(&permit, request).await?))
    }

    async fn list_experiences(
        &self,
        request: Request<pb::ListExperiencesRequest>,
    ) -> Reply<pb::ListExperiencesResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let capability =
            (!request.capability.is_empty()).then(|| text::label_key("capability", &request.capability)).transpose()?;
        let permit = permit_to_read(self, caller, &request.project_id, "").await?;
        let query = format!("experiences {} {capability:?}", permit.scope());
        let pager = Pager::new(&self.limits, &request, &query)?;
        let (experiences, next_page_token) = experience::list(&permit, capability.as_deref(), &pager).await?;
        Ok(Response::new(pb::ListExperiencesResponse { experiences, next_page_token }))
    }

    async fn list_capabilities(
        &self,
        request: Request<pb::ListCapabilitiesRequest>,
    ) -> Reply<pb::ListCapabilitiesResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let permit = permit_to_read(self, caller, &request.project_id, "").await?;
        let query = format!("capabilities {}", permit.scope());
        let pager = Pager::new(&self.limits, &request, &query)?;
        let mut tx = permit.read().await?;
        let found = experience::tallies(&mut tx, permit.scope(), None, pager.after_key(), pager.fetch()).await?;
        let (capabilities, next_page_token) = pager.page_of(found, |one| Cursor::at_key(&one.name));
        Ok(Response::new(pb::ListCapabilitiesResponse { capabilities, next_page_token }))
    }

    async fn list_beliefs(&self, request: Request<pb::ListBeliefsRequest>) -> Reply<pb::ListBeliefsResponse> {
        let caller = Principal::member(&request)?;
        let request = request.into_inner();
        let permit = permit_to_read(self, caller, &request.project_id, "").await?;
        let pager = Pager::new(&self.limits, &request, &format!("beliefs {}", permit.scope()))?;
        let (beliefs, next_page_token) = belief::list(&permit, &pager).await?;
        Ok(Response::new(pb::ListBeliefsResponse { beliefs, next_page_token }))
    }

    async fn review_belief(&self, request: Request<pb::ReviewBeliefRequest>) -> Reply<pb::ReviewBeliefResponse> {
        let caller = Principal::member(&request)?;
        let request = request.into_inner();
        let id = ids::parse("belief_id", &request.belief_id)?;
        let attempt = Attempt::of(&request)?;
        if request.verdict() == Verdict::Unspecified {
            return Err(Error::invalid("verdict", "must be approve or reject").into());
        }
        let permit = ScopePermit::to_write(self, caller, scope(&request.project_id)?, Cited::default()).await?;
        let memory = belief::review(&permit, attempt, id, request.verdict()).await?;
        Ok(Response::new(pb::ReviewBeliefResponse { memory_id: ids::text_or_empty(memory) }))
    }
}
