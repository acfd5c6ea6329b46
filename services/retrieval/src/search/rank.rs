//! Joins the keyword scores and the vector scores into one ranking.
//!
//! A passage's own score is the sum of its BM25 and its similarity, each scaled to at most 1. A message takes the score
//! of its best passage, and gains from the messages around it. That is because, in a conversation, the words of a
//! question are often in the messages near the one that answers it.

use std::collections::HashSet;

use custody_index::{Key, keyword::Match, order};
use custody_proto::retrieval::v1::{Hit, SearchMode};
use foldhash::HashMap;
use uuid::Uuid;

use super::relevance::{self, without_rounding};

const PREVIOUS_SHARE: f64 = 0.3;
const NEXT_SHARE: f64 = 0.15;
/// A message's score is also increased by the best score within this many messages of it, which can be its own score.
pub const NEARBY: i64 = 3;
/// A message's total score is divided by this, which is about the factor by which the score grows if the messages
/// around it match equally well. That makes the score comparable with that of a document's passage or a memory, which
/// get no such increase.
const IN_CONTEXT: f64 = 2.5;
/// The share of a reranked hit's score that comes from the cross-encoder.
const RERANKER_SHARE: f64 = 0.5;
/// Similarity keeps this weight however little the model knows the query, so that it orders what no keyword matches.
const LEAST_FAMILIARITY: f64 = 1e-6;

pub type Candidate = (Key, f64);

#[derive(Default)]
pub struct Ranking {
    /// The mode that serves the search.
    pub mode: SearchMode,
    /// Each list is sorted with the best first.
    pub by_keyword: Vec<Match>,
    pub by_meaning: Vec<Candidate>,
    /// How far similarity is trusted, from 0 to 1.
    pub familiarity: f64,
    pub conversations: foldhash::HashSet<Uuid>,
    pub memories: Option<Uuid>,
    /// Whether a score must not depend on the other candidates.
    pub is_absolute: bool,
    pub min_relevance: f64,
    /// The candidates' relevance, if it has been measured. Otherwise it is taken from what the scans found.
    pub measured: HashMap<Key, f64>,
    /// The scope and the sequence of whatever the caller may not see.
    pub struck: HashSet<(Uuid, i64)>,
}

/// What the two scans found of one passage.
#[derive(Clone, Copy, Default)]
struct Evidence {
    /// `None` if it is not among the nearest.
    similarity: Option<f64>,
    bm25: f64,
    cover: f64,
    relevance: f64,
}

pub struct Scores<'a> {
    pub ranking: &'a Ranking,
    evidence: HashMap<Key, Evidence>,
    /// The best passage of each message, document's passage or memory, with its own score.
    own: HashMap<(Uuid, i64), Candidate>,
}

impl Ranking {
    pub fn is_message(&self, key: &Key) -> bool {
        self.conversations.contains(&key.scope)
    }

    pub fn is_of_document(&self, key: &Key) -> bool {
        !self.is_message(key) && Some(key.scope) != self.memories
    }

    pub fn is_struck(&self, key: &Key) -> bool {
        self.struck.contains(&(key.scope, key.sequence))
    }

    pub fn strike(&mut self, refused: &HashSet<Key>) {
        self.struck.extend(refused.iter().map(|key| (key.scope, key.sequence)));
        self.by_keyword.retain(|one| !self.struck.contains(&(one.key.scope, one.key.sequence)));
        self.by_meaning.retain(|(key, _)| !self.struck.contains(&(key.scope, key.sequence)));
    }

    pub fn scores(&self) -> Scores<'_> {
        let found =
            |&(key, similarity): &Candidate| (key, Evidence { similarity: Some(similarity), ..Default::default() });
        let mut evidence = HashMap::from_iter(self.by_meaning.iter().map(found));
        for &Match { key, bm25, cover } in &self.by_keyword {
            let one = evidence.entry(key).or_default();
            *one = Evidence { bm25, cover, ..*one };
        }
        for (key, one) in &mut evidence {
            let as_found = || relevance::of(one.similarity.unwrap_or_default(), one.cover, self.familiarity);
            one.relevance = self.measured.get(key).copied().unwrap_or_else(as_found);
        }
        let mut own = HashMap::<_, Candidate>::default();
        for (&key, &one) in &evidence {
            let score = if self.is_absolute { self.absolute(one) } else { self.relative(one) };
            let best = own.entry((key.scope, key.sequence)).or_insert((key, score));
            // A passage under the floor is no hit, so it must not stand for a whole that has one above it.
            let is_better = match [key, best.0].map(|key| self.reaches_the_floor(evidence[&key])) {
                [is, was] if is != was => is,
                _ => order((&key, score), (&best.0, best.1)).is_lt(),
            };
            if is_better {
                *best = (key, score);
            }
        }
        Scores { ranking: self, evidence, own }
    }

    /// How far the best similarity is above the weakest candidate's.
    pub fn spread_of_similarity(&self) -> f64 {
        let spread = self.by_meaning.first().zip(self.by_meaning.last()).map(|(high, low)| high.1 - low.1);
        spread.filter(|spread| *spread > 0.0).unwrap_or(1.0)
    }

    fn reaches_the_floor(&self, evidence: Evidence) -> bool {
        evidence.relevance >= self.min_relevance
    }

    fn absolute(&self, evidence: Evidence) -> f64 {
        match self.mode {
            SearchMode::Keyword => evidence.bm25 / (1.0 + evidence.bm25),
            SearchMode::Vector => without_rounding(evidence.similarity.unwrap_or_default()),
            _ => evidence.relevance,
        }
    }

    /// Scores a passage against the best and the weakest of the candidates.
    fn relative(&self, evidence: Evidence) -> f64 {
        // BM25 is zero for a passage that does not match. Similarity has no such natural zero, so the weakest
        // candidate's counts as zero.
        let below_the_best = |similarity| (self.by_meaning[0].1 - similarity) / self.spread_of_similarity();
        let by_meaning = evidence.similarity.map_or(0.0, |similarity| 1.0 - below_the_best(similarity));
        // Where the model is trusted, a keyword score counts only as far as the passage covers the query. Otherwise, if no
        // passage had the query's rare words, a match on a common word would outweigh meaning.
        let trust = if self.by_meaning.is_empty() { 1.0 } else { 1.0 - self.familiarity * (1.0 - evidence.cover) };
        self.familiarity.max(LEAST_FAMILIARITY) * by_meaning + trust * self.keyword_share(evidence)
    }

    fn keyword_share(&self, evidence: Evidence) -> f64 {
        self.by_keyword.first().map_or(0.0, |best| evidence.bm25 / best.bm25)
    }
}

