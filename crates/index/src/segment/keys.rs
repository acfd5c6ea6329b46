//! Says which passage is at each place in a segment.

use std::ops::Range;

use uuid::Uuid;

use crate::Key;

/// The sequence and the part of each of a segment's passages, in order.
#[derive(prost::Message)]
pub struct Keys {
    #[prost(int64, repeated, tag = "1")]
    sequences: Vec<i64>,
    #[prost(int32, repeated, tag = "2")]
    parts: Vec<i32>,
}

impl Keys {
    pub(super) fn new(passages: impl Iterator<Item = (i64, i32)>) -> Self {
        let (sequences, parts) = passages.unzip();
        Self { sequences, parts }
    }

    /// Frees the lists' spare room, and returns the number of passages. Returns `None` if the lists differ in length.
    pub(super) fn open(&mut self) -> Option<usize> {
        self.sequences.shrink_to_fit();
        self.parts.shrink_to_fit();
        (self.parts.len() == self.count()).then_some(self.count())
    }

    pub fn count(&self) -> usize {
        self.sequences.len()
    }

    pub fn sequences(&self) -> &[i64] {
        &self.sequences
    }

    /// Returns the places of the passages whose sequences lie in `first..=last`.
    pub fn places(&self, first: i64, last: i64) -> Range<usize> {
        self.sequences.partition_point(|one| *one < first)..self.sequences.partition_point(|one| *one <= last)
    }

    pub fn at(&self, scope: Uuid, place: usize) -> Key {
        Key { scope, sequence: self.sequences[place], part: self.parts[place] }
    }
}
