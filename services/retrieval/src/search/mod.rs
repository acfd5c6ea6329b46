//! Search: find candidates in the scopes that the caller may read, rank them, and check with the
//! journal every message and document that the answer rests on.

pub mod candidates;
mod cues;
mod grpc;
mod hits;
mod meaning;
mod rank;
mod wait;

use std::{
    collections::{BTreeSet, HashSet},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use custody_proto::retrieval::v1::{self as pb, SearchMode, hit::Source};
use custody_redact::without_markers;
use custody_runtime::{
    Error, Reason, Result,
    call::caller::Principal,
    input::{
        ids::TenantId,
        limits::{Limits, not_negative, require, within},
        redaction::Redactor,
    },
    store::{Db, Tx},
};

use self::{
    candidates::Survey,
    cues::Cues,
    hits::Checker,
    meaning::HeadStart,
    rank::{Candidate, Key, Ranking},
};
use crate::{
    Retrieval,
    embedding::{Reranker, Vector},
    memory::Filter,
    readable::{self, Readable},
    terms::query_terms,
};

const DEFAULT_HITS: usize = 10;
/// How many passages the keyword search and the vector search each return for ranking. A message's score is raised by
/// matches in the messages around it. A memory's score is not, so a search of memories alone needs fewer.
const CANDIDATES: usize = 1000;
const MEMORY_CANDIDATES: usize = 200;
/// How many of the best messages are read, for their speakers, times and lengths.
const SHORTLIST: usize = 100;
const RERANKED: usize = 30;
/// How long a search keeps its connection while it waits for its query's vector.
const CONNECTION_PATIENCE: Duration = Duration::from_millis(10);

/// The fields that both search RPCs have, checked.
pub struct Query {
    text: String,
    limit: usize,
    mode: SearchMode,
    reranker: Option<Reranker>,
    room_id: String,
    head_start: Option<HeadStart>,
    absolute_scores: bool,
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
        Ok(Self { text, limit, mode, reranker, room_id: room_id.to_owned(), head_start, absolute_scores: false })
    }

    /// Asks for scores that do not depend on the other hits. It is only for a search of memories alone.
    pub fn with_absolute_scores(self) -> Result<Self> {
        require(self.reranker.is_none(), "absolute_scores", "cannot be used with rerank")?;
        Ok(Self { absolute_scores: true, ..self })
    }
}

pub fn hit_limit(limits: &Limits, asked: i32) -> Result<usize> {
    let limit = match not_negative("limit", asked)? {
        0 => DEFAULT_HITS.min(limits.search_hits),
        limit => limit as usize,
    };
    within("limit", limit, "search_hits", limits.search_hits).map(|()| limit)
}

fn asked_mode(mode: i32) -> Result<SearchMode> {
    let mode = SearchMode::try_from(mode).map_err(|_| Error::invalid("mode", "must be hybrid, keyword or vector"))?;
    Ok(if mode == SearchMode::Unspecified { SearchMode::Hybrid } else { mode })
}

fn served_mode(asked: SearchMode, has_vectors: bool) -> SearchMode {
    if has_vectors { asked } else { SearchMode::Keyword }
}

/// Runs a search, and returns its hits and the mode that served it. `filter` may be given only for a search of memories
/// alone.
pub async fn search(
    retrieval: &Retrieval,
    caller: &Principal,
    readable: &Readable,
    query: &Query,
    filter: Option<&Filter>,
) -> Result<(Vec<pb::Hit>, SearchMode)> {
    let redactor = retrieval.redaction.at(readable.tenant, readable.redaction_revision).await?;
    let text = without_markers(redactor.authored.redact(&query.text).as_str()).into_owned();
    let mut filter = filter;
    let everything = Filter::default();
    let (mut hits, found) = loop {
        let mut found = gather(retrieval, readable, query, &text, redactor.clone(), filter).await?;
        let mut checker = Checker::new(retrieval, caller, readable, &query.room_id, found.open.take());
        let most = if query.reranker.is_some() { query.limit.max(RERANKED) } else { query.limit };
        let hits = choose(&mut found.ranking, &mut checker, &Cues::of(&text), most).await?;
        // Expired memories are still in the index, and can crowd out the others. So the search is repeated with a
        // filter, since any filter leaves expired memories out.
        if hits.len() < most && checker.refused_any && filter.is_none() && readable.is_only_memories() {
            filter = Some(&everything);
        } else {
            break (hits, found);
        }
    };
    if let Some(reranker) = &query.reranker {
        let mut relevances = Vec::new();
        for (_, hit) in &hits {
            relevances.push(reranker.score(text.clone(), hits::words(hit)).await?);
        }
        hits = rank::blend(hits, &relevances, query.limit);
    }

    let documents = hits.iter().filter(|(_, hit)| matches!(hit.source, Some(Source::Document(_))));
    let versions = BTreeSet::from_iter(documents.map(|(key, _)| key.scope.to_string()));
    if matches!(caller, Principal::Claim(_)) && !versions.is_empty() {
        readable::record_hits(&retrieval.journal, caller, Vec::from_iter(versions)).await?;
    }
    let hits = Vec::from_iter(hits.into_iter().map(|(_, hit)| hit));
    if let Some(scope) = readable.memories {
        retrieval.recalls.note(readable.tenant, scope, &hits, found.matches_a_memory);
    }
    Ok((hits, found.mode))
}

