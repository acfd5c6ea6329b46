use custody_proto::retrieval::v1::{self as pb, SearchMode, search_service_server::SearchService};
use custody_redact::redact;
use custody_runtime::{
    Error, Reply, Result,
    caller::Principal,
    ids::{self, ConversationId},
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
        let readable = match ids::parse_optional("conversation_id", &request.conversation_id)? {
            Some(id) => self.journal.one_readable(&caller, ConversationId(id)).await?.0,
            None => self.journal.all_readable(&caller).await?,
        };
        let hits =
            super::search(self, &caller, &readable, Query { text: redact(&request.query), limit, encoder }).await?;
        Ok(Response::new(pb::SearchResponse { hits, mode: mode.into() }))
    }

    async fn wait_until_searchable(
        &self,
        request: Request<pb::WaitUntilSearchableRequest>,
    ) -> Reply<pb::WaitUntilSearchableResponse> {
        let (caller, request) = (Principal::of(&request)?, request.into_inner());
        let id = ConversationId::parse("conversation_id", &request.conversation_id)?;
        let (sequence, (encoder, mode)) = (not_negative("sequence", request.sequence)?, self.settle(request.mode)?);
        wait::until_searchable(self, &caller, id, sequence, encoder.is_some()).await?;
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
