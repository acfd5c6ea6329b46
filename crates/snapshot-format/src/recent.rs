//! The chunks that a save has lately offered, in bounded memory.

use std::{collections::HashSet, mem};

use crate::chunk::Hash;

const GENERATION: usize = 50_000;

/// An offer is answered from what has reached the store, so a chunk that is still on its way would
/// be wanted again. By the time that one is forgotten here, it has arrived.
#[derive(Default)]
pub struct Recent {
    newer: HashSet<Hash>,
    older: HashSet<Hash>,
}

impl Recent {
    /// Remembers `hash`, and says whether it is new.
    pub fn insert(&mut self, hash: Hash) -> bool {
        if self.newer.len() == GENERATION {
            self.older = mem::take(&mut self.newer);
        }
        !self.older.contains(&hash) && self.newer.insert(hash)
    }
}
