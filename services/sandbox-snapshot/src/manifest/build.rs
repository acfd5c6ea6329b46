//! Builds a manifest from entries as they come, holding one block at a time.

use std::{
    collections::{BTreeSet, HashSet},
    mem,
};

use custody_snapshot_format::{Entry, Shape, chunk, data_bytes};
use prost::Message;

use super::{Block, BlockReference, Root};

const LEAST_ENTRIES: usize = 128;
const FULL_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Builder {
    shape: Shape,
    block: Block,
    block_bytes: usize,
    blocks: Vec<BlockReference>,
    groups: HashSet<u64>,
    shared_groups: BTreeSet<u64>,
    /// The number of entries so far, including the top folder.
    pub count: u64,
    pub data_bytes: u64,
    /// Blocks that are complete, for the owner to take and store.
    pub finished: Vec<(chunk::Hash, Vec<u8>)>,
}

impl Builder {
    /// Adds the next entry. An error is the rest of a sentence that starts with the entry's name.
    pub fn add(&mut self, entry: Entry) -> Result<(), &'static str> {
        self.shape.admit(&entry)?;
        if !entry.hard_link_to.is_empty() {
            return Err("has `hard_link_to`, which only a restore sends");
        }
        if entry.link_group != 0 && !self.groups.insert(entry.link_group) {
            self.shared_groups.insert(entry.link_group);
        }
        self.count += 1;
        self.data_bytes += data_bytes(&entry);
        self.block_bytes += entry.encoded_len();
        // The hash of a path decides where a block ends, so a new file changes only the blocks around it.
        let ends_block = self.block.entries.len() + 1 >= LEAST_ENTRIES && chunk::hash(&entry.path)[0] < 2;
        self.block.entries.push(entry);
        if ends_block || self.block_bytes >= FULL_BYTES {
            self.end_block();
        }
        Ok(())
    }

    /// Finishes the last block and the root, and returns the root's hash.
    pub fn finish(&mut self) -> chunk::Hash {
        self.end_block();
        let shared_groups = mem::take(&mut self.shared_groups).into_iter().collect();
        let bytes = Root { blocks: mem::take(&mut self.blocks), shared_groups }.encode_to_vec();
        let hash = chunk::hash(&bytes);
        self.finished.push((hash, bytes));
        hash
    }

    fn end_block(&mut self) {
        let block = mem::take(&mut self.block);
        let Some(first) = block.entries.first() else { return };
        let bytes = block.encode_to_vec();
        let hash = chunk::hash(&bytes);
        self.blocks.push(BlockReference {
            first_path: first.path.clone(),
            hash: hash.to_vec(),
            size: bytes.len() as u32,
        });
        self.finished.push((hash, bytes));
        self.block_bytes = 0;
    }
}
