use custody_proto::retrieval::v1::{self as pb, memory_service_server::MemoryService};
use custody_runtime::{
    Error, Reason, Reply, Result,
    call::{caller::Principal, paging::Pager},
    input::{ids, limits::within},
    peers::journal::{Cited, Write},
    store::requests::{Attempt, check_id},
};
use tonic::{Request, Response};
use uuid::Uuid;

use super::{
    Filter, ScopePermit,
    key::{self, Named},
    keyed,
    links::{self, Link},
    list, not_found, parse_ids, remove, revise, save,
};
use crate::{
    Retrieval,
    readable::Readable,
    search::{self, Query},
};

#[tonic::async_trait]
impl MemoryService for Retrieval {
    async fn save_memory(&self, request: Request<pb::SaveMemoryRequest>) -> Reply<pb::SaveMemoryResponse> {
        let caller = Principal::of(&request)?;
        let mut request = request.into_inner();
        let (permit, new) = prepare_one(self, caller, request.scope.clone(), &mut request.memory).await?;
        let attempt = Attempt::of(&request)?;
        let made = save::save(&permit, attempt, new, request.memory.as_slice(), request.allow_duplicate).await?;
        let memory = describe(&permit, made.ids[0], true).await?;
        Ok(Response::new(pb::SaveMemoryResponse { memory, already_saved: made.number > 0 }))
    }

    async fn batch_save_memories(
        &self,
        request: Request<pb::BatchSaveMemoriesRequest>,
    ) -> Reply<pb::BatchSaveMemoriesResponse> {
        let caller = Principal::of(&request)?;
        let mut request = request.into_inner();
        if request.memories.is_empty() {
            return Err(Error::invalid("memories", "must hold at least one memory").into());
        }
        within("memories", request.memories.len(), "batch_entries", self.limits.batch_entries)?;
        let field = |at| format!("memories[{at}]");
        let (permit, new) = save::prepare(self, caller, request.scope.clone(), &mut request.memories, field).await?;
        let made =
            save::save(&permit, Attempt::of(&request)?, new, &request.memories, request.allow_duplicates).await?;
        let memory_ids = made.ids.iter().map(Uuid::to_string).collect();
        Ok(Response::new(pb::BatchSaveMemoriesResponse { memory_ids, already_saved_count: made.number }))
    }

