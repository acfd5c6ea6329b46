//! Turns a restore's entries and frames back into one sequence.

use std::collections::VecDeque;

use crate::{Entry, Extent, chunk};

pub enum Piece {
    /// A `Data` follows for each of its extents.
    Entry(Entry),
    /// `None` if the chunk is damaged.
    Data { offset: u64, bytes: Option<Vec<u8>> },
}

#[derive(Default)]
pub struct Weave {
    /// Of the last entry: those whose frames have not come.
    awaited: VecDeque<Extent>,
}

/// Pieces that are still compressed, so that another thread can expand them.
pub struct Woven(Vec<Step>);

enum Step {
    Entry(Entry),
    Frame(Extent, Vec<u8>),
}

impl Weave {
    /// Takes one response. `None` if its frames are not those of its entries.
    pub fn add(&mut self, entries: Vec<Entry>, frames: Vec<Vec<u8>>) -> Option<Woven> {
        let (mut entries, mut frames, mut steps) = (entries.into_iter(), frames.into_iter(), Vec::new());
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
    /// Checks each chunk against its extent.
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
