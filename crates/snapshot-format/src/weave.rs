//! Interleaves a restore's entries and compressed frames back into one sequence.

use std::collections::VecDeque;

use crate::{Entry, Extent, chunk};

pub enum Piece {
    /// An entry, which is followed by a `Data` for each of its extents.
    Entry(Entry),
    /// One chunk of the last entry. `bytes` is `None` if the chunk is damaged.
    Data { offset: u64, bytes: Option<Vec<u8>> },
}

#[derive(Default)]
pub struct Weave {
    /// The extents of the last entry whose frames have not arrived yet.
    awaited: VecDeque<Extent>,
}

/// Pieces that are still compressed, so that another thread can expand them.
pub struct Woven(Vec<Step>);

enum Step {
    Entry(Entry),
    Frame(Extent, Vec<u8>),
}

impl Weave {
    /// Adds one response. Returns `None` if its frames do not match its entries.
    pub fn add(&mut self, entries: Vec<Entry>, frames: Vec<Vec<u8>>) -> Option<Woven> {
        let mut entries = entries.into_iter();
        let mut frames = frames.into_iter();
        let mut steps = Vec::new();
        loop {
            if self.awaited.is_empty() {
                let Some(entry) = entries.next() else { break };
                self.awaited.extend(entry.extents.iter().cloned());
                steps.push(Step::Entry(entry));
            } else {
                let Some(frame) = frames.next() else { break };
                steps.push(Step::Frame(self.awaited.pop_front()?, frame));
            }
        }
        (entries.len() + frames.len() == 0).then_some(Woven(steps))
    }

    pub fn is_complete(&self) -> bool {
        self.awaited.is_empty()
    }
}

impl Woven {
    /// Decompresses each chunk, and checks it against its extent.
    pub fn expand(self) -> Vec<Piece> {
        let expand = |step| match step {
            Step::Entry(entry) => Piece::Entry(entry),
            Step::Frame(Extent { offset, size, hash }, frame) => {
                Piece::Data { offset, bytes: chunk::expand(&frame, size, &hash) }
            }
        };
        self.0.into_iter().map(expand).collect()
    }
}
