//! Keeps the best of many passages.

use std::cmp::Ordering;

use crate::Key;

/// Orders scored passages with the best first. A tie goes to the later one.
pub fn order((a, x): (&Key, f64), (b, y): (&Key, f64)) -> Ordering {
    y.total_cmp(&x).then(b.sequence.cmp(&a.sequence)).then(a.cmp(b))
}

pub struct Best<T> {
    most: usize,
    /// A passage that scores less than this cannot be among the best.
    floor: f64,
    kept: Vec<(Key, f64, T)>,
}

impl<T> Best<T> {
    pub fn new(most: usize) -> Self {
        Self { most: most.max(1), floor: f64::NEG_INFINITY, kept: Vec::new() }
    }

    pub fn may_take(&self, score: f64) -> bool {
        score >= self.floor
    }

    pub fn push(&mut self, key: Key, score: f64, more: T) {
        self.kept.push((key, score, more));
        if self.kept.len() > self.most + self.most / 2 {
            self.trim();
        }
    }

    fn trim(&mut self) {
        if self.kept.len() > self.most {
            self.floor = self.kept.select_nth_unstable_by(self.most - 1, |a, b| order((&a.0, a.1), (&b.0, b.1))).1.1;
            self.kept.truncate(self.most);
        }
    }

    pub fn into_kept(mut self) -> Vec<(Key, f64, T)> {
        self.trim();
        self.kept
    }

    pub fn into_sorted(self) -> Vec<(Key, f64, T)> {
        let mut kept = self.into_kept();
        kept.sort_unstable_by(|a, b| order((&a.0, a.1), (&b.0, b.1)));
        kept
    }
}