impl Scores<'_> {
    pub fn best(&self, most: usize) -> Vec<Candidate> {
        let in_context = |&(key, score): &Candidate| match self.ranking.is_message(&key) {
            true => (key, (score + self.lenders(key).map(|(_, lent)| lent).sum::<f64>()) / IN_CONTEXT),
            false => (key, score),
        };
        let relevant = self.own.values().filter(|(key, _)| self.ranking.reaches_the_floor(self.evidence[key]));
        let mut best = Vec::from_iter(relevant.map(in_context));
        sort(&mut best);
        best.truncate(most);
        best
    }

    pub fn relevance(&self, candidate: &Key) -> f64 {
        self.evidence[candidate].relevance
    }

    /// A candidate's BM25, as a share of the best.
    pub fn keyword_share(&self, candidate: &Key) -> f64 {
        self.ranking.keyword_share(self.evidence[candidate])
    }

    /// Returns the best passage, with its own score, of the message that is this many sequences after `key`.
    pub fn own_at(&self, key: &Key, offset: i64) -> Option<Candidate> {
        self.own.get(&(key.scope, key.sequence + offset)).copied()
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
        let at = |offset: i64| self.own_at(&key, offset);
        let share = |offset, share: f64| at(offset).map(|(key, score)| (key, share * score));
        let nearby = (-NEARBY..=NEARBY).filter_map(at).max_by(|(_, x), (_, y)| x.total_cmp(y));
        [share(-1, PREVIOUS_SHARE), share(1, NEXT_SHARE), nearby].into_iter().flatten()
    }
}

/// Scales scores to run from 0 for the weakest to 1 for the strongest.
fn scaled(scores: &[f64]) -> impl Iterator<Item = f64> {
    let (low, high) = scores.iter().fold((f64::MAX, f64::MIN), |(low, high), one| (low.min(*one), high.max(*one)));
    scores.iter().map(move |score| if high > low { (score - low) / (high - low) } else { 1.0 })
}

/// Sorts candidates with the best first.
pub fn sort(candidates: &mut [Candidate]) {
    candidates.sort_unstable_by(|(a, x), (b, y)| order((a, *x), (b, *y)));
}

/// Joins each hit's score with the cross-encoder's, and returns the best `most`.
pub fn blend(mut hits: Vec<(Key, Hit)>, relevances: &[f64], most: usize) -> Vec<(Key, Hit)> {
    let scores = Vec::from_iter(hits.iter().map(|(_, hit)| hit.score));
    for ((_, hit), (first, second)) in hits.iter_mut().zip(scaled(&scores).zip(scaled(relevances))) {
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
        let mut ranking = Ranking { by_keyword, by_meaning, familiarity: 1.0, ..Default::default() };
        assert_eq!(ranking.scores().best(3), [(key(11, 0), 1.5), (key(10, 1), 0.75), (key(12, 0), 0.5)]);
        ranking.min_relevance = 0.5;
        assert_eq!(ranking.scores().best(9), [(key(11, 0), 1.5), (key(12, 0), 0.5), (key(10, 0), 0.25)]);
        ranking.familiarity = 0.0;
        assert_eq!(ranking.scores().best(9), [(key(10, 1), 1.0), (key(11, 0), 0.5 + LEAST_FAMILIARITY)]);
    }

    #[test]
    fn a_struck_message_leaves_no_mark_on_its_neighbours_scores() {
        let by_keyword = vec![matched(1, 0, 8.0, 1.0), matched(2, 0, 4.0, 1.0), matched(5, 0, 2.0, 1.0)];
        let mut ranking =
            Ranking { by_keyword, conversations: [Uuid::nil()].into_iter().collect(), ..Default::default() };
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
