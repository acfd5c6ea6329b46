//! Okapi BM25, in two passes over the segments: one counts, and one scores.

use std::borrow::Cow;

use uuid::Uuid;

use crate::{
    Key,
    best::Best,
    segment::{Words, words::unpack_posting},
    terms::Asked,
};

const K1: f64 = 1.2;
const B: f64 = 0.75;

pub struct Match {
    pub key: Key,
    pub bm25: f64,
    /// How much of the query the passage contains, from 0 to 1, with each word weighted by its rarity.
    pub cover: f64,
}

/// Counts of the passages that it has been shown, and of no others.
pub struct Census {
    words: Vec<Asked>,
    /// How many passages have each word.
    holders: Vec<u64>,
    passages: u64,
    length: u64,
}

impl Census {
    pub fn new(words: Vec<Asked>) -> Self {
        Self { holders: vec![0; words.len()], words, passages: 0, length: 0 }
    }

    pub fn add(&mut self, segment: &Words) {
        self.passages += segment.keys().count() as u64;
        self.length += segment.total_length;
        for (word, holders) in self.words.iter().zip(&mut self.holders) {
            *holders += postings(segment, word).len() as u64;
        }
    }

    /// Starts the second pass, which keeps the best `most` passages.
    pub fn into_scan(self, most: usize) -> Scan {
        let passages = self.passages.max(1) as f64;
        // This form of inverse document frequency is never negative.
        let rarity = |holders: u64| ((passages + 1.0) / (holders as f64 + 0.5)).ln();
        let weigh = |(word, holders)| Weighted { word, rarity: rarity(holders), is_held: holders > 0 };
        Scan {
            words: self.words.into_iter().zip(self.holders).map(weigh).collect(),
            per_word: K1 * B * passages / self.length.max(1) as f64,
            best: Best::new(most),
            sums: Vec::new(),
        }
    }
}

pub struct Weighted {
    pub word: Asked,
    pub rarity: f64,
    is_held: bool,
}

pub struct Scan {
    words: Vec<Weighted>,
    /// How much each word of a passage damps its terms' frequencies.
    per_word: f64,
    best: Best<f64>,
    /// For each passage of the current segment: its BM25, and the sum of the rarities of the words that it has.
    sums: Vec<[f64; 2]>,
}

impl Scan {
    /// Scores the segment's passages, and considers those whose sequences `admits` accepts.
    pub fn add(&mut self, scope: Uuid, segment: &Words, admits: &dyn Fn(i64) -> bool) {
        self.sums.clear();
        for Weighted { word, rarity, .. } in self.words.iter().filter(|word| word.is_held) {
            let postings = postings(segment, word);
            if !postings.is_empty() {
                self.sums.resize(segment.keys().count(), [0.0; 2]);
            }
            for (place, frequency) in postings.iter().copied().map(unpack_posting) {
                let [bm25, held] = &mut self.sums[place];
                *bm25 += rarity * saturated(frequency, segment.length(place), self.per_word);
                *held += rarity;
            }
        }
        for (place, &[bm25, held]) in self.sums.iter().enumerate() {
            if self.best.may_take(bm25) && bm25 > 0.0 {
                let key = segment.keys().at(scope, place);
                if admits(key.sequence) {
                    self.best.push(key, bm25, held);
                }
            }
        }
    }

    /// Returns the BM25 of one passage.
    pub fn score(&self, segment: &Words, place: usize) -> f64 {
        let of_word = |Weighted { word, rarity, .. }: &Weighted| {
            Some(rarity * saturated(frequency(segment, word, place)?, segment.length(place), self.per_word))
        };
        self.words.iter().filter_map(of_word).sum()
    }

    /// Returns the matches, best first, and the query's words.
    pub fn finish(self) -> (Vec<Match>, Vec<Weighted>) {
        let whole: f64 = self.words.iter().map(|word| word.rarity).sum();
        let matches =
            self.best.into_sorted().into_iter().map(|(key, bm25, held)| Match { key, bm25, cover: held / whole });
        (matches.collect(), self.words)
    }
}

/// Returns `Match::cover` for one passage.
pub fn cover(words: &[Weighted], segment: &Words, place: usize) -> f64 {
    let held = words.iter().filter(|one| frequency(segment, &one.word, place).is_some()).map(|one| one.rarity);
    held.sum::<f64>() / words.iter().map(|one| one.rarity).sum::<f64>().max(f64::MIN_POSITIVE)
}

fn frequency(segment: &Words, word: &Asked, place: usize) -> Option<u32> {
    let postings = postings(segment, word);
    let at = postings.binary_search_by_key(&place, |posting| unpack_posting(*posting).0).ok()?;
    Some(unpack_posting(postings[at]).1)
}

fn saturated(frequency: u32, length: u32, per_word: f64) -> f64 {
    let frequency = f64::from(frequency);
    (K1 + 1.0) * frequency / (frequency + K1 * (1.0 - B) + per_word * f64::from(length))
}

/// Returns one posting for each passage that has the word in any spelling, with the highest of their frequencies.
fn postings<'a>(segment: &'a Words, word: &Asked) -> Cow<'a, [u32]> {
    let mut all = Cow::Borrowed(segment.postings(word.plain()));
    // Bit 0 stands for the passages that have no language.
    if segment.languages > 1 {
        for stem in word.stems(segment.languages) {
            let more = segment.postings(stem);
            if !more.is_empty() {
                all.to_mut().extend(more);
            }
        }
    }
    if let Cow::Owned(all) = &mut all {
        all.sort_by_key(|posting| (unpack_posting(*posting).0, u32::MAX - posting));
        all.dedup_by_key(|posting| unpack_posting(*posting).0);
    }
    all
}
