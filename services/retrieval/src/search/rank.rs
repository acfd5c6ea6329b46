//! Joins the two kinds of evidence into one order.
//!
//! A passage's score is the sum of its BM25 and its similarity, each scaled to at most 1. A message
//! takes the score of its best passage, and a share of its neighbours': in a conversation the
//! words of a question are often in the turn before the one that answers it.

use std::collections::{HashMap, HashSet};

use uuid::Uuid;

const PREVIOUS_SHARE: f64 = 0.3;
const NEXT_SHARE: f64 = 0.15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub scope: Uuid,
    pub sequence: i64,
    pub part: i32,
}

pub type Candidate = (Key, f64);

pub struct Ranking {
    by_keyword: Vec<Candidate>,
    by_meaning: Vec<Candidate>,
}

pub struct Best {
    pub hits: Vec<Candidate>,
    /// The hits, and every passage that added to their scores or set a scale.
    pub grounds: HashSet<Key>,
}

impl Ranking {
    /// Each list is best first.
    pub fn new(by_keyword: Vec<Candidate>, by_meaning: Vec<Candidate>) -> Self {
        Self { by_keyword, by_meaning }
    }

    pub fn strike(&mut self, refused: &HashSet<Key>) {
        let messages: HashSet<_> = refused.iter().map(|key| (key.scope, key.sequence)).collect();
        for list in [&mut self.by_keyword, &mut self.by_meaning] {
            list.retain(|(key, _)| !messages.contains(&(key.scope, key.sequence)));
        }
    }

    pub fn best(&self, limit: usize) -> Best {
        let mut grounds = HashSet::new();
        let mut passages: HashMap<Key, f64> = HashMap::new();
        // No match is a BM25 of zero. Similarity has no such zero, so the weakest candidate gives it.
        for (list, weakest) in [(&self.by_keyword, None), (&self.by_meaning, self.by_meaning.last())] {
            let Some((strongest, top)) = list.first() else { continue };
            grounds.extend([*strongest].into_iter().chain(weakest.map(|(key, _)| *key)));
            let floor = weakest.map_or(0.0, |(_, score)| *score);
            for (key, score) in list {
                *passages.entry(*key).or_default() += if *top > floor { (score - floor) / (top - floor) } else { 1.0 };
            }
        }

        let mut messages: HashMap<(Uuid, i64), Candidate> = HashMap::new();
        for (key, score) in sorted(passages) {
            messages.entry((key.scope, key.sequence)).or_insert((key, score));
        }
        let neighbours = |key: Key| {
            let shares = [(key.sequence - 1, PREVIOUS_SHARE), (key.sequence + 1, NEXT_SHARE)];
            shares
                .map(|(sequence, share)| messages.get(&(key.scope, sequence)).map(|(key, score)| (*key, share * score)))
        };
        let lent = |key| neighbours(key).into_iter().flatten().map(|(_, score)| score).sum::<f64>();
        let mut hits = sorted(messages.values().map(|&(key, score)| (key, score + lent(key))));
        hits.truncate(limit);
        for &(key, _) in &hits {
            grounds.extend(neighbours(key).into_iter().flatten().map(|(key, _)| key).chain([key]));
        }
        Best { hits, grounds }
    }
}

/// Best first. A tie goes to the later message.
fn sorted(candidates: impl IntoIterator<Item = Candidate>) -> Vec<Candidate> {
    let mut candidates = Vec::from_iter(candidates);
    candidates.sort_by(|(a, x), (b, y)| y.total_cmp(x).then(b.sequence.cmp(&a.sequence)).then(a.cmp(b)));
    candidates
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(sequence: i64, part: i32) -> Key {
        Key { scope: Uuid::nil(), sequence, part }
    }

    #[test]
    fn both_kinds_of_evidence_add_up_and_a_message_is_its_best_part() {
        let by_keyword = vec![(key(10, 1), 8.0), (key(20, 0), 4.0), (key(10, 0), 2.0)];
        let by_meaning = vec![(key(20, 0), 0.75), (key(30, 0), 0.5), (key(40, 0), 0.25)];
        let hits = Ranking::new(by_keyword, by_meaning).best(3).hits;
        assert_eq!(hits, [(key(20, 0), 1.5), (key(10, 1), 1.0), (key(30, 0), 0.5)]);
    }

    #[test]
    fn a_struck_message_leaves_no_mark_on_its_neighbours_score() {
        let mut ranking = Ranking::new(vec![(key(1, 0), 8.0), (key(2, 0), 4.0)], Vec::new());
        assert_eq!(ranking.best(2).hits, [(key(1, 0), 1.075), (key(2, 0), 0.8)]);
        assert!(ranking.best(1).grounds.contains(&key(2, 0)));
        ranking.strike(&[key(1, 0)].into());
        assert_eq!(ranking.best(2).hits, [(key(2, 0), 1.0)]);
    }
}
