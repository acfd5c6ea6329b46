//! The chunks that a save has lately offered, in bounded memory.

use std::{collections::HashSet, mem};

use crate::chunk::Hash;

const GENERATION: usize = 50_000;

/// The hashes of recently offered chunks, so that none is sent twice. The service answers an offer from what has
/// reached the store, so it would ask again for a chunk that is still in transit. By the time that a hash is forgotten
/// here, its chunk has arrived.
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
