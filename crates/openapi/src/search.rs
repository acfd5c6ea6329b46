//! Ranks operations by keywords, with BM25 over weighted fields.

use std::collections::HashMap;

use frostem::{Algorithm, Stemmer};

use crate::{Operation, names::words};

/// BM25's `k1` and `b`.
const SATURATION: f32 = 1.2;
const LENGTH_EFFECT: f32 = 0.6;

/// Of a field or a query, only the start counts.
const TEXT_BYTES: usize = 2000;

const FIELD_WEIGHTS: [f32; 6] = [3.0, 3.0, 1.5, 1.5, 1.0, 0.5];
const STOP_WORDS: [&str; 14] =
    ["a", "an", "the", "to", "of", "for", "in", "on", "by", "and", "or", "is", "with", "from"];

pub(crate) struct Index {
    /// For each stem, the positions of the operations that have it, and its weighted frequency in each.
    postings: HashMap<String, Vec<(usize, f32)>>,
    count: usize,
}

impl Index {
    pub fn new(operations: &[Operation]) -> Self {
        let mut stems = HashMap::<String, String>::new();
        let stemmer = Stemmer::new(Algorithm::English);
        let fields: Vec<_> = operations.iter().map(fields).collect();
        let mean_lengths: [f32; 6] = std::array::from_fn(|field| {
            fields.iter().map(|fields| fields[field].len()).sum::<usize>().max(1) as f32
                / operations.len().max(1) as f32
        });
        let mut postings = HashMap::<String, Vec<(usize, f32)>>::new();
        for (position, fields) in fields.into_iter().enumerate() {
            for ((words, weight), mean) in fields.into_iter().zip(FIELD_WEIGHTS).zip(mean_lengths) {
                let share = weight / (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * words.len() as f32 / mean);
                for word in words {
                    let stem = stems.entry(word).or_insert_with_key(|word| stemmer.stem(word).into_owned());
                    let posting = postings.entry(stem.clone()).or_default();
                    match posting.last_mut() {
                        Some((last, frequency)) if *last == position => *frequency += share,
                        _ => posting.push((position, share)),
                    }
                }
            }
        }
        Self { postings, count: operations.len() }
    }

    /// A score for each operation, which is zero if it has none of the words.
    pub fn scores(&self, query: &str) -> Vec<f32> {
        let stemmer = Stemmer::new(Algorithm::English);
        let mut stems: Vec<_> = keywords(query).iter().map(|word| stemmer.stem(word).into_owned()).collect();
        stems.sort_unstable();
        stems.dedup();
        let mut scores = vec![0.0; self.count];
        for posting in stems.iter().filter_map(|stem| self.postings.get(stem)) {
            let rarity = ((self.count as f32 + 1.0) / (posting.len() as f32 + 0.5)).ln();
            for (position, frequency) in posting {
                scores[*position] += rarity * frequency * (SATURATION + 1.0) / (frequency + SATURATION);
            }
        }
        scores
    }
}

fn fields(operation: &Operation) -> [Vec<String>; 6] {
    let Operation { name, summary, tags, path, method, description, .. } = operation;
    [name, summary, &tags.join(" "), path, method, description].map(|text| keywords(text))
}

fn keywords(text: &str) -> Vec<String> {
    let mut words = words(&text[..text.floor_char_boundary(TEXT_BYTES)]);
    words.retain(|word| !STOP_WORDS.contains(&word.as_str()));
    words
}