    async fn get_memory(&self, request: Request<pb::GetMemoryRequest>) -> Reply<pb::GetMemoryResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let named = Named::parse(&request.memory_id, request.key.as_ref())?;
        let permit = ScopePermit::to_read_in_room(self, caller, request.scope, &request.room_id).await?;
        let mut tx = permit.read().await?;
        let id = named.id(&mut tx, permit.scope()).await?.ok_or_else(not_found)?;
        let memory = permit.one(&mut tx, id).await?.into_proto()?;
        Ok(Response::new(pb::GetMemoryResponse { memory: Some(memory) }))
    }

    async fn update_memory(&self, request: Request<pb::UpdateMemoryRequest>) -> Reply<pb::UpdateMemoryResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let permit = ScopePermit::to_derive(self, caller, request.scope.clone()).await?;
        let id = revise::update(&permit, request).await?;
        Ok(Response::new(pb::UpdateMemoryResponse { memory: describe(&permit, id, false).await? }))
    }

    async fn renew_memories(&self, request: Request<pb::RenewMemoriesRequest>) -> Reply<pb::RenewMemoriesResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        within("memory_ids", request.memory_ids.len(), "batch_entries", self.limits.batch_entries)?;
        let ids = parse_ids("memory_ids", &request.memory_ids)?;
        let attempt = Attempt::of(&request)?;
        let permit = ScopePermit::to_write(self, caller, request.scope, Cited::default()).await?;
        keyed::renew(&permit, attempt, &ids).await?;
        Ok(Response::new(pb::RenewMemoriesResponse {}))
    }

    async fn supersede_memory(
        &self,
        request: Request<pb::SupersedeMemoryRequest>,
    ) -> Reply<pb::SupersedeMemoryResponse> {
        let caller = Principal::of(&request)?;
        let mut request = request.into_inner();
        let (permit, new) = prepare_one(self, caller, request.scope.clone(), &mut request.memory).await?;
        let attempt = Attempt::of(&request)?;
        let id = revise::supersede(&permit, attempt, request.superseded.unwrap_or_default(), new).await?;
        Ok(Response::new(pb::SupersedeMemoryResponse { memory: describe(&permit, id, true).await? }))
    }

    async fn list_memories(&self, request: Request<pb::ListMemoriesRequest>) -> Reply<pb::ListMemoriesResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let permit = ScopePermit::to_read_in_room(self, caller, request.scope.clone(), &request.room_id).await?;
        Ok(Response::new(list(&permit, request).await?))
    }

    async fn search_memories(&self, request: Request<pb::SearchMemoriesRequest>) -> Reply<pb::SearchMemoriesResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let query = Query::parse(self, request.query, request.limit, request.mode, request.rerank, &request.room_id)?;
        let query = query.with_floor(request.min_relevance)?;
        let query = if request.absolute_scores { query.with_absolute_scores()? } else { query };
        let filter = Filter::parse(request.filter)?;
        let permit = ScopePermit::to_search(self, caller, request.scope, request.room_id).await?;
        let filter = filter.as_ref().map(search::Filter::Memories);
        let search::Answer { hits, mode, index_rebuilding } =
            search::search(self, &permit.principal, &Readable::of_memories(&permit), &query, filter).await?;
        Ok(Response::new(pb::SearchMemoriesResponse { hits, mode: mode.into(), index_rebuilding }))
    }

    async fn delete_memory(&self, request: Request<pb::DeleteMemoryRequest>) -> Reply<pb::DeleteMemoryResponse> {
        let caller = Principal::of(&request)?;
        let mut request = request.into_inner();
        let named = Named::parse(&request.memory_id, request.key.as_ref())?;
        check_id(&request.request_id)?;
        let mut permit = match ScopePermit::to_write(self, caller, request.scope.clone(), Cited::default()).await {
            Err(error) if error.reason() == Reason::ProjectNotFound => {
                return Ok(Response::new(pb::DeleteMemoryResponse { deleted: false }));
            }
            permit => permit?,
        };
        if let Some(key) = &mut request.key {
            // Keys can be guessed, and the answer shows whether this one was taken.
            permit = permit.open_to_room()?;
            let boundary = permit.redactor().await?.authored;
            *key = key::redacted(key, |part| boundary.redact(part).into_string());
        }
        let deleted = remove::delete(&permit, Attempt::of(&request)?, &named).await?;
        Ok(Response::new(pb::DeleteMemoryResponse { deleted }))
    }

    async fn create_memory_link(
        &self,
        request: Request<pb::CreateMemoryLinkRequest>,
    ) -> Reply<pb::CreateMemoryLinkResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let attempt = Attempt::of(&request)?;
        let link = Link::parse(request.link)?;
        links::create(&ScopePermit::to_write(self, caller, request.scope, Cited::default()).await?, attempt, link)
            .await?;
        Ok(Response::new(pb::CreateMemoryLinkResponse { link: Some(link.into()) }))
    }

    async fn delete_memory_link(
        &self,
        request: Request<pb::DeleteMemoryLinkRequest>,
    ) -> Reply<pb::DeleteMemoryLinkResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let attempt = Attempt::of(&request)?;
        let link = Link::parse(request.link)?;
        let deleted =
            links::delete(&ScopePermit::to_write(self, caller, request.scope, Cited::default()).await?, attempt, link)
                .await?;
        Ok(Response::new(pb::DeleteMemoryLinkResponse { deleted }))
    }

    async fn list_memory_links(
        &self,
        request: Request<pb::ListMemoryLinksRequest>,
    ) -> Reply<pb::ListMemoryLinksResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let memory = ids::parse_optional("memory_id", &request.memory_id)?;
        let permit = ScopePermit::to_read(self, caller, request.scope.clone(), None).await?;
        let query = format!("memory links {} {memory:?}", permit.scope());
        let pager = Pager::new(&self.limits, &request, &query)?;
        Ok(Response::new(links::list(&permit, memory, &pager).await?))
    }

    async fn recall_related_memories(
        &self,
        request: Request<pb::RecallRelatedMemoriesRequest>,
    ) -> Reply<pb::RecallRelatedMemoriesResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let start = ids::parse("memory_id", &request.memory_id)?;
        let most = search::hit_limit(&self.limits, request.limit)?;
        let depth = match request.depth {
            0 => 2,
            depth @ 1..=links::DEEPEST => depth,
            _ => return Err(Error::invalid("depth", "must be from 0 to 5").into()),
        };
        let permit = ScopePermit::to_search(self, caller, request.scope, request.room_id).await?;
        let memories = links::recall(&permit, start, depth, most, &request.types).await?;
        Ok(Response::new(pb::RecallRelatedMemoriesResponse { memories }))
    }
}

async fn prepare_one(
    retrieval: &Retrieval,
    caller: Principal,
    scope: Option<pb::MemoryScope>,
    memory: &mut Option<pb::Memory>,
) -> Result<(ScopePermit<Write>, Vec<save::New>)> {
    let mut memories = vec![memory.take().unwrap_or_default()];
    let prepared = save::prepare(retrieval, caller, scope, &mut memories, |_| "memory".to_owned()).await?;
    *memory = memories.pop();
    Ok(prepared)
}

/// Returns the memory that a write made or changed, or only its id if it has since expired or been removed. If a
/// worker's answer would be shown to someone who may not read the scope, the worker gets the text back only if it has
/// just supplied all of that text itself.
pub(super) async fn describe(permit: &ScopePermit<Write>, id: Uuid, is_all_given: bool) -> Result<Option<pb::Memory>> {
    let bare = pb::Memory { id: id.to_string(), ..Default::default() };
    let Some(row) = permit.visible(&mut *permit.read().await?, &[id]).await?.pop() else { return Ok(Some(bare)) };
    if permit.answer().closed_to_room && !(is_all_given && row.version == 1) {
        return Ok(Some(pb::Memory { version: row.version, state: row.state, ..bare }));
    }
    row.into_proto().map(Some)
}
