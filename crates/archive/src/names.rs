//! Tracks the latest member for each path so far, to count names and to resolve hard links.

use std::{collections::BTreeMap, mem};

use custody_snapshot_format::{EntryKind, chunk, path};

use crate::runs::{Record, Runs};

const RUN_BYTES: usize = 8 * 1024 * 1024;
/// The estimated memory of one key and its `Place`, in a B-tree whose nodes are about two thirds full.
const PLACE_BYTES: usize = 34;

/// The start of a path's hash.
type Key = [u8; 12];

#[derive(Clone, Copy)]
enum Place {
    /// The path is counted but has no member yet, as for an implied folder.
    Counted,
    Skipped,
    Pending(u32),
    Packed {
        block: u32,
        offset: u16,
    },
}

pub enum Found {
    Nothing,
    Skipped,
    Kept(Box<Record>),
}

#[derive(Default)]
pub struct Names {
    places: BTreeMap<Key, Place>,
    count: u64,
    /// The records that are not yet in a sorted run.
    pending: Vec<Record>,
    pending_bytes: usize,
    runs: Runs,
}

impl Names {
    /// Counts `path` and the folders that lead to it, where they are new. Returns the total.
    pub fn count(&mut self, mut path: &[u8]) -> u64 {
        while !path.is_empty() {
            let key = key(path);
            if !matches!(self.places.get(&key), None | Some(Place::Skipped)) {
                break;
            }
            self.places.insert(key, Place::Counted);
            self.count += 1;
            (path, _) = path::split(path);
        }
        self.count
    }

    /// Stores a record. One with an unspecified kind stands for a skipped member, and hides any earlier record of its
    /// path.
    pub fn put(&mut self, record: Record) {
        let is_skipped = record.entry.kind() == EntryKind::Unspecified;
        let place = if is_skipped { Place::Skipped } else { Place::Pending(self.pending.len() as u32) };
        self.places.insert(key(&record.entry.path), place);
        self.pending_bytes += record.memory_bytes();
        self.pending.push(record);
        if self.pending_bytes >= RUN_BYTES {
            self.pack();
        }
    }

    pub fn find(&self, path: &[u8]) -> Found {
        match self.places.get(&key(path)) {
            None | Some(Place::Counted) => Found::Nothing,
            Some(Place::Skipped) => Found::Skipped,
            Some(&Place::Pending(index)) => Found::Kept(self.pending[index as usize].clone().into()),
            Some(&Place::Packed { block, offset }) => Found::Kept(self.runs.get(block, offset).into()),
        }
    }

    pub fn memory_bytes(&self) -> usize {
        self.places.len() * PLACE_BYTES + self.pending_bytes + self.runs.memory_bytes()
    }

    pub fn into_runs(mut self) -> Runs {
        self.runs.add(self.pending, |_, _, _| {});
        self.runs
    }

    fn pack(&mut self) {
        self.pending_bytes = 0;
        self.runs.add(mem::take(&mut self.pending), |path, block, offset| {
            if let Some(place @ Place::Pending(_)) = self.places.get_mut(&key(path)) {
                *place = Place::Packed { block, offset };
            }
        });
    }
}

fn key(path: &[u8]) -> Key {
    let hash = chunk::hash(path);
    std::array::from_fn(|index| hash[index])
}
