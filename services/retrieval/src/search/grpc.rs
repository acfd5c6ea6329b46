use custody_proto::{
    fleet::v1::Narrowing,
    retrieval::v1::{self as pb, SearchSource, search_service_server::SearchService},
};
use custody_runtime::{
    Error, Reply,
    call::caller::Principal,
    input::{ids::ConversationId, limits::not_negative},
};
use tonic::{Request, Response};

use super::{
    Answer, Filter, Query,
    query::{asked_mode, served_mode},
    said::SaidFilter,
    wait,
};
use crate::{Retrieval, memory::ScopePermit, readable::Readable};

#[tonic::async_trait]
impl SearchService for Retrieval {
    async fn search(&self, request: Request<pb::SearchRequest>) -> Reply<pb::SearchResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let said = SaidFilter::parse(&request)?;
        let query = Query::parse(self, request.query, request.limit, request.mode, request.rerank, &request.room_id)?;
        let query = query.with_floor(request.min_relevance)?;
        let source = SearchSource::try_from(request.source)
            .map_err(|_| Error::invalid("source", "must be messages, documents or memories"))?;
        if source == SearchSource::Memories && request.project_id.is_empty() {
            return Err(Error::invalid("project_id", "is required for a search of memories").into());
        }
        let is_for_others =
            matches!(source, SearchSource::Documents | SearchSource::Memories) || !request.document_id.is_empty();
        if said.is_some() && is_for_others {
            let field = if request.document_id.is_empty() { "source" } else { "document_id" };
            return Err(Error::invalid(field, "cannot go with a time or a speaker, which only messages have").into());
        }
        let source = if said.is_some() { SearchSource::Messages } else { source };
        let leaves_out = |kind| ![SearchSource::Unspecified, kind].contains(&source);
        let narrowing = Narrowing {
            room_id: request.room_id,
            conversation_id: request.conversation_id,
            project_id: request.project_id,
            document_id: request.document_id,
            without_messages: leaves_out(SearchSource::Messages),
            without_documents: leaves_out(SearchSource::Documents),
            without_memories: leaves_out(SearchSource::Memories),
        };
        let readable = Readable::ask(&self.journal, &caller, &narrowing).await?;
        let Answer { hits, mode, index_rebuilding } =
            super::search(self, &caller, &readable, &query, said.as_ref().map(Filter::Messages)).await?;
        Ok(Response::new(pb::SearchResponse { hits, mode: mode.into(), index_rebuilding }))
    }

    async fn wait_until_searchable(
        &self,
        request: Request<pb::WaitUntilSearchableRequest>,
    ) -> Reply<pb::WaitUntilSearchableResponse> {
        let caller = Principal::of(&request)?;
        let request = request.into_inner();
        let sequence = not_negative("sequence", request.sequence)?;
        let asked = asked_mode(request.mode)?;
        let by_meaning = asked != pb::SearchMode::Keyword;
        let names_chat = !request.conversation_id.is_empty() || sequence > 0;
        let by_meaning = match (request.document_id.is_empty(), request.memory_scope) {
            (true, None) => {
                let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
                wait::for_conversation(self, &caller, id, sequence, by_meaning).await?
            }
            (false, None) if !names_chat => wait::for_document(self, &caller, request.document_id, by_meaning).await?,
            (true, scope @ Some(_)) if !names_chat => {
                let permit = ScopePermit::to_read(self, caller, scope, None).await?;
                wait::for_scope(self, permit.tenant, permit.scope(), None, by_meaning).await?.unwrap_or_default()
            }
            (no_document, _) => {
                let field = if no_document { "memory_scope" } else { "document_id" };
                return Err(Error::invalid(field, "must come with nothing else to wait for").into());
            }
        };
        Ok(Response::new(pb::WaitUntilSearchableResponse { mode: served_mode(asked, by_meaning).into() }))
    }
}
