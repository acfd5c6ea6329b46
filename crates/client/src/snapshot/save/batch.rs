//! Gathers what the walk finds into batches, each of which is one offer and one upload.

use std::{io, mem};

use custody_snapshot_format::{Entry, Recent, chunk::Hash};
use tokio::sync::mpsc;

const FULL_BYTES: usize = 2 << 20;
const FULL_ITEMS: usize = 4096;

#[derive(Default)]
pub struct Batch {
    pub chunks: Vec<(Hash, Vec<u8>)>,
    pub entries: Vec<Entry>,
}

pub struct Batcher {
    sender: mpsc::Sender<Batch>,
    recent: Recent,
    batch: Batch,
    bytes: usize,
    items: usize,
}

impl Batcher {
    pub fn new(sender: mpsc::Sender<Batch>) -> Self {
        Self { sender, recent: Recent::default(), batch: Batch::default(), bytes: 0, items: 0 }
    }

    pub fn chunk(&mut self, hash: Hash, data: &[u8]) -> io::Result<()> {
        if self.recent.insert(hash) {
            self.batch.chunks.push((hash, data.to_vec()));
        }
        // A duplicate chunk counts too, so that batches keep flowing and a long series of duplicates does not look like
        // a stall.
        self.count(data.len(), 1)
    }

    pub fn entry(&mut self, entry: Entry) -> io::Result<()> {
        let bytes = entry.path.len() + entry.link_target.len();
        let items = 1 + entry.extents.len();
        self.batch.entries.push(entry);
        self.count(bytes, items)
    }

    fn count(&mut self, bytes: usize, items: usize) -> io::Result<()> {
        (self.bytes, self.items) = (self.bytes + bytes, self.items + items);
        if self.bytes >= FULL_BYTES || self.items >= FULL_ITEMS { self.flush() } else { Ok(()) }
    }

    /// Sends the batch. It fails only if the save has already ended, and then nobody reads the error.
    pub fn flush(&mut self) -> io::Result<()> {
        (self.bytes, self.items) = (0, 0);
        self.sender.blocking_send(mem::take(&mut self.batch)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}
