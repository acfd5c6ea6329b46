//! Joins the keyword scores and the vector scores into one ranking.
//!
//! A passage's own score is the sum of its BM25 and its similarity, each scaled to at most 1. A message takes the score
//! of its best passage, and gains from the messages around it. That is because, in a conversation, the words of a
//! question are often in the messages near the one that answers it.

use std::collections::{HashMap, HashSet};

use custody_proto::retrieval::v1::{Hit, SearchMode};
use uuid::Uuid;

use super::candidates::without_rounding;

const PREVIOUS_SHARE: f64 = 0.3;
const NEXT_SHARE: f64 = 0.15;
/// A message's score is also increased by the best score within this many messages of it, which can be its own score.
const NEARBY: i64 = 3;
/// A message's total score is divided by this, which is about the factor by which the score grows if the messages
/// around it match equally well. That makes the score comparable with that of a document's passage or a memory, which
/// get no such increase.
const IN_CONTEXT: f64 = 2.5;
/// The share of a reranked hit's score that comes from the cross-encoder.
const RERANKER_SHARE: f64 = 0.5;
/// How far an absolute score moves from the passage's similarity towards 1, if the passage has all the query's words.
const COVER_SHARE: f64 = 0.5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub scope: Uuid,
    pub sequence: i64,
    pub part: i32,
}

pub type Candidate = (Key, f64);

pub struct Match {
    pub key: Key,
    pub bm25: f64,
    /// How much of the query the passage contains, from 0 to 1, with each term weighted by its rarity.
    pub cover: f64,
}

#[derive(Default)]
pub struct Ranking {
    by_keyword: Vec<Match>,
    by_meaning: Vec<Candidate>,
    conversations: HashSet<Uuid>,
    /// If the scores are to be absolute, the mode that served the search.
    pub absolute_in: Option<SearchMode>,
}

pub struct Scores<'a> {
    ranking: &'a Ranking,
    /// The best passage of each message, document's passage or memory, with its own score.
    own: HashMap<(Uuid, i64), Candidate>,
}

impl Ranking {
    /// Each list must be sorted with the best first.
    pub fn new(by_keyword: Vec<Match>, by_meaning: Vec<Candidate>, conversations: HashSet<Uuid>) -> Self {
        Self { by_keyword, by_meaning, conversations, absolute_in: None }
    }

    pub fn has_messages(&self) -> bool {
        !self.conversations.is_empty()
    }

    pub fn is_message(&self, key: &Key) -> bool {
        self.conversations.contains(&key.scope)
    }

    pub fn strike(&mut self, refused: &HashSet<Key>) {
        let wholes: HashSet<_> = refused.iter().map(|key| (key.scope, key.sequence)).collect();
        self.by_keyword.retain(|one| !wholes.contains(&(one.key.scope, one.key.sequence)));
        self.by_meaning.retain(|(key, _)| !wholes.contains(&(key.scope, key.sequence)));
    }

    pub fn scores(&self) -> Scores<'_> {
        let mut own = HashMap::new();
        for (key, score) in sorted(self.absolute_in.map_or_else(|| self.relative(), |mode| self.absolute(mode))) {
            own.entry((key.scope, key.sequence)).or_insert((key, score));
        }
        Scores { ranking: self, own }
    }

    /// Scores each passage by itself. One that was not found by meaning counts as having a similarity of zero.
    fn absolute(&self, mode: SearchMode) -> HashMap<Key, f64> {
        let mut passages =
            HashMap::from_iter(self.by_meaning.iter().map(|&(key, similarity)| (key, without_rounding(similarity))));
        for Match { key, bm25, cover } in &self.by_keyword {
            let score: &mut f64 = passages.entry(*key).or_default();
            *score +=
                if mode == SearchMode::Keyword { bm25 / (1.0 + bm25) } else { COVER_SHARE * cover * (1.0 - *score) };
        }
        passages
    }

    /// Scores each passage against the best and the weakest of the candidates.
    fn relative(&self) -> HashMap<Key, f64> {
        // BM25 is zero for a passage that does not match. Similarity has no such natural zero, so the weakest
        // candidate's counts as zero.
        let mut passages: HashMap<Key, f64> = HashMap::from_iter(scaled(&self.by_meaning));
        for Match { key, bm25, cover } in &self.by_keyword {
            // A keyword score counts only as far as the passage covers the query. Otherwise, if no passage had the
            // query's rare words, a match on a common word would outweigh meaning.
            let trust = if self.by_meaning.is_empty() { 1.0 } else { *cover };
            *passages.entry(*key).or_default() += trust * bm25 / self.by_keyword[0].bm25;
        }
        passages
    }
}

