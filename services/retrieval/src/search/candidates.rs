//! Finds the best passages by keyword and by meaning, best first. No statistic comes from outside the searched scopes,
//! so a score reveals nothing about other scopes.

use std::sync::Arc;

use custody_index::{
    keyword::{Census, Match, Weighted},
    meaning::Nearest,
    segment::Segment,
    terms::Asked,
};
use custody_runtime::Result;
use foldhash::HashMap;
use uuid::Uuid;

use super::rank::Candidate;
use crate::hot::{Reader, View};

/// The passages that a search's filter admits.
#[derive(Clone, Default)]
pub struct Admitted(Option<Arc<HashMap<Uuid, Vec<i64>>>>);

impl Admitted {
    /// Admits only these sequences of these scopes.
    pub fn only(mut sequences: HashMap<Uuid, Vec<i64>>) -> Self {
        sequences.values_mut().for_each(|list| list.sort_unstable());
        Self(Some(Arc::new(sequences)))
    }

    /// Returns the test for a scope's sequences, or `None` if it would admit none.
    fn in_scope(&self, scope: Uuid) -> Option<impl Fn(i64) -> bool> {
        let only = match &self.0 {
            Some(scopes) => Some(scopes.get(&scope)?),
            None => None,
        };
        Some(move |sequence| only.is_none_or(|only| only.binary_search(&sequence).is_ok()))
    }
}

/// Counts the passages that have each of these words.
pub async fn census(view: &View, reader: &mut Reader, words: Vec<Asked>) -> Result<Census> {
    let count = |census: &mut Census, _, segment: &Segment| {
        if let Segment::Words(words) = segment {
            census.add(words);
        }
    };
    view.scan(reader, Census::new(words), count).await
}

/// Ranks passages by BM25. It also returns the query's words, with their rarities.
pub async fn by_keyword(
    view: &View,
    reader: &mut Reader,
    words: Vec<Asked>,
    admitted: &Admitted,
    most: usize,
) -> Result<(Vec<Match>, Vec<Weighted>)> {
    let scan = census(view, reader, words).await?.into_scan(most);
    let scanned = view.scan(reader, (scan, admitted.clone()), |(scan, admitted), scope, segment| {
        if let (Segment::Words(words), Some(admits)) = (segment, admitted.in_scope(scope)) {
            scan.add(scope, words, &admits);
        }
    });
    Ok(scanned.await?.0.finish())
}

/// Ranks passages by the cosine similarity of their vectors to the query's.
pub async fn by_meaning(
    view: &View,
    reader: &mut Reader,
    nearest: Nearest,
    admitted: &Admitted,
) -> Result<Vec<Candidate>> {
    let scanned = view.scan(reader, (nearest, admitted.clone()), |(nearest, admitted), scope, segment| {
        if let (Segment::Vectors(vectors), Some(admits)) = (segment, admitted.in_scope(scope)) {
            nearest.add(scope, vectors, &admits);
        }
    });
    Ok(scanned.await?.0.finish())
}
