//! Search: find candidates in the scopes that the caller may read, rank them, and check with the
//! journal every message and document that the answer rests on.

mod candidates;
mod grpc;
mod hits;
mod rank;
mod wait;

use std::collections::{BTreeSet, HashMap};

use custody_proto::retrieval::v1::{self as pb, hit::Source};
use custody_redact::{Redacted, without_markers};
use custody_runtime::{Result, caller::Principal};

use self::rank::Ranking;
use crate::{Retrieval, journal::Readable, model::Encoder, terms::query_terms};

/// How many passages each kind of evidence puts forward.
const CANDIDATES: usize = 1000;

struct Query<'a> {
    text: Redacted,
    limit: usize,
    /// `None` searches by keyword alone.
    encoder: Option<&'a Encoder>,
    room_id: &'a str,
}

async fn search(
    retrieval: &Retrieval,
    caller: &Principal,
    readable: &Readable,
    query: Query<'_>,
) -> Result<Vec<pb::Hit>> {
    let text = without_markers(query.text.as_str());
    if readable.scopes().is_empty() || text.trim().is_empty() {
        return Ok(Vec::new());
    }
    let meaning = match query.encoder {
        Some(encoder) => Some((encoder.model(), encoder.embed(text.to_string()).await?)),
        None => None,
    };
    let mut tx = retrieval.db.begin(readable.tenant()).await?;
    let by_keyword = candidates::by_keyword(&mut tx, readable, &query_terms(&text), CANDIDATES).await?;
    let by_meaning = match meaning {
        Some((model, vector)) => candidates::by_meaning(&mut tx, readable, model, vector, CANDIDATES).await?,
        None => Vec::new(),
    };
    drop(tx);

    // The index may be behind, so what the journal refuses is struck out and the rest ranked again.
    let (mut ranking, mut checked) = (Ranking::new(by_keyword, by_meaning), HashMap::new());
    let best = loop {
        let best = ranking.best(query.limit);
        let unchecked: Vec<_> = best.grounds.iter().filter(|key| !checked.contains_key(*key)).copied().collect();
        if unchecked.is_empty() {
            break best.hits;
        }
        let passages = hits::load(retrieval.db.begin(readable.tenant()).await?, &unchecked).await?;
        checked.extend(hits::verify(retrieval, caller, query.room_id, passages).await?);
        ranking.strike(&unchecked.into_iter().filter(|key| !checked.contains_key(key)).collect());
    };
    let (mut hits, mut versions) = (Vec::new(), BTreeSet::new());
    for (key, hit) in
        best.into_iter().filter_map(|(key, score)| Some((key, pb::Hit { score, ..checked.remove(&key)? })))
    {
        versions.extend(matches!(hit.source, Some(Source::Document(_))).then(|| key.scope.to_string()));
        hits.push(hit);
    }
    if matches!(caller, Principal::Claim(_)) && !versions.is_empty() {
        retrieval.journal.record_hits(caller, Vec::from_iter(versions)).await?;
    }
    Ok(hits)
}