struct Found {
    ranking: Ranking,
    mode: SearchMode,
    matches_a_memory: bool,
    /// A transaction that is still open, which the first read of the hits reuses.
    open: Option<Tx>,
}

async fn gather(
    retrieval: &Retrieval,
    readable: &Readable,
    query: &Query,
    text: &str,
    redactor: Arc<Redactor>,
    filter: Option<&Filter>,
) -> Result<Found> {
    // A filtered query needs a PostgreSQL plan that is made for the filter's actual values.
    let db = &retrieval.db;
    let tenant = readable.tenant;
    let mut tx = if filter.is_some() { db.begin(tenant).await? } else { db.begin_by_index(tenant).await? };
    let mut survey = Survey::take(&mut tx, retrieval, &readable.all_scopes()).await?;
    let embedding = survey.embedding.take().filter(|_| query.mode != SearchMode::Keyword);
    if survey.is_empty() || text.trim().is_empty() {
        return Ok(Found {
            ranking: Ranking::default(),
            mode: served_mode(query.mode, embedding.is_some()),
            matches_a_memory: false,
            open: None,
        });
    }
    let most = if readable.is_only_memories() { MEMORY_CANDIDATES.max(query.limit) } else { CANDIDATES };
    if let Some((filter, scope)) = filter.zip(readable.memories) {
        survey.narrow_to(filter.sequences(&mut tx, scope).await?);
    }
    let vector = async {
        let Some(embedding) = &embedding else { return Ok(None) };
        let vector = meaning::of(retrieval, tenant, &redactor, embedding, text, query.head_start.as_ref()).await?;
        Ok(vector.map(|vector| (embedding.model(), vector)))
    };
    let (matches, (by_meaning, open)) = if survey.is_quick(retrieval) {
        let matches = survey.by_keyword(&mut tx, query_terms(text), most).await?;
        (matches, nearest(db, tenant, Some(tx), &survey, vector, most).await?)
    } else {
        // The two searches run at once. Each ends its own transaction, so no connection waits for the other search.
        let by_keyword = async {
            let mut tx = tx;
            survey.by_keyword(&mut tx, query_terms(text), most).await
        };
        let by_meaning = async { Ok((nearest(db, tenant, None, &survey, vector, most).await?.0, None)) };
        tokio::try_join!(by_keyword, by_meaning)?
    };
    let matches_a_memory = matches.iter().any(|one| Some(one.key.scope) == readable.memories);
    let mode = served_mode(query.mode, by_meaning.is_some());
    let matches = if mode == SearchMode::Vector { Vec::new() } else { matches };
    let mut ranking = Ranking::new(matches, by_meaning.unwrap_or_default(), survey.conversations);
    ranking.absolute_in = query.absolute_scores.then_some(mode);
    Ok(Found { ranking, mode, matches_a_memory, open })
}

/// Returns the passages nearest to the query's vector, or `None` if the query gets no vector. It also returns its
/// transaction, if that is still open.
async fn nearest(
    db: &Db,
    tenant: TenantId,
    open: Option<Tx>,
    survey: &Survey,
    vector: impl Future<Output = Result<Option<(&str, Vector)>>>,
    most: usize,
) -> Result<(Option<Vec<Candidate>>, Option<Tx>)> {
    let mut vector = pin!(vector);
    let (vector, open) = match tokio::time::timeout(CONNECTION_PATIENCE, &mut vector).await {
        Ok(vector) => (vector?, open),
        Err(_) => {
            drop(open);
            (vector.await?, None)
        }
    };
    let Some((model, vector)) = vector else { return Ok((None, open)) };
    let mut tx = resume(db, tenant, open).await?;
    Ok((Some(survey.by_meaning(&mut tx, model, &vector, most).await?), Some(tx)))
}

async fn resume(db: &Db, tenant: TenantId, open: Option<Tx>) -> Result<Tx> {
    match open {
        Some(tx) => Ok(tx),
        None => db.begin_by_index(tenant).await,
    }
}

/// Picks the best hits that the caller may see. The index may be out of date, so this drops the passages that the
/// journal refuses, and ranks the rest again.
async fn choose(
    ranking: &mut Ranking,
    checker: &mut Checker<'_>,
    cues: &Cues,
    most: usize,
) -> Result<Vec<(Key, pb::Hit)>> {
    loop {
        let scores = ranking.scores();
        let mut best: Vec<Candidate> = scores.best(if ranking.has_messages() { SHORTLIST.max(most) } else { most });
        checker.load(best.iter().map(|(key, _)| *key).filter(|key| ranking.is_message(key)).collect()).await?;
        for (key, score) in &mut best {
            *score *= checker.message(key).map_or(1.0, |(speaker, time, length)| cues.weight(speaker, time, length));
        }
        best = rank::sorted(best);
        best.truncate(most);
        let refused: HashSet<Key> = checker.check(scores.grounds(&best)).await?;
        if refused.is_empty() {
            return Ok(best
                .into_iter()
                .filter_map(|(key, score)| Some((key, pb::Hit { score, ..checker.take(&key)? })))
                .collect());
        }
        ranking.strike(&refused);
    }
}
