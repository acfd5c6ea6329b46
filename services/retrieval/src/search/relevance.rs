//! A passage's relevance: how well it matches the query by itself, from 0 to 1.

use custody_index::{Key, keyword, segment::Segment};
use custody_proto::retrieval::v1::SearchMode;
use custody_runtime::Result;
use foldhash::HashMap;

use super::{gather::Searched, rank::Ranking};
use crate::hot::{Reader, Span};

/// How far relevance moves from the similarity towards 1, if the passage has all the query's words.
const COVER_SHARE: f64 = 0.5;

/// Vectors are stored as bytes, so the similarity of two that are the same can be slightly under or over 1. This makes it 1.
pub fn without_rounding(similarity: f64) -> f64 {
    if similarity > 0.999 { 1.0 } else { similarity }
}

/// The less the model knows the query, the more only `cover`, the share of its words, counts.
pub fn of(similarity: f64, cover: f64, familiarity: f64) -> f64 {
    let similarity = without_rounding(similarity).max(0.0);
    let by_both = similarity + COVER_SHARE * cover * (1.0 - similarity);
    (cover + familiarity * (by_both - cover)).clamp(0.0, 1.0)
}

/// Measures these passages' relevance in a hybrid search. Each scan keeps only its best, so for a passage that just one of
/// them found, the other half is not known. In any other search it returns nothing, since the one scan tells all.
pub async fn measure(
    searched: &Searched,
    reader: &mut Reader,
    ranking: &Ranking,
    keys: Vec<Key>,
) -> Result<HashMap<Key, f64>> {
    let Some(by_meaning) = searched.by_meaning.as_ref().filter(|_| ranking.mode == SearchMode::Hybrid) else {
        return Ok(HashMap::default());
    };
    let spans = Span::around(keys.into_iter(), 0);
    let mut similarities = HashMap::default();
    let compare = |scope, segment: &Segment, place| match segment {
        Segment::Vectors(vectors) if vectors.model() == by_meaning.model => {
            similarities
                .insert(vectors.keys().at(scope, place), by_meaning.query.vector.cosine(&vectors.vector(place)));
        }
        _ => {}
    };
    by_meaning.vectors.look_up(reader, &spans, compare).await?;
    let mut all = HashMap::default();
    let join = |scope, segment: &Segment, place| {
        let Segment::Words(words) = segment else { return };
        let key = words.keys().at(scope, place);
        let similarity = similarities.get(&key).copied().unwrap_or_default();
        all.insert(key, of(similarity, keyword::cover(&searched.asked, words, place), ranking.familiarity));
    };
    searched.words.look_up(reader, &spans, join).await?;
    Ok(all)
}
