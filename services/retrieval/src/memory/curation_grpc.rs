use custody_proto::retrieval::v1::{self as pb, Verdict, curation_service_server::CurationService};
use custody_runtime::{
    Error, Reply,
    call::{caller::Principal, paging::Pager},
    input::limits::within,
    peers::journal::Cited,
    store::requests::Attempt,
};
use tonic::{Request, Response};

use super::{ScopePermit, cleanup, grpc::describe, parse_ids, recalls, review, revise, settings, similar};
use crate::Retrieval;

const USUAL_SIMILARITY: f64 = 0.95;

#[tonic::async_trait]
impl CurationService for Retrieval {
    async fn get_memory_settings(
        &self,
        request: Request<pb::GetMemorySettingsRequest>,
    ) -> Reply<pb::GetMemorySettingsResponse> {
        let permit = ScopePermit::to_read(self, Principal::member(&request)?, request.into_inner().scope, None).await?;
        let (settings, _) = settings::load(&mut *permit.read().await?, permit.scope()).await?;
        Ok(Response::new(pb::GetMemorySettingsResponse { settings: Some(settings) }))
    }

    async fn update_memory_settings(
        &self,
        request: Request<pb::UpdateMemorySettingsRequest>,
    ) -> Reply<pb::UpdateMemorySettingsResponse> {
        let caller = Principal::member(&request)?;
        let request = request.into_inner();
        let attempt = Attempt::of(&request)?;
        let given = request.settings.ok_or_else(|| Error::invalid("settings", "is required"))?;
        let permit = ScopePermit::to_manage(self, caller, request.scope).await?;
        Ok(Response::new(pb::UpdateMemorySettingsResponse {
            settings: Some(settings::update(&permit, attempt, given).await?),
        }))
    }

    async fn review_candidates(
        &self,
        request: Request<pb::ReviewCandidatesRequest>,
    ) -> Reply<pb::ReviewCandidatesResponse> {
        let caller = Principal::member(&request)?;
        let request = request.into_inner();
        within("memory_ids", request.memory_ids.len(), "batch_entries", self.limits.batch_entries)?;
        let ids = parse_ids("memory_ids", &request.memory_ids)?;
        let verdict = request.verdict();
        if ids.is_empty() || verdict == Verdict::Unspecified {
            return Err(Error::invalid(if ids.is_empty() { "memory_ids" } else { "verdict" }, "is required").into());
        }
        let attempt = Attempt::of(&request)?;
        let permit = ScopePermit::to_write(self, caller, request.scope, Cited::default()).await?;
        let published_count = review::review(&permit, attempt, &ids, verdict).await? as i32;
        Ok(Response::new(pb::ReviewCandidatesResponse { published_count }))
    }

    async fn find_duplicate_memories(
        &self,
        request: Request<pb::FindDuplicateMemoriesRequest>,
    ) -> Reply<pb::FindDuplicateMemoriesResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let least =
            Some(request.min_similarity.unwrap_or(USUAL_SIMILARITY)).filter(|least| *least > 0.0 && *least <= 1.0);
        let least = least.ok_or_else(|| Error::invalid("min_similarity", "must be above 0 and at most 1"))?;
        let permit = ScopePermit::to_read(self, caller, request.scope.clone(), None).await?;
        let query = format!("duplicates {} {least}", permit.scope());
        let pager = Pager::new(&self.limits, &request, &query)?;
        Ok(Response::new(similar::duplicates(&permit, least, &pager).await?))
    }

    async fn merge_memories(&self, request: Request<pb::MergeMemoriesRequest>) -> Reply<pb::MergeMemoriesResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let permit = ScopePermit::to_derive(self, caller, request.scope.clone()).await?;
        let id = revise::merge(&permit, request).await?;
        Ok(Response::new(pb::MergeMemoriesResponse { memory: describe(&permit, id, false).await? }))
    }

    async fn get_recall_report(
        &self,
        request: Request<pb::GetRecallReportRequest>,
    ) -> Reply<pb::GetRecallReportResponse> {
        let caller = Principal::member(&request)?;
        let request = request.into_inner();
        let days = match request.days {
            0 => 30,
            days @ 1..=366 => days,
            _ => return Err(Error::invalid("days", "must be from 0 to 366").into()),
        };
        let permit = ScopePermit::to_read(self, caller, request.scope, None).await?;
        Ok(Response::new(recalls::report(&mut *permit.read().await?, permit.scope(), days).await?))
    }

    async fn clean_up_memories(
        &self,
        request: Request<pb::CleanUpMemoriesRequest>,
    ) -> Reply<pb::CleanUpMemoriesResponse> {
        let caller = Principal::member(&request)?;
        let request = request.into_inner();
        let most = cleanup::most(request.max_delete)?;
        let attempt = Attempt::of(&request)?;
        let done = if request.apply {
            cleanup::apply(&ScopePermit::to_manage(self, caller, request.scope).await?, attempt, most).await
        } else {
            cleanup::preview(&ScopePermit::to_read(self, caller, request.scope, None).await?, most).await
        };
        Ok(Response::new(done?))
    }
}
