use custody_proto::{
    journal::v1::Narrowing,
    retrieval::v1::{self as pb, SearchMode, SearchSource, search_service_server::SearchService},
};
use custody_redact::redact;
use custody_runtime::{
    Error, Reply, Result,
    caller::Principal,
    ids::ConversationId,
    limits::{not_negative, within},
};
use tonic::{Request, Response};

use super::{Query, wait};
use crate::{Retrieval, model::Encoder};

const DEFAULT_HITS: usize = 10;

#[tonic::async_trait]
impl SearchService for Retrieval {
    async fn search(&self, request: Request<pb::SearchRequest>) -> Reply<pb::SearchResponse> {
        let (caller, request) = (Principal::of(&request)?, request.into_inner());
        within("query", request.query.len(), "query_bytes", self.limits.query_bytes)?;
        if request.query.trim().is_empty() {
            return Err(Error::invalid("query", "is required").into());
        }
        let limit = match not_negative("limit", request.limit)? {
            0 => DEFAULT_HITS.min(self.limits.search_hits),
            limit => limit as usize,
        };
        within("limit", limit, "search_hits", self.limits.search_hits)?;
        let (encoder, mode) = self.settle(request.mode)?;
        let source = SearchSource::try_from(request.source)
            .map_err(|_| Error::invalid("source", "must be messages or documents"))?;
        let narrowing = Narrowing {
            room_id: request.room_id,
            conversation_id: request.conversation_id,
            project_id: request.project_id,
            document_id: request.document_id,
            without_messages: source == SearchSource::Documents,
            without_documents: source == SearchSource::Messages,
        };
        let readable = self.journal.readable(&caller, &narrowing).await?;
        let query = Query { text: redact(&request.query), limit, encoder, room_id: &narrowing.room_id };
        let hits = super::search(self, &caller, &readable, query).await?;
        Ok(Response::new(pb::SearchResponse { hits, mode: mode.into() }))
    }

    async fn wait_until_searchable(
        &self,
        request: Request<pb::WaitUntilSearchableRequest>,
    ) -> Reply<pb::WaitUntilSearchableResponse> {
        let (caller, request) = (Principal::of(&request)?, request.into_inner());
        let (sequence, (encoder, mode)) = (not_negative("sequence", request.sequence)?, self.settle(request.mode)?);
        if request.document_id.is_empty() {
            let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
            wait::until_searchable(self, &caller, id, sequence, encoder.is_some()).await?;
        } else if request.conversation_id.is_empty() && sequence == 0 {
            wait::for_document(self, &caller, request.document_id, encoder.is_some()).await?;
        } else {
            return Err(Error::invalid("document_id", "must not come with a conversation_id or a sequence").into());
        }
        Ok(Response::new(pb::WaitUntilSearchableResponse { mode: mode.into() }))
    }
}

impl Retrieval {
    /// The mode that this replica can give for the one asked.
    fn settle(&self, asked: i32) -> Result<(Option<&Encoder>, SearchMode)> {
        let asked = SearchMode::try_from(asked).map_err(|_| Error::invalid("mode", "must be hybrid or keyword"))?;
        let encoder = self.encoder.as_ref().filter(|_| asked != SearchMode::Keyword);
        Ok((encoder, if encoder.is_some() { SearchMode::Hybrid } else { SearchMode::Keyword }))
    }
}
