//! The search index as plain computation: text becomes terms, passages are packed into segments, and segments are
//! scanned. It stores nothing itself.
//!
//! A scan's result depends only on the passages that it is shown. It does not depend on how they are divided into
//! segments, or on the order in which the segments come.

mod best;
mod kernels;
pub mod keyword;
pub mod meaning;
pub mod segment;
pub mod terms;
pub mod word_vectors;

use uuid::Uuid;

pub use best::order;

/// Names a passage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub scope: Uuid,
    pub sequence: i64,
    pub part: i32,
}

#[cfg(test)]
mod tests;
