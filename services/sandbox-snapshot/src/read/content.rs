//! Reads a snapshot's entries with their chunks, path by path, fetching a little ahead of the reader.

use std::collections::{HashMap, VecDeque, hash_map};

use custody_runtime::{
    Error, Result,
    background::{Task, compute},
};
use custody_snapshot_format::{Entry, Extent, Piece, Weave, chunk, path};
use prost::Message;

use crate::{
    manifest::{Entries, Manifest},
    pack::fetch::fetch,
};

const PARTS_AHEAD: usize = 4;
const PART_ITEMS: usize = 4096;
const PART_ENTRY_BYTES: usize = 1 << 20;

/// What one response of a restore holds.
#[derive(Default)]
pub struct Part {
    pub entries: Vec<Entry>,
    /// The frame of a damaged chunk is empty.
    pub frames: Vec<Vec<u8>>,
}

pub struct Content {
    manifest: Manifest,
    /// The parent folders of the path that is being read, which come before `entries`.
    leading: VecDeque<Entry>,
    pub entries: Entries,
    /// The first path of each group of hard links. If this is `None`, links are not tracked, and every path gets its
    /// own data.
    first_names: Option<HashMap<u64, Vec<u8>>>,
    /// The last entry's extents that are not yet in a part.
    extents: VecDeque<Extent>,
    with_data: bool,
    ahead: VecDeque<Task<Part>>,
    weave: Weave,
}

impl Content {
    /// Reads `path` and all that it holds, giving each file its own data.
    pub fn within(manifest: &Manifest, path: &[u8]) -> Self {
        Self {
            manifest: manifest.clone(),
            leading: VecDeque::new(),
            entries: manifest.within(path),
            first_names: None,
            extents: VecDeque::new(),
            with_data: true,
            ahead: VecDeque::new(),
            weave: Weave::default(),
        }
    }

    /// Reads a tree that is to be recreated: the folders that lead to `path` come first, and hard links stay links. It
    /// counts as a use of the workspace, which restarts its idle time.
    pub async fn tree(manifest: &Manifest, path: &[u8], with_data: bool) -> Result<Self> {
        let mut content = Self { first_names: with_data.then(HashMap::new), with_data, ..Self::within(manifest, path) };
        if !path.is_empty() {
            manifest.entry(path).await?;
        }
        for folder in path::ancestors(path) {
            content.leading.push_back(manifest.entry(folder).await?);
        }
        let workspace = manifest.snapshot.workspace;
        let mut tx = workspace.begin(&manifest.service.db).await?;
        workspace.mark_used(&mut tx).await?;
        tx.commit().await?;
        Ok(content)
    }

    pub async fn next_part(&mut self) -> Result<Option<Part>> {
        while self.ahead.len() < if self.with_data { PARTS_AHEAD } else { 1 } {
            let (entries, extents) = self.plan().await?;
            if entries.is_empty() && extents.is_empty() {
                break;
            }
            self.ahead.push_back(Task::start(load(self.manifest.clone(), entries, extents)));
        }
        match self.ahead.pop_front() {
            Some(part) => part.result().await.map(Some),
            None => Ok(None),
        }
    }

    /// The next part, expanded and checked.
    pub async fn next_pieces(&mut self) -> Result<Option<Vec<Piece>>> {
        let Some(Part { entries, frames }) = self.next_part().await? else { return Ok(None) };
        let woven = self.weave.add(entries, frames).ok_or_else(|| Error::internal("a part is out of step"))?;
        compute(move || Ok(Some(woven.expand()))).await
    }

    async fn plan(&mut self) -> Result<(Vec<Entry>, Vec<Extent>)> {
        let mut entries = Vec::new();
        let mut extents = Vec::new();
        let mut entry_bytes = 0;
        let mut data_bytes = 0;
        while entries.len() + extents.len() < PART_ITEMS && entry_bytes < PART_ENTRY_BYTES {
            if let Some(next) = self.extents.front() {
                data_bytes += next.size as usize;
                if data_bytes > chunk::MOST_BYTES {
                    break;
                }
                extents.extend(self.extents.pop_front());
            } else {
                let Some(entry) = self.next_entry().await? else { break };
                if self.with_data {
                    self.extents.extend(entry.extents.iter().cloned());
                }
                entry_bytes += entry.encoded_len();
                entries.push(entry);
            }
        }
        Ok((entries, extents))
    }

    async fn next_entry(&mut self) -> Result<Option<Entry>> {
        if let Some(folder) = self.leading.pop_front() {
            return Ok(Some(folder));
        }
        let Some(mut entry) = self.entries.next().await? else { return Ok(None) };
        if let Some(first_names) = &mut self.first_names
            && self.manifest.is_shared(entry.link_group)
        {
            match first_names.entry(entry.link_group) {
                hash_map::Entry::Vacant(first) => _ = first.insert(entry.path.clone()),
                hash_map::Entry::Occupied(first) => {
                    entry.hard_link_to.clone_from(first.get());
                    entry.extents.clear();
                }
            }
        }
        Ok(Some(entry))
    }
}

async fn load(manifest: Manifest, entries: Vec<Entry>, extents: Vec<Extent>) -> Result<Part> {
    let hashes = extents.iter().map(|extent| extent.hash.clone()).collect();
    let fetched = fetch(&manifest.service, &manifest.snapshot, hashes).await?;
    let frame = |extent: &Extent| fetched.get(&extent.hash).map(|(_, frame)| frame.clone()).unwrap_or_default();
    Ok(Part { entries, frames: extents.iter().map(frame).collect() })
}
