//! Reads a manifest's entries starting at any path, a few blocks at a time.

use std::{collections::VecDeque, sync::Arc, vec};

use custody_runtime::{Error, Reason, Result};
use custody_snapshot_format::{Entry, chunk, path};
use prost::Message;

use super::{Block, FORMAT, Root};
use crate::{
    Snapshots,
    pack::fetch::{Frames, fetch},
    snapshot::{self, Snapshot},
};

const MOST_FETCHED_BYTES: u32 = 1 << 20;

#[derive(Clone)]
pub struct Manifest {
    pub service: Snapshots,
    pub snapshot: Snapshot,
    root: Arc<Root>,
}

impl Manifest {
    pub async fn open(service: &Snapshots, snapshot: Snapshot) -> Result<Self> {
        if snapshot.format != FORMAT {
            return Err(Error::internal("a snapshot is in a later release's format"));
        }
        let frames = fetch(service, &snapshot, vec![snapshot.root.clone()]).await?;
        let root = decode(&frames, &snapshot.root).ok_or_else(snapshot::damaged)?;
        Ok(Self { service: service.clone(), snapshot, root: Arc::new(root) })
    }

    pub fn is_shared(&self, link_group: u64) -> bool {
        self.root.shared_groups.binary_search(&link_group).is_ok()
    }

    pub async fn entry(&self, path: &[u8]) -> Result<Entry> {
        let remedy = "the snapshot has nothing at this path; give it from the snapshot's top, and through no link";
        self.within(path).next().await?.ok_or_else(|| Error::new(Reason::PathNotFound, remedy))
    }

    /// Returns the entries of `folder` and of all that it holds.
    pub fn within(&self, folder: &[u8]) -> Entries {
        self.resume(folder, None)
    }

    /// Returns the entries of `folder` and of all that it holds, starting after the path `after`.
    pub fn resume(&self, folder: &[u8], after: Option<&[u8]>) -> Entries {
        let after = after.filter(|after| path::order(after, folder).is_ge());
        let start = after.unwrap_or(folder);
        let later = self.root.blocks.partition_point(|block| path::order(&block.first_path, start).is_le());
        Entries {
            manifest: self.clone(),
            folder: folder.to_vec(),
            after: after.map(<[u8]>::to_vec),
            next_block: later.saturating_sub(1),
            stride: 1,
            fetched: VecDeque::new(),
            frames: Frames::new(),
            block: Vec::new().into_iter(),
            unreadable_from: None,
        }
    }
}

pub struct Entries {
    manifest: Manifest,
    folder: Vec<u8>,
    after: Option<Vec<u8>>,
    next_block: usize,
    /// How many blocks to fetch next. It grows, so that a single lookup reads little and a long scan makes few
    /// requests.
    stride: usize,
    fetched: VecDeque<usize>,
    frames: Frames,
    block: vec::IntoIter<Entry>,
    /// If this is set, a damaged block is passed over, and its first path goes here.
    pub unreadable_from: Option<Vec<Vec<u8>>>,
}

impl Entries {
    pub async fn next(&mut self) -> Result<Option<Entry>> {
        loop {
            let is_new =
                |entry: &Entry| self.after.as_ref().is_none_or(|after| path::order(&entry.path, after).is_gt());
            if let Some(entry) = self.block.find(|entry| path::is_within(&entry.path, &self.folder) && is_new(entry)) {
                return Ok(Some(entry));
            }
            if self.fetched.is_empty() {
                self.fetch().await?;
            }
            let Some(position) = self.fetched.pop_front() else { return Ok(None) };
            let reference = &self.manifest.root.blocks[position];
            match (decode::<Block>(&self.frames, &reference.hash), &mut self.unreadable_from) {
                (Some(block), _) => self.block = block.entries.into_iter(),
                (None, Some(paths)) => paths.push(reference.first_path.clone()),
                (None, None) => return Err(snapshot::damaged()),
            }
        }
    }

    async fn fetch(&mut self) -> Result<()> {
        let mut hashes = Vec::new();
        let mut bytes = 0;
        for block in self.manifest.root.blocks[self.next_block..].iter().take(self.stride) {
            let first = &block.first_path;
            let is_past = path::order(first, &self.folder).is_gt() && !path::is_within(first, &self.folder);
            if is_past || bytes >= MOST_FETCHED_BYTES {
                break;
            }
            hashes.push(block.hash.clone());
            bytes += block.size;
        }
        self.fetched.extend(self.next_block..self.next_block + hashes.len());
        self.next_block += hashes.len();
        self.stride = self.stride.saturating_mul(4);
        self.frames = fetch(&self.manifest.service, &self.manifest.snapshot, hashes).await?;
        Ok(())
    }
}

fn decode<M: Message + Default>(frames: &Frames, hash: &[u8]) -> Option<M> {
    let (size, frame) = frames.get(hash)?;
    M::decode(&chunk::expand(frame, *size, hash)?[..]).ok()
}