impl Scores<'_> {
    pub fn best(&self, most: usize) -> Vec<Candidate> {
        let in_context = |&(key, score): &Candidate| match self.ranking.is_message(&key) {
            true => (key, (score + self.lenders(key).map(|(_, lent)| lent).sum::<f64>()) / IN_CONTEXT),
            false => (key, score),
        };
        let mut best = sorted(self.own.values().map(in_context));
        best.truncate(most);
        best
    }

    /// Returns the hits, every passage that added to their scores, and the passages whose scores were used to scale the
    /// others. The caller's access to all of these must be checked, so that no score reveals a passage that the caller
    /// may not see.
    pub fn grounds(&self, hits: &[Candidate]) -> HashSet<Key> {
        let Ranking { by_keyword, by_meaning, .. } = self.ranking;
        let scales = [by_meaning.first(), by_meaning.last()].into_iter().flatten().map(|(key, _)| *key);
        let mut grounds = HashSet::from_iter(scales.chain(by_keyword.first().map(|one| one.key)));
        for &(key, _) in hits {
            grounds.insert(key);
            grounds.extend(self.lenders(key).filter(|_| self.ranking.is_message(&key)).map(|(key, _)| key));
        }
        grounds
    }

    fn lenders(&self, key: Key) -> impl Iterator<Item = Candidate> {
        let at = |offset: i64| self.own.get(&(key.scope, key.sequence + offset)).copied();
        let share = |offset, share: f64| at(offset).map(|(key, score)| (key, share * score));
        let nearby = (-NEARBY..=NEARBY).filter_map(at).max_by(|(_, x), (_, y)| x.total_cmp(y));
        [share(-1, PREVIOUS_SHARE), share(1, NEXT_SHARE), nearby].into_iter().flatten()
    }
}

/// Scales scores to run from 0 for the weakest to 1 for the strongest.
fn scaled<K: Copy>(scores: &[(K, f64)]) -> impl Iterator<Item = (K, f64)> {
    let (low, high) = scores.iter().fold((f64::MAX, f64::MIN), |(low, high), (_, one)| (low.min(*one), high.max(*one)));
    scores.iter().map(move |&(key, score)| (key, if high > low { (score - low) / (high - low) } else { 1.0 }))
}

/// Sorts candidates with the best first. A tie goes to the later message.
pub fn sorted(candidates: impl IntoIterator<Item = Candidate>) -> Vec<Candidate> {
    let mut candidates = Vec::from_iter(candidates);
    candidates.sort_by(|(a, x), (b, y)| y.total_cmp(x).then(b.sequence.cmp(&a.sequence)).then(a.cmp(b)));
    candidates
}

/// Joins each hit's score with the cross-encoder's, and returns the best `most`.
pub fn blend(mut hits: Vec<(Key, Hit)>, relevances: &[f64], most: usize) -> Vec<(Key, Hit)> {
    let first = Vec::from_iter(hits.iter().map(|(_, hit)| ((), hit.score)));
    let second = Vec::from_iter(relevances.iter().map(|relevance| ((), *relevance)));
    for ((_, hit), ((_, first), (_, second))) in hits.iter_mut().zip(scaled(&first).zip(scaled(&second))) {
        hit.score = (1.0 - RERANKER_SHARE) * first + RERANKER_SHARE * second;
    }
    hits.sort_by(|(_, a), (_, b)| b.score.total_cmp(&a.score));
    hits.truncate(most);
    hits
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(sequence: i64, part: i32) -> Key {
        Key { scope: Uuid::nil(), sequence, part }
    }

    fn matched(sequence: i64, part: i32, bm25: f64, cover: f64) -> Match {
        Match { key: key(sequence, part), bm25, cover }
    }

    #[test]
    fn both_kinds_of_evidence_add_up_and_a_whole_is_its_best_part() {
        let by_keyword = vec![matched(10, 1, 8.0, 0.75), matched(11, 0, 4.0, 1.0), matched(10, 0, 2.0, 1.0)];
        let by_meaning = vec![(key(11, 0), 0.75), (key(12, 0), 0.5), (key(13, 0), 0.25)];
        let hits = Ranking::new(by_keyword, by_meaning, HashSet::new()).scores().best(3);
        assert_eq!(hits, [(key(11, 0), 1.5), (key(10, 1), 0.75), (key(12, 0), 0.5)]);
    }

    #[test]
    fn a_struck_message_leaves_no_mark_on_its_neighbours_scores() {
        let by_keyword = vec![matched(1, 0, 8.0, 1.0), matched(2, 0, 4.0, 1.0), matched(5, 0, 2.0, 1.0)];
        let mut ranking = Ranking::new(by_keyword, Vec::new(), [Uuid::nil()].into());
        let best = |ranking: &Ranking| {
            Vec::from_iter(
                ranking.scores().best(3).into_iter().map(|(key, score)| (key.sequence, (score * 2500.0).round())),
            )
        };
        assert_eq!(best(&ranking), [(1, 2075.0), (2, 1800.0), (5, 750.0)]);
        assert!(ranking.scores().grounds(&[(key(5, 0), 0.0)]).contains(&key(2, 0)));
        ranking.strike(&[key(1, 0)].into());
        assert_eq!(best(&ranking), [(2, 2000.0), (5, 1500.0)]);
    }
}
