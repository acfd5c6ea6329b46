//! Sorts more records than would fit in memory uncompressed, by merging sorted runs of small zstd blocks.

use std::{cmp::Ordering, collections::BinaryHeap, io::Cursor, iter, mem, ops::Range};

use custody_snapshot_format::{Entry, chunk, path};
use prost::{Message, bytes::Buf};

/// The size of a block. A larger record has a block to itself, so finding a small one never decompresses a large one.
const BLOCK_BYTES: usize = 16 * 1024;

#[derive(Clone, Message)]
pub struct Record {
    /// The member's number.
    #[prost(uint64, tag = 1)]
    pub number: u64,
    /// For a hard link, the number of the member that holds the file's data.
    #[prost(uint64, optional, tag = 2)]
    pub origin: Option<u64>,
    #[prost(message, required, tag = 3)]
    pub entry: Entry,
}

impl Record {
    /// Estimates the memory that the decoded record takes, including the allocator's overhead.
    pub fn memory_bytes(&self) -> usize {
        512 + self.entry.path.len() + self.entry.link_target.len() + self.entry.extents.len() * 112
    }

    /// Compares by path, and then puts the latest first.
    fn order(&self, other: &Self) -> Ordering {
        path::order(&self.entry.path, &other.entry.path).then(other.number.cmp(&self.number))
    }

    fn unpack(bytes: impl Buf) -> Self {
        Self::decode_length_delimited(bytes).expect("the record was encoded here")
    }
}

#[derive(Default)]
struct Block {
    frame: Box<[u8]>,
    size: usize,
}

impl Block {
    fn expand(&self) -> Vec<u8> {
        zstd::bulk::decompress(&self.frame, self.size).expect("the block was compressed here")
    }
}

#[derive(Default)]
pub struct Runs {
    blocks: Vec<Block>,
    runs: Vec<Range<usize>>,
    memory_bytes: usize,
}

impl Runs {
    /// Adds a sorted run with the latest record of each path, and calls `placed` with each one's block and offset.
    pub fn add(&mut self, mut records: Vec<Record>, mut placed: impl FnMut(&[u8], u32, u16)) {
        records.sort_unstable_by(Record::order);
        records.dedup_by(|one, other| one.entry.path == other.entry.path);
        // The merge holds one block and one record of every run at once.
        self.memory_bytes += BLOCK_BYTES + records.iter().map(Record::memory_bytes).max().unwrap_or(0);
        let first = self.blocks.len();
        let mut bytes = Vec::new();
        for record in records {
            let encoded = record.encode_length_delimited_to_vec();
            if bytes.len() + encoded.len() > BLOCK_BYTES {
                self.end_block(&mut bytes);
            }
            placed(&record.entry.path, self.blocks.len() as u32, bytes.len() as u16);
            bytes.extend(encoded);
        }
        self.end_block(&mut bytes);
        self.runs.push(first..self.blocks.len());
    }

    pub fn get(&self, block: u32, offset: u16) -> Record {
        Record::unpack(&self.blocks[block as usize].expand()[offset.into()..])
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// The latest record of each path, in manifest order. Blocks are freed as it goes.
    pub fn merge(self) -> impl Iterator<Item = Record> + Send {
        let Self { mut blocks, runs, .. } = self;
        let mut heads: BinaryHeap<_> =
            runs.into_iter().filter_map(|run| Head::next(Cursor::default(), run, &mut blocks)).collect();
        let mut last = None;
        iter::from_fn(move || {
            let Head { record, bytes, rest } = heads.pop()?;
            heads.extend(Head::next(bytes, rest, &mut blocks));
            Some(record)
        })
        .filter(move |record| last.replace(record.entry.path.clone()).is_none_or(|last| last != record.entry.path))
    }

    fn end_block(&mut self, bytes: &mut Vec<u8>) {
        if !bytes.is_empty() {
            let frame: Box<[u8]> = chunk::compress(bytes).as_slice().into();
            self.memory_bytes += frame.len() + 2 * size_of::<Block>();
            self.blocks.push(Block { frame, size: bytes.len() });
            bytes.clear();
        }
    }
}

/// The next record of a sorted run, and what follows it. Its ordering is reversed, so that the max-heap gives the
/// earliest record first.
struct Head {
    record: Record,
    bytes: Cursor<Vec<u8>>,
    rest: Range<usize>,
}

impl Head {
    fn next(mut bytes: Cursor<Vec<u8>>, mut rest: Range<usize>, blocks: &mut [Block]) -> Option<Self> {
        if !bytes.has_remaining() {
            bytes = Cursor::new(mem::take(&mut blocks[rest.next()?]).expand());
        }
        let record = Record::unpack(&mut bytes);
        Some(Self { record, bytes: if bytes.has_remaining() { bytes } else { Cursor::default() }, rest })
    }
}

impl Ord for Head {
    fn cmp(&self, other: &Self) -> Ordering {
        other.record.order(&self.record)
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}
