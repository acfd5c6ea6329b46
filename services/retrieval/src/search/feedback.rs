//! Reorders the best passages of documents by how much they are like the very best. A passage that treats the same
//! subject in other words then rises. This is called pseudo-relevance feedback.
//!
//! The passages only trade their scores, so they rank against messages and memories as before. The best keeps its place.

use std::collections::{BTreeMap, HashSet};

use custody_index::{
    Key,
    keyword::Weighted,
    meaning::Vector,
    segment::Segment,
    terms::{Asked, Term},
};
use custody_proto::retrieval::v1::SearchMode;
use custody_runtime::Result;

use super::{
    candidates,
    gather::{ByMeaning, Searched},
    rank::{Candidate, Scores, sort},
};
use crate::hot::{Reader, Span};

/// How many of the best passages are taken as examples.
const EXAMPLES: usize = 4;
/// How many of the terms that the examples share are used.
const MOST_TERMS: usize = 16;
/// What likeness to the examples adds, where a perfect match with the query's own vector, or its words, adds 1.
const BY_MEANING: f64 = 0.5;
const BY_TERMS: f64 = 0.3;

/// `best` must be sorted, and stays so. Returns the passages that the first `most` scores now rest on.
pub async fn reorder(
    searched: &Searched,
    reader: &mut Reader,
    scores: &Scores<'_>,
    best: &mut [Candidate],
    most: usize,
) -> Result<HashSet<Key>> {
    let ranking = scores.ranking;
    let places = Vec::from_iter((0..best.len()).filter(|at| ranking.is_of_document(&best[*at].0)));
    let by_meaning = searched.by_meaning.as_ref().filter(|_| ranking.mode == SearchMode::Hybrid);
    let Some(by_meaning) = by_meaning.filter(|_| places.len() > EXAMPLES && places[1] < most) else {
        return Ok(HashSet::new());
    };
    let mut pool = Vec::from_iter(places.iter().map(|at| best[*at]));
    let examples = Vec::from_iter(pool[..EXAMPLES].iter().map(|(key, _)| *key));
    let grounds = examples.iter().copied().chain(pool.iter().take(most).map(|(key, _)| *key)).collect();

    let spans = Span::around(pool.iter().map(|(key, _)| *key), 0);
    let alike = likeness_in_meaning(by_meaning, reader, &spans, &examples).await?;
    let sharing = likeness_in_terms(searched, reader, &spans, &examples).await?;
    let meaning_scale = ranking.familiarity / ranking.spread_of_similarity();
    for (key, score) in &mut pool[1..] {
        let of = |likeness: &BTreeMap<Key, f64>| likeness.get(key).copied().unwrap_or_default();
        *score += BY_MEANING * meaning_scale * of(&alike) + BY_TERMS * of(&sharing);
    }
    sort(&mut pool[1..]);
    places.into_iter().zip(pool).for_each(|(at, (key, _))| best[at].0 = key);
    Ok(grounds)
}

/// Returns each passage's mean similarity to the examples.
async fn likeness_in_meaning(
    ByMeaning { vectors, model, .. }: &ByMeaning,
    reader: &mut Reader,
    spans: &[Span],
    examples: &[Key],
) -> Result<BTreeMap<Key, f64>> {
    let mut all = BTreeMap::new();
    let read = |scope, segment: &Segment, place| match segment {
        Segment::Vectors(vectors) if vectors.model() == model => {
            _ = all.insert(vectors.keys().at(scope, place), vectors.vector(place))
        }
        _ => {}
    };
    vectors.look_up(reader, spans, read).await?;
    let examples = Vec::from_iter(examples.iter().filter_map(|key| all.get(key)));
    let likeness = |vector: &Vector| examples.iter().map(|one| one.cosine(vector)).sum::<f64>() / EXAMPLES as f64;
    Ok(all.iter().map(|(key, vector)| (*key, likeness(vector))).collect())
}

/// Returns each passage's BM25 for the terms that the examples share, where the best example has 1.
async fn likeness_in_terms(
    searched: &Searched,
    reader: &mut Reader,
    spans: &[Span],
    examples: &[Key],
) -> Result<BTreeMap<Key, f64>> {
    // For each term: how many examples have it, and how often in all.
    let mut counts = BTreeMap::<Term, (u32, u32)>::new();
    let count = |_, segment: &Segment, place| {
        let Segment::Words(words) = segment else { return };
        for (term, frequency) in words.terms_of(place) {
            let (holders, total) = counts.entry(term).or_default();
            *holders += 1;
            *total += frequency;
        }
    };
    searched.words.look_up(reader, &Span::around(examples.iter().copied(), 0), count).await?;
    let is_asked = |term: &Term| searched.asked.iter().any(|Weighted { word, .. }| word.plain() == *term);
    let mut shared = Vec::from_iter(
        counts.into_iter().filter(|(term, (holders, _))| *holders > 1 && term.is_of_a_topic() && !is_asked(term)),
    );
    shared.sort_by_key(|(_, counts)| std::cmp::Reverse(*counts));
    let shared = shared.into_iter().take(MOST_TERMS).map(|(term, _)| Asked::of_term(term)).collect();

    let scan = candidates::census(&searched.words, reader, shared).await?.into_scan(0);
    let mut all = BTreeMap::new();
    let score = |scope, segment: &Segment, place| {
        if let Segment::Words(words) = segment {
            all.insert(words.keys().at(scope, place), scan.score(words, place));
        }
    };
    searched.words.look_up(reader, spans, score).await?;
    let best = examples.iter().filter_map(|key| all.get(key).copied()).fold(f64::MIN_POSITIVE, f64::max);
    all.values_mut().for_each(|bm25| *bm25 = (*bm25 / best).min(1.0));
    Ok(all)
}
