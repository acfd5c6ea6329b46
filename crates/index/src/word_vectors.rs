//! Matches each word of a query with the word of a message that is nearest in meaning. This is called late interaction.
//!
//! A message keeps only the sign bits of its words' vectors. Each is made from that message alone.

use crate::{kernels, segment::Vectors};

/// The most that one passage's words may take.
const MOST_BYTES: usize = 3072;
/// How many sets of sign bits stand for the vector of a query's word. Three hold 96% of it.
const LAYERS: usize = 3;

/// The sign bits of each of a passage's words in turn.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WordVectors(pub(crate) Vec<u64>);

impl WordVectors {
    /// Keeps as many of the words as fit.
    pub fn new<'a>(words: impl IntoIterator<Item = &'a [f32]>) -> Self {
        let mut all = Vec::new();
        for signs in words.into_iter().map(signs) {
            if size_of::<u64>() * (all.len() + signs.len()) > MOST_BYTES {
                break;
            }
            all.extend(signs);
        }
        Self(all)
    }
}

fn signs(values: &[f32]) -> Vec<u64> {
    values.chunks(64).map(|chunk| chunk.iter().fold(0, |bits, value| bits << 1 | u64::from(*value < 0.0))).collect()
}

/// The vector of a query's word, as a weighted sum of sign vectors. Each one stands for what those before it left over.
#[derive(Clone)]
pub struct AskedVector {
    size: usize,
    layers: [(f32, Vec<u64>); LAYERS],
}

impl AskedVector {
    pub fn new(values: &[f32]) -> Self {
        let size = values.len();
        let length = values.iter().map(|value| value * value).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
        let mut rest = values.to_vec();
        let layers = std::array::from_fn(|_| {
            let signs = signs(&rest);
            let weight = rest.iter().map(|value| value.abs()).sum::<f32>() / size as f32;
            rest.iter_mut().for_each(|value| *value -= if *value < 0.0 { -weight } else { weight });
            (weight / (length * (size as f32).sqrt()), signs)
        });
        Self { size, layers }
    }

    /// Returns the highest cosine between this word and a word of the passage, and at least 0.
    pub fn best_in(&self, segment: &Vectors, place: usize, differences: &mut [Vec<u32>; LAYERS]) -> f32 {
        if segment.size() != self.size {
            return 0.0;
        }
        for ((_, signs), differences) in self.layers.iter().zip(&mut *differences) {
            kernels::differences(signs, segment.words(place), differences);
        }
        let cosine = |word: usize| {
            let each = self.layers.iter().zip(&*differences);
            each.map(|((weight, _), differences)| weight * (self.size as f32 - 2.0 * differences[word] as f32)).sum()
        };
        (0..differences[0].len()).map(cosine).fold(0.0, f32::max)
    }
}
