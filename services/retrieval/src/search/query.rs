//! The fields that both search RPCs have, checked.

use custody_proto::retrieval::v1::SearchMode;
use custody_runtime::{
    Error, Reason, Result,
    input::limits::{Limits, not_negative, require, within},
};

use super::meaning::HeadStart;
use crate::{Retrieval, embedding::Reranker};

const DEFAULT_HITS: usize = 10;

pub struct Query {
    pub(super) text: String,
    pub(super) limit: usize,
    pub(super) mode: SearchMode,
    pub(super) reranker: Option<Reranker>,
    pub(super) room_id: String,
    pub(super) head_start: Option<HeadStart>,
    pub(super) absolute_scores: bool,
    pub(super) min_relevance: f64,
}

impl Query {
    pub fn parse(
        retrieval: &Retrieval,
        text: String,
        limit: i32,
        mode: i32,
        rerank: bool,
        room_id: &str,
    ) -> Result<Self> {
        within("query", text.len(), "query_bytes", retrieval.limits.query_bytes)?;
        if text.trim().is_empty() {
            return Err(Error::invalid("query", "is required"));
        }
        let missing = || Error::new(Reason::RerankerRequired, "there is no cross-encoder; set service.model.reranker");
        let reranker = rerank.then(|| retrieval.models.reranker.clone().ok_or_else(missing)).transpose()?;
        let limit = hit_limit(&retrieval.limits, limit)?;
        let mode = asked_mode(mode)?;
        let encoder = retrieval.models.queries.clone().filter(|_| mode != SearchMode::Keyword);
        let head_start = encoder.map(|encoder| HeadStart::new(encoder, &text));
        let room_id = room_id.to_owned();
        Ok(Self { text, limit, mode, reranker, room_id, head_start, absolute_scores: false, min_relevance: 0.0 })
    }

    /// Asks for scores that do not depend on the other hits. It is only for a search of memories alone.
    pub fn with_absolute_scores(self) -> Result<Self> {
        require(self.reranker.is_none(), "absolute_scores", "cannot be used with rerank")?;
        Ok(Self { absolute_scores: true, ..self })
    }

    pub fn with_floor(self, min_relevance: f64) -> Result<Self> {
        require((0.0..=1.0).contains(&min_relevance), "min_relevance", "must be from 0 to 1")?;
        Ok(Self { min_relevance, ..self })
    }
}

pub fn hit_limit(limits: &Limits, asked: i32) -> Result<usize> {
    let limit = match not_negative("limit", asked)? {
        0 => DEFAULT_HITS.min(limits.search_hits),
        limit => limit as usize,
    };
    within("limit", limit, "search_hits", limits.search_hits).map(|()| limit)
}

pub fn asked_mode(mode: i32) -> Result<SearchMode> {
    let mode = SearchMode::try_from(mode).map_err(|_| Error::invalid("mode", "must be hybrid, keyword or vector"))?;
    Ok(if mode == SearchMode::Unspecified { SearchMode::Hybrid } else { mode })
}

pub fn served_mode(asked: SearchMode, has_vectors: bool) -> SearchMode {
    if has_vectors { asked } else { SearchMode::Keyword }
}
