//! Vectors, and the scan for those nearest to a query's.

use uuid::Uuid;

use crate::{Key, best::Best, kernels, segment::Vectors};

pub const MOST_DIMENSIONS: usize = 3072;
/// Up to this many passages, every vector is compared in full. Above it, their sign bits are compared first.
const EXACT_PASSAGES: u64 = 20_000;
/// The passages whose sign bits are nearest are then compared in full: this many for each that is wanted, and at least
/// twice the square root of all.
const SIFTED_FOR_EACH: usize = 3;

/// A direction, as one signed byte for each dimension.
#[derive(Clone, Debug, PartialEq)]
pub struct Vector(Vec<u8>);

impl Vector {
    /// Returns `None` if `values` is empty, too wide, or not all finite.
    pub fn new(values: &[f32]) -> Option<Self> {
        let is_usable = (1..=MOST_DIMENSIONS).contains(&values.len()) && values.iter().all(|value| value.is_finite());
        let largest = values.iter().fold(f32::MIN_POSITIVE, |largest, value| value.abs().max(largest));
        let byte = |value: &f32| ((value / largest * 127.0).round() as i8).cast_unsigned();
        is_usable.then(|| Self(values.iter().map(byte).collect()))
    }

    pub(crate) fn of_bytes(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// Returns the cosine similarity to a vector of the same model.
    pub fn cosine(&self, other: &Self) -> f64 {
        let dot = |a: &Self, b: &Self| f64::from(kernels::dot(&a.0, &b.0));
        dot(self, other) / (dot(self, self) * dot(other, other)).sqrt().max(1.0)
    }

    /// The number of dimensions.
    pub fn size(&self) -> usize {
        self.0.len()
    }
}

pub struct Nearest {
    model: String,
    query: Vector,
    square: f64,
    most: usize,
    /// The query's sign bits, if the passages are too many to compare in full.
    signs: Option<Vec<u64>>,
    /// Each passage with its similarity. They are kept by that or, with `signs`, by how few of their bits differ.
    best: Best<f64>,
    differences: Vec<u32>,
}

impl Nearest {
    /// Starts a scan for the `most` nearest of about `passages` vectors. It compares only the vectors that `model` made.
    pub fn new(model: &str, query: Vector, most: usize, passages: u64) -> Self {
        let signs = (passages > EXACT_PASSAGES).then(|| kernels::signs(&query.0).collect());
        let best =
            Best::new(if signs.is_some() { (2 * passages.isqrt() as usize).max(SIFTED_FOR_EACH * most) } else { most });
        let square = kernels::dot(&query.0, &query.0).into();
        Self { model: model.to_owned(), query, square, most, signs, best, differences: Vec::new() }
    }

    /// Considers the segment's passages whose sequences `admits` accepts.
    pub fn add(&mut self, scope: Uuid, segment: &Vectors, admits: &dyn Fn(i64) -> bool) {
        if segment.size() != self.query.size() || segment.model() != self.model {
            return;
        }
        let cosine = |place| {
            let lengths = (self.square * f64::from(segment.squares[place])).sqrt();
            f64::from(kernels::dot(&self.query.0, segment.values(place))) / lengths.max(1.0)
        };
        let admitted = |place| Some(segment.keys().at(scope, place)).filter(|key| admits(key.sequence));
        let Some(signs) = &self.signs else {
            for place in 0..segment.keys().count() {
                let similarity = cosine(place);
                if self.best.may_take(similarity)
                    && let Some(key) = admitted(place)
                {
                    self.best.push(key, similarity, similarity);
                }
            }
            return;
        };
        kernels::differences(signs, &segment.signs, &mut self.differences);
        for (place, difference) in self.differences.iter().enumerate() {
            let nearness = -f64::from(*difference);
            if self.best.may_take(nearness)
                && let Some(key) = admitted(place)
            {
                self.best.push(key, nearness, cosine(place));
            }
        }
    }

    /// Returns the passages with their cosine similarities, best first.
    pub fn finish(self) -> Vec<(Key, f64)> {
        let mut best = Best::new(self.most);
        self.best.into_kept().into_iter().for_each(|(key, _, similarity)| best.push(key, similarity, ()));
        best.into_sorted().into_iter().map(|(key, similarity, ())| (key, similarity)).collect()
    }
}
