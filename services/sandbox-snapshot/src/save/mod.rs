//! A save, from its first chunk to its snapshot. A visible manifest names only chunks that exist.
//!
//! Chunks come from a client that cut them (`chunked`), or from an archive (`archive`).

pub mod archive;
pub mod chunked;
mod header;
mod lease;
mod publish;

use std::{collections::VecDeque, mem};

use custody_runtime::{
    Error, Reason, Result,
    background::{Task, compute},
};
use custody_snapshot_format::{Entry, chunk::Hash};

use self::{header::Header, lease::Lease};
use crate::{
    Snapshots, manifest,
    pack::{Pack, Sealed},
    snapshot::Snapshot,
};

const PACKS_IN_FLIGHT: usize = 2;
const NAMES_AT_ONCE: usize = 8192;
const BLOCKS_BYTES: usize = 2 << 20;

/// A chunk that the manifest names, and its size.
type Named = (Vec<u8>, u32);

struct Save {
    service: Snapshots,
    header: Header,
    lease: Lease,
    manifest: manifest::Builder,
    data: PackQueue,
    /// The manifest's blocks go in packs of their own, since every save replaces most of them.
    blocks: PackQueue,
    added_bytes: u64,
}

/// Packs that are being uploaded to the object store. Each is queued with a list of the chunks that the manifest has
/// referred to so far. Those chunks can be checked for existence once that pack is stored.
#[derive(Default)]
struct PackQueue {
    pack: Pack,
    named: Vec<Named>,
    in_flight: VecDeque<(Task<u64>, Vec<Named>)>,
}

impl PackQueue {
    /// Sends off the open pack, and waits until at most `keep` are in flight. Returns the bytes stored.
    async fn flush(&mut self, lease: &Lease, keep: usize) -> Result<u64> {
        let task = Task::start(lease.clone().store(mem::take(&mut self.pack)));
        self.in_flight.push_back((task, mem::take(&mut self.named)));
        let mut stored = 0;
        while self.in_flight.len() > keep {
            let Some((task, named)) = self.in_flight.pop_front() else { break };
            stored += task.result().await?;
            lease.name(named).await?;
        }
        Ok(stored)
    }

    async fn add(&mut self, lease: &Lease, chunks: Vec<Sealed>) -> Result<u64> {
        let mut stored = 0;
        for chunk in chunks {
            self.pack.add(chunk);
            if self.pack.is_full() {
                stored += self.flush(lease, PACKS_IN_FLIGHT).await?;
            }
        }
        Ok(stored)
    }
}

impl Save {
    async fn begin(service: &Snapshots, header: Header) -> Result<Self> {
        Ok(Self {
            service: service.clone(),
            lease: Lease::begin(service, &header).await?,
            header,
            manifest: Default::default(),
            data: PackQueue::default(),
            blocks: PackQueue::default(),
            added_bytes: 0,
        })
    }

    async fn add_chunks(&mut self, chunks: Vec<Sealed>) -> Result<()> {
        self.added_bytes += self.data.add(&self.lease, chunks).await?;
        Ok(())
    }

    /// Adds entries to the manifest. Their chunks must have been added before, or be in the workspace already.
    async fn add_entries(&mut self, entries: Vec<Entry>) -> Result<()> {
        for entry in entries {
            self.data.named.extend(entry.extents.iter().map(|extent| (extent.hash.clone(), extent.size)));
            let number = self.manifest.count;
            self.manifest.add(entry).map_err(|problem| Error::invalid(format!("entries[{number}]"), problem))?;
            self.service.settings.quota.check_snapshot(self.manifest.count - 1, self.manifest.data_bytes)?;
        }
        if self.data.named.len() >= NAMES_AT_ONCE {
            self.added_bytes += self.data.flush(&self.lease, PACKS_IN_FLIGHT).await?;
        }
        if self.manifest.finished.iter().map(|(_, block)| block.len()).sum::<usize>() >= BLOCKS_BYTES {
            self.add_blocks().await?;
        }
        Ok(())
    }

    async fn add_blocks(&mut self) -> Result<()> {
        let blocks = mem::take(&mut self.manifest.finished);
        let named: Vec<_> = blocks.iter().map(|(hash, block)| (hash.to_vec(), block.len() as u32)).collect();
        let missing = self.seal_missing(blocks).await?;
        self.added_bytes += self.blocks.add(&self.lease, missing).await?;
        self.blocks.named.extend(named);
        Ok(())
    }

    /// Takes chunks that this service cut itself, and compresses those that the workspace does not have yet.
    async fn seal_missing(&self, chunks: Vec<(Hash, Vec<u8>)>) -> Result<Vec<Sealed>> {
        let hashes: Vec<_> = chunks.iter().map(|(hash, _)| hash.to_vec()).collect();
        let wanted = self.lease.offer(&hashes).await?;
        let seal = move |position: u32| Sealed::compress(chunks[position as usize].0, &chunks[position as usize].1);
        compute(move || Ok(wanted.into_iter().map(seal).collect())).await
    }

    async fn finish(&mut self, archive_digest: Option<Hash>) -> Result<Snapshot> {
        if self.manifest.count == 0 {
            return Err(Error::invalid("entries", "must hold at least the top folder"));
        }
        self.added_bytes += self.data.flush(&self.lease, 0).await?;
        let root = self.manifest.finish();
        self.add_blocks().await?;
        self.added_bytes += self.blocks.flush(&self.lease, 0).await?;
        publish::publish(self, root, archive_digest).await
    }

    /// Ends a save that has failed. If a retry could succeed, the chunks that have arrived are kept, and otherwise they
    /// are freed at once. If this step itself fails, the collector cleans up when the save's lease ends.
    async fn give_up(mut self, cause: &Error) {
        use Reason::{
            ArchiveInvalid, ConversationNotFound, FieldInvalid, LimitExceeded, MemberSuspended, QuotaExceeded,
        };
        let _ = match cause.reason() {
            ArchiveInvalid | ConversationNotFound | FieldInvalid | LimitExceeded | MemberSuspended | QuotaExceeded => {
                self.lease.end().await
            }
            _ => self.lease.store(mem::take(&mut self.data.pack)).await.map(drop),
        };
    }
}
