//! The RFC 6962 tree. Its hashes are stored in one sequence: each leaf's, then those of the subtrees that it completes.

use std::{cell::RefCell, collections::HashMap};

use custody_proto::{audit::v1::Event, date_time};
use tlog_tiles::{EMPTY_HASH, Hash, HashReader, check_record, check_tree, node_hash, record_hash};

/// The limit on a tree's size, which keeps the library's arithmetic from overflowing.
const LARGEST: u64 = 1 << 62;

/// Returns an event's leaf hash. Stored trees depend on this encoding, so it must never change.
pub fn leaf(event: &Event) -> Hash {
    let Event { id, tenant_id, service, action, outcome, actor_kind, actor_id, resource_kind, resource_id, .. } = event;
    let Event { related_id, count, remaining_count, occur_time, .. } = event;
    let time = occur_time.and_then(date_time).map_or(0, |time| time.timestamp_micros());
    let who = format!("{id},{tenant_id},{time},{service},{action},{outcome},{actor_kind},{actor_id}");
    record_hash(format!("1,{who},{resource_kind},{resource_id},{related_id},{count},{remaining_count}").as_bytes())
}

/// Converts byte strings to hashes, or returns `None` unless each is 32 bytes.
pub fn hashes(all: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Option<Vec<Hash>> {
    all.into_iter().map(|bytes| bytes.as_ref().try_into().ok().map(Hash)).collect()
}

/// The state that is needed to append to a tree: the roots of its complete subtrees, largest first.
#[derive(Clone, Default, PartialEq)]
pub struct Frontier {
    size: u64,
    roots: Vec<Hash>,
}

impl Frontier {
    pub fn new(size: u64, roots: Vec<Hash>) -> Option<Self> {
        (size < LARGEST && roots.len() == size.count_ones() as usize).then_some(Self { size, roots })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn roots(&self) -> &[Hash] {
        &self.roots
    }

    pub fn root(&self) -> Hash {
        self.roots.iter().rev().copied().reduce(|right, left| node_hash(left, right)).unwrap_or(EMPTY_HASH)
    }

    /// Appends a leaf, and returns the hashes to store for it.
    pub fn push(&mut self, leaf: Hash) -> Vec<Hash> {
        let mut stored = vec![leaf];
        let mut top = leaf;
        for left in self.roots.split_off(self.roots.len() - self.size.trailing_ones() as usize).into_iter().rev() {
            top = node_hash(left, top);
            stored.push(top);
        }
        self.roots.push(top);
        self.size += 1;
        stored
    }
}

/// A request for a proof, which is a list of hashes that is computed from the stored ones.
#[derive(Clone, Copy)]
pub enum Proof {
    Inclusion { position: u64, size: u64 },
    Consistency { old: u64, new: u64 },
    Frontier { size: u64 },
}

/// A hash reader that records which indexes are asked for, and returns zeros for a hash that it lacks.
#[derive(Default)]
struct Reader(HashMap<u64, Hash>, RefCell<Vec<u64>>);

impl HashReader for Reader {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        self.1.borrow_mut().extend(indexes);
        Ok(indexes.iter().map(|index| self.0.get(index).copied().unwrap_or(Hash([0; 32]))).collect())
    }
}

impl Proof {
    /// Returns the indexes of the stored hashes that the proof needs, or `None` if no tree has such a proof.
    pub fn needs(self) -> Option<Vec<u64>> {
        let reader = Reader::default();
        self.read(&reader).map(|_| reader.1.into_inner())
    }

    pub fn make(self, stored: HashMap<u64, Hash>) -> Option<Vec<Hash>> {
        let reader = Reader(stored, RefCell::default());
        self.read(&reader).filter(|_| reader.1.borrow().iter().all(|index| reader.0.contains_key(index)))
    }

    fn read(self, reader: &Reader) -> Option<Vec<Hash>> {
        match self {
            Self::Inclusion { position, size } => tlog_tiles::prove_record(size, position, reader).ok(),
            Self::Consistency { old, new } => tlog_tiles::prove_tree(new, old, reader).ok(),
            Self::Frontier { size } => reader.read_hashes(&tlog_tiles::sub_tree_index(0, size, Vec::new())).ok(),
        }
    }
}

pub fn is_included(proof: &[Hash], (position, leaf): (u64, Hash), (size, root): (u64, Hash)) -> bool {
    size < LARGEST && check_record(&proof.to_vec(), size, root, position, leaf).is_ok()
}

/// Returns whether `proof` shows that the new tree extends the old one. Each tree is a size and a root. It is false if
/// the old tree is empty.
pub fn is_consistent(proof: &[Hash], (old, old_root): (u64, Hash), (new, new_root): (u64, Hash)) -> bool {
    new < LARGEST && check_tree(&proof.to_vec(), new, new_root, old, old_root).is_ok()
}
