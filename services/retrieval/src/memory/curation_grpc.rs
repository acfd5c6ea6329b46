use custody_proto::{
    fleet::v1::MemoryUse,
    retrieval::v1::{self as pb, Verdict, curation_service_server::CurationService},
};
use custody_runtime::{Error, Reply, caller::Principal, limits::within, paging::Pager, store::requests::Attempt};
use tonic::{Request, Response};

use super::{Permit, cleanup, grpc::describe, parse_ids, recalls, review, revise, settings, similar};
use crate::Retrieval;

const USUAL_SIMILARITY: f64 = 0.95;

#[tonic::async_trait]
impl CurationService for Retrieval {
    async fn get_memory_settings(
        &self,
        request: Request<pb::GetMemorySettingsRequest>,
    ) -> Reply<pb::GetMemorySettingsResponse> {
        let permit =
            Permit::ask(self, Principal::member(&request)?, request.into_inner().scope, MemoryUse::Read).await?;
        let (settings, _) = settings::load(&mut permit.begin().await?, permit.scope).await?;
        Ok(Response::new(pb::GetMemorySettingsResponse { settings: Some(settings) }))
    }

    async fn update_memory_settings(
        &self,
        request: Request<pb::UpdateMemorySettingsRequest>,
    ) -> Reply<pb::UpdateMemorySettingsResponse> {
        let (caller, request) = (Principal::member(&request)?, request.into_inner());
        let attempt = Attempt::new("UpdateMemorySettings", &request.request_id, &request)?;
        let given = request.settings.ok_or_else(|| Error::invalid("settings", "is required"))?;
        let permit = Permit::ask(self, caller, request.scope, MemoryUse::Manage).await?;
        Ok(Response::new(pb::UpdateMemorySettingsResponse {
            settings: Some(settings::update(&permit, attempt, given).await?),
        }))
    }

    async fn review_candidates(
        &self,
        request: Request<pb::ReviewCandidatesRequest>,
    ) -> Reply<pb::ReviewCandidatesResponse> {
        let (caller, request) = (Principal::member(&request)?, request.into_inner());
        within("memory_ids", request.memory_ids.len(), "batch_entries", self.limits.batch_entries)?;
        let (ids, verdict) = (parse_ids("memory_ids", &request.memory_ids)?, request.verdict());
        if ids.is_empty() || verdict == Verdict::Unspecified {
            return Err(Error::invalid(if ids.is_empty() { "memory_ids" } else { "verdict" }, "is required").into());
        }
        let attempt = Attempt::new("ReviewCandidates", &request.request_id, &request)?;
        let permit = Permit::ask(self, caller, request.scope, MemoryUse::Write).await?;
        let published_count = review::review(&permit, attempt, &ids, verdict).await? as i32;
        Ok(Response::new(pb::ReviewCandidatesResponse { published_count }))
    }

    async fn find_duplicate_memories(
        &self,
        request: Request<pb::FindDuplicateMemoriesRequest>,
    ) -> Reply<pb::FindDuplicateMemoriesResponse> {
        let (caller, request) = (Principal::of(&request)?, request.into_inner());
        let least =
            Some(request.min_similarity.unwrap_or(USUAL_SIMILARITY)).filter(|least| *least > 0.0 && *least <= 1.0);
        let least = least.ok_or_else(|| Error::invalid("min_similarity", "must be above 0 and at most 1"))?;
        let permit = Permit::ask(self, caller, request.scope, MemoryUse::Read).await?;
        let query = format!("duplicates {} {least}", permit.scope);
        let pager = Pager::new(&self.limits, &query, request.page_size, &request.page_token)?;
        Ok(Response::new(similar::duplicates(&permit, least, &pager).await?))
    }

    async fn merge_memories(&self, request: Request<pb::MergeMemoriesRequest>) -> Reply<pb::MergeMemoriesResponse> {
        let (caller, request) = (Principal::of(&request)?, request.into_inner());
        let permit = Permit::to_derive(self, caller, request.scope.clone()).await?;
        let id = revise::merge(&permit, request).await?;
        Ok(Response::new(pb::MergeMemoriesResponse { memory: describe(&permit, id, false).await? }))
    }

    async fn get_recall_report(
        &self,
        request: Request<pb::GetRecallReportRequest>,
    ) -> Reply<pb::GetRecallReportResponse> {
        let (caller, request) = (Principal::member(&request)?, request.into_inner());
        let days = match request.days {
            0 => 30,
            days @ 1..=366 => days,
            _ => return Err(Error::invalid("days", "must be from 0 to 366").into()),
        };
        let permit = Permit::ask(self, caller, request.scope, MemoryUse::Read).await?;
        Ok(Response::new(recalls::report(permit.begin().await?, permit.scope, days).await?))
    }

    async fn clean_up_memories(
        &self,
        request: Request<pb::CleanUpMemoriesRequest>,
    ) -> Reply<pb::CleanUpMemoriesResponse> {
        let (caller, request) = (Principal::member(&request)?, request.into_inner());
        let (most, attempt) =
            (cleanup::most(request.max_delete)?, Attempt::new("CleanUpMemories", &request.request_id, &request)?);
        let permit =
            Permit::ask(self, caller, request.scope, if request.apply { MemoryUse::Manage } else { MemoryUse::Read })
                .await?;
        let done = if request.apply {
            cleanup::apply(&permit, attempt, most).await
        } else {
            cleanup::preview(&permit, most).await
        };
        Ok(Response::new(done?))
    }
}
