//! A segment of vectors, all from one model.

use uuid::Uuid;

use super::Keys;
use crate::{Key, kernels, meaning::Vector, word_vectors::WordVectors};

/// One passage, as a segment of vectors holds it.
#[derive(Clone, Debug, PartialEq)]
pub struct Embedded {
    pub sequence: i64,
    pub part: i32,
    pub vector: Vector,
    pub words: WordVectors,
}

impl Embedded {
    pub(super) fn bytes(&self) -> usize {
        16 + self.vector.size() + size_of_val(&self.words.0[..])
    }
}

#[derive(prost::Message)]
pub(crate) struct Stored {
    #[prost(string, tag = "1")]
    model: String,
    #[prost(message, required, tag = "2")]
    keys: Keys,
    /// Each passage's vector in turn, with one signed byte for each dimension.
    #[prost(bytes = "vec", tag = "3")]
    values: Vec<u8>,
    /// How many numbers of `word_signs` each passage has.
    #[prost(uint32, repeated, tag = "4")]
    word_lengths: Vec<u32>,
    #[prost(fixed64, repeated, tag = "5")]
    word_signs: Vec<u64>,
}

pub struct Vectors {
    pub(crate) stored: Stored,
    size: usize,
    /// The square of each vector's length.
    pub(crate) squares: Vec<i32>,
    /// The sign bits of each vector in turn.
    pub(crate) signs: Vec<u64>,
    word_starts: Vec<u32>,
}

impl Vectors {
    pub(super) fn pack(model: &str, passages: &[Embedded]) -> Self {
        let each = || passages.iter();
        let stored = Stored {
            model: model.to_owned(),
            keys: Keys::new(each().map(|one| (one.sequence, one.part))),
            values: Vec::from_iter(each().map(|one| one.vector.bytes())).concat(),
            word_lengths: each().map(|one| one.words.0.len() as u32).collect(),
            word_signs: Vec::from_iter(each().map(|one| &one.words.0[..])).concat(),
        };
        Self::open(stored).expect("the vectors are of one size")
    }

    /// Returns `None` if the lists do not agree with each other.
    pub(super) fn open(mut stored: Stored) -> Option<Self> {
        let Stored { keys, values, word_lengths, word_signs, .. } = &mut stored;
        let count = keys.open()?;
        let size = values.len().checked_div(count).filter(|size| *size > 0 && size * count == values.len())?;
        let word_starts = super::starts(word_lengths)?;
        if word_lengths.len() != count || word_starts.last() != Some(&(word_signs.len() as u32)) {
            return None;
        }
        word_lengths.shrink_to_fit();
        word_signs.shrink_to_fit();
        let squares = values.chunks_exact(size).map(|vector| kernels::dot(vector, vector)).collect();
        let mut signs = Vec::with_capacity(count * size.div_ceil(64));
        values.chunks_exact(size).for_each(|vector| signs.extend(kernels::signs(vector)));
        Some(Self { stored, size, squares, signs, word_starts })
    }

    pub fn unpack(&self) -> Vec<Embedded> {
        let one = |place| {
            let Key { sequence, part, .. } = self.keys().at(Uuid::nil(), place);
            Embedded { sequence, part, vector: self.vector(place), words: WordVectors(self.words(place).to_vec()) }
        };
        (0..self.keys().count()).map(one).collect()
    }

    pub fn model(&self) -> &str {
        &self.stored.model
    }

    /// The number of dimensions.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn keys(&self) -> &Keys {
        &self.stored.keys
    }

    pub fn vector(&self, place: usize) -> Vector {
        Vector::of_bytes(self.values(place).to_vec())
    }

    pub(crate) fn values(&self, place: usize) -> &[u8] {
        &self.stored.values[place * self.size..][..self.size]
    }

    pub(crate) fn words(&self, place: usize) -> &[u64] {
        &self.stored.word_signs[self.word_starts[place] as usize..self.word_starts[place + 1] as usize]
    }

    pub(super) fn list_bytes(&self) -> usize {
        let Stored { model, values, word_signs, .. } = &self.stored;
        model.len() + 24 * self.keys().count() + values.len() + 8 * (self.signs.len() + word_signs.len())
    }
}
