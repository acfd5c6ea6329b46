//! Search: find candidates in the scopes that the caller may read, rank them, and check with the
//! journal every message and document that the answer rests on.

mod candidates;
mod cues;
mod feedback;
mod gather;
mod grpc;
mod hits;
mod meaning;
mod query;
mod rank;
mod relevance;
mod said;
mod survey;
mod turns;
mod wait;

use std::collections::BTreeSet;

use custody_index::Key;
use custody_proto::retrieval::v1::{self as pb, SearchMode, hit::Source};
use custody_redact::without_markers;
use custody_runtime::{Result, call::caller::Principal};

use self::{
    cues::Cues,
    gather::{Found, gather},
    hits::Checker,
    said::SaidFilter,
    turns::Turns,
};
use crate::{
    Retrieval,
    hot::Reader,
    memory,
    readable::{self, Readable},
};

pub use self::{
    query::{Query, hit_limit},
    relevance::without_rounding,
    survey::Survey,
};

/// How many of the best passages are weighed by the query's cues, and how many of those then get a closer look.
const LONGLIST: usize = 600;
const SHORTLIST: usize = 100;
const RERANKED: usize = 30;

#[derive(Clone, Copy)]
pub enum Filter<'a> {
    /// For a search of messages alone.
    Messages(&'a SaidFilter),
    /// For a search of memories alone.
    Memories(&'a memory::Filter),
}

pub struct Answer {
    pub hits: Vec<pb::Hit>,
    /// The mode that served the search.
    pub mode: SearchMode,
    pub index_rebuilding: bool,
}

pub async fn search(
    retrieval: &Retrieval,
    caller: &Principal,
    readable: &Readable,
    query: &Query,
    filter: Option<Filter<'_>>,
) -> Result<Answer> {
    let redactor = retrieval.redaction.at(readable.tenant, readable.redaction_revision).await?;
    let text = without_markers(redactor.authored.redact(&query.text).as_str()).into_owned();
    let mut filter = filter;
    let everything = memory::Filter::default();
    let (mut hits, Found { ranking, matches_a_memory, is_incomplete, searched }) = loop {
        let mut reader = Reader::new(&retrieval.db, readable.tenant);
        let mut found = gather(retrieval, &mut reader, readable, (query, &text), &redactor, filter).await?;
        let mut checker = Checker::new(retrieval, caller, readable, &query.room_id, reader);
        let most = if query.reranker.is_some() { query.limit.max(RERANKED) } else { query.limit };
        let hits = choose(&mut found, &mut checker, &text, most).await?;
        // Expired memories are still in the index, and can crowd out the others. So the search is repeated with a
        // filter, since any filter leaves expired memories out.
        if hits.len() < most && checker.refused_any && filter.is_none() && readable.is_only_memories() {
            filter = Some(Filter::Memories(&everything));
        } else {
            break (hits, found);
        }
    };
    drop(searched);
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
        retrieval.recalls.note(readable.tenant, scope, &hits, matches_a_memory);
    }
    Ok(Answer { hits, mode: ranking.mode, index_rebuilding: readable.index_rebuilding || is_incomplete })
}

/// Picks the best hits that the caller may see. The index may be out of date, so this drops the passages that the
/// journal refuses, and ranks the rest again.
async fn choose(found: &mut Found, checker: &mut Checker<'_>, text: &str, most: usize) -> Result<Vec<(Key, pb::Hit)>> {
    let Found { ranking, searched, .. } = found;
    let cues = Cues::of(text);
    if ranking.min_relevance > 0.0 || ranking.is_absolute {
        let all = ranking.by_keyword.iter().map(|one| one.key).chain(ranking.by_meaning.iter().map(|(key, _)| *key));
        ranking.measured = relevance::measure(searched, &mut checker.reader, ranking, all.collect()).await?;
    }
    loop {
        let scores = ranking.scores();
        let mut best = scores.best(LONGLIST.max(most));
        let turns =
            Turns::rescore(searched, &mut checker.reader, &scores, &cues, &mut best, SHORTLIST.max(most)).await?;
        let mut grounds = feedback::reorder(searched, &mut checker.reader, &scores, &mut best, most).await?;
        best.truncate(most);
        grounds.extend(scores.grounds(&best).into_iter().chain(turns.grounds(&best)));
        let unmeasured = best.iter().map(|(key, _)| *key).filter(|key| !ranking.measured.contains_key(key));
        let measured = relevance::measure(searched, &mut checker.reader, ranking, unmeasured.collect()).await?;
        let refused = checker.check(grounds).await?;
        if refused.is_empty() {
            let relevance = |key: &Key| measured.get(key).copied().unwrap_or_else(|| scores.relevance(key));
            let hit = |(key, score)| Some((key, pb::Hit { score, relevance: relevance(&key), ..checker.take(&key)? }));
            return Ok(best.into_iter().filter_map(hit).collect());
        }
        ranking.strike(&refused);
    }
}
