//! Turns the vectors of a text's tokens into the vector of the text, and into those of its words.

use std::ops::Range;

use anyhow::Context;
use custody_index::{
    meaning::Vector,
    terms::{Term, topic_words},
    word_vectors::{AskedVector, WordVectors},
};
use tokenizers::Encoding;

use super::recipe::Pooling;

/// Only this many of a query's words are matched by meaning.
const MOST_ASKED_WORDS: usize = 16;
/// A model knows a word if its tokens have this many letters each, and does not if they have as few as the first.
const LETTERS_IN_A_TOKEN: Range<f64> = 2.0..3.5;
/// A model knows a query if it knows this share of its letters, and does not if it knows as little as the first.
const KNOWN_SHARE: Range<f64> = 0.35..0.95;

/// A text that the model has read.
pub struct Reading {
    pub text: String,
    /// Where the text proper starts, after the model's prefix.
    pub start: usize,
    pub tokens: Encoding,
    /// Each token's vector in turn.
    pub states: Vec<f32>,
    /// The id of the token that stands for what the model cannot spell.
    pub unknown: Option<u32>,
}

impl Reading {
    pub fn vector(&self, pooling: Pooling) -> anyhow::Result<Vector> {
        let count = match pooling {
            Pooling::Mean => self.tokens.len(),
            Pooling::FirstToken => 1,
        };
        Vector::new(&self.sum(0..count)).context("its vector cannot be stored")
    }

    pub fn asked_words(&self) -> Vec<(Term, AskedVector)> {
        self.words(0).take(MOST_ASKED_WORDS).map(|(term, sum)| (term, AskedVector::new(&sum))).collect()
    }

    /// Returns the vectors of the words that start at byte `from` of the text proper, or later.
    pub fn word_vectors(&self, from: usize) -> WordVectors {
        let words = Vec::from_iter(self.words(from));
        WordVectors::new(words.iter().map(|(_, sum)| &sum[..]))
    }

    /// Returns how well the model knows the text's words, from 0 to 1. A model spells the words of a language that it
    /// has not learnt letter by letter, or not at all, and its vector then says little about their meaning.
    pub fn familiarity(&self) -> f64 {
        let tokens =
            Vec::from_iter(self.tokens.get_word_ids().iter().zip(self.tokens.get_offsets()).zip(self.tokens.get_ids()));
        let [mut known, mut all] = [0.0; 2];
        for word in tokens.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            let [((_, (start, _)), _), ((_, (_, end)), _)] = [word[0], word[word.len() - 1]];
            let letters: f64 =
                self.text.get(self.start.max(*start)..*end).unwrap_or_default().chars().map(weight).sum();
            all += letters;
            known += match word {
                _ if word.iter().any(|(_, id)| Some(**id) == self.unknown) => 0.0,
                [_] => letters,
                _ => letters * place_in(LETTERS_IN_A_TOKEN, letters / word.len() as f64),
            };
        }
        if all > 0.0 { place_in(KNOWN_SHARE, known / all) } else { 1.0 }
    }

    /// Returns each word of the text's topic that the model has read, with the sum of its tokens' vectors.
    fn words(&self, from: usize) -> impl Iterator<Item = (Term, Vec<f32>)> {
        let offsets = self.tokens.get_offsets();
        let start = self.text.floor_char_boundary(self.start + from);
        let end = offsets.iter().map(|(_, end)| *end).max().unwrap_or_default();
        topic_words(self.text.get(start..end).unwrap_or_default()).into_iter().filter_map(move |(word, term)| {
            let overlaps = |at: &usize| offsets[*at].0 < start + word.end && start + word.start < offsets[*at].1;
            let tokens = Vec::from_iter((0..offsets.len()).filter(overlaps));
            (!tokens.is_empty()).then(|| (term, self.sum(tokens)))
        })
    }

    fn sum(&self, tokens: impl IntoIterator<Item = usize>) -> Vec<f32> {
        let size = self.states.len() / self.tokens.len().max(1);
        let mut sum = vec![0.0; size];
        for token in tokens {
            sum.iter_mut().zip(self.states.iter().skip(token * size)).for_each(|(total, value)| *total += value);
        }
        sum
    }
}

/// Returns how many letters a character counts as. One of Chinese or Japanese says about as much as three.
fn weight(letter: char) -> f64 {
    match letter {
        '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' => 3.0,
        _ => f64::from(letter.is_alphabetic()),
    }
}

/// Returns where a value lies in a range, from 0 at its start to 1 at its end.
fn place_in(range: Range<f64>, value: f64) -> f64 {
    ((value - range.start) / (range.end - range.start)).clamp(0.0, 1.0)
}
