//! Checks that the copies of a ledger have every act that restored data has missed, and repairs the fleet's own ledger
//! from them.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use custody_objects::ledger::{self, Keys};
use custody_proto::{
    date_time,
    fleet::v1::{Act, LedgerHead, LedgerSegment},
};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use object_store::{ObjectStoreExt, path::Path};
use prost::Message;

use super::{Named, Source};
use crate::{AT_ONCE, Stores, backup::Backup, restore::Basis};

const REMEDIES: &str = "A restore would then bring back what was erased, deleted or revoked since. Give --ledger-from the ledger's \
                        mirror, or the place of a newer backup. Or give --accept-ledger-loss, which each trail records";

/// What the operator offers if the fleet's own ledger is incomplete: other copies, or acceptance of the loss.
pub struct Remedies {
    pub sources: Vec<Source>,
    pub accepts_loss: bool,
}

impl Remedies {
    /// Fails unless the operator has accepted the loss.
    pub(crate) fn accept(&self, loss: &str) -> Result<()> {
        ensure!(self.accepts_loss, "nothing was restored, since {loss}. {REMEDIES}");
        Ok(())
    }
}

pub(crate) struct Survey {
    /// The ledger to replay. `None` for data of release 0.1.0, if no later release has started a ledger.
    pub keys: Option<Keys>,
    /// The copies of the ledger, with the fleet's own store first.
    pub(super) sources: Vec<Source>,
    /// The position of the last segment whose acts the restored data already has.
    pub applied: i64,
    /// The furthest head among the copies.
    head: LedgerHead,
    /// Whether the fleet's own store lacks part of the ledger.
    needs_mending: bool,
    /// Whether the data is from release 0.1.0.
    is_first_release: bool,
    /// Why the ledger cannot be shown to be complete, if it cannot.
    pub loss: Option<String>,
}

impl Survey {
    /// Examines the copies of the ledger, and changes nothing. `data` is the ledger's id and position according to the
    /// restored data, and `live` according to the database before the restore.
    pub async fn of(
        stores: &Stores,
        data: Named,
        live: Named,
        backup: Option<&Backup>,
        remedies: &Remedies,
    ) -> Result<Self> {
        let own = Source::Store(stores.ledger.clone());
        let _surveying = (stores.bars.spinner)("Checking the ledger");
        let carried = backup.map(|backup| Source::Backup(backup.clone().into()));
        let sources = Vec::from_iter([&own].into_iter().chain(&remedies.sources).chain(&carried).cloned());
        let mut id = data.id;
        for source in remedies.sources.iter().chain([&own]) {
            id = if id.is_some() { id } else { source.current().await? };
        }
        let needs_mending = !remedies.sources.is_empty();
        let keys = id.map(Keys);
        let applied = data.position;
        let is_first_release = data.id.is_none();
        let mut survey =
            Self { keys, sources, applied, head: LedgerHead::default(), needs_mending, is_first_release, loss: None };
        if let Some(keys) = keys {
            let parted = survey.part_from(keys, backup).await?;
            let known = if live.id == id { live.position.max(survey.applied) } else { survey.applied };
            let missing = survey.find_loss(keys, known, backup.filter(|_| parted.is_none()), remedies).await?;
            survey.loss = parted.or(missing);
            survey.loss.as_ref().map_or(Ok(()), |loss| remedies.accept(loss))?;
        }
        // Data of release 0.1.0 names no ledger, so we cannot prove that this ledger is the wrong one. The restore goes
        // ahead, and the trail records the possible loss.
        if is_first_release && !began_with_the_first_release(&survey.sources).await? {
            survey.loss = Some("the data is of release 0.1.0, and this ledger has nothing of that release".to_owned());
        }
        Ok(survey)
    }

    /// Returns a description of what all the copies lack, if anything. `known` is the position of a segment that is
    /// known to have been written.
    async fn find_loss(
        &mut self,
        keys: Keys,
        known: i64,
        backup: Option<&Backup>,
        remedies: &Remedies,
    ) -> Result<Option<String>> {
        let mut heads = Vec::new();
        for source in &self.sources {
            heads.push(source.head(keys).await?);
        }
        for (source, head) in remedies.sources.iter().zip(&heads[1..]) {
            // A ledger that only release 0.1.0 wrote to has no head, but is still valid for that release's data.
            if self.is_first_release
                && head.is_none()
                && began_with_the_first_release(std::slice::from_ref(source)).await?
            {
                continue;
            }
            let time =
                head.context("--ledger-from has no copy of the ledger that this data names")?.time.and_then(date_time);
            let is_newer = matches!(source, Source::Store(_)) || time > backup.map(|backup| backup.manifest.time);
            ensure!(is_newer, "the newest backup at --ledger-from is no newer than this one, so it knows no more");
        }
        self.require_one_history(keys, &heads).await?;
        for head in heads.iter().flatten() {
            let LedgerHead { epoch, mark, position, time } = self.head;
            let time = if head.mark >= mark { head.time } else { time };
            self.head = LedgerHead {
                epoch: epoch.max(head.epoch),
                mark: mark.max(head.mark),
                position: position.max(head.position),
                time,
            };
        }
        self.head.position = self.head.position.max(known);
        // The backup's own copy does not count, since it ends where the backup was made. Only the fleet's own mark is
        // compared, since a mirror's can lag behind it.
        let floor = backup.and_then(|backup| backup.manifest.ledger.as_ref()).map_or(0, |copy| copy.mark);
        let is_own_level = heads[0].is_some_and(|own| own.position >= self.head.position && own.mark >= floor);
        let is_other_level =
            heads[1..=remedies.sources.len()].iter().flatten().any(|one| one.position >= self.head.position);
        self.needs_mending |= !is_own_level;
        if !is_own_level && !is_other_level {
            let end = self.head.position;
            return Ok(Some(match (heads[0], self.sources[0].current().await?) {
                _ if !remedies.sources.is_empty() => format!("every copy of the ledger is behind its segment {end}"),
                (Some(_), _) => {
                    "the fleet's ledger is behind what the backup or the database has seen of it".to_owned()
                }
                (None, Some(_)) => {
                    format!("the fleet's ledger is a foreign one, and not {}, which this data names", keys.0)
                }
                (None, None) => "the fleet's ledger is missing".to_owned(),
            }));
        }
        let holders = stream::iter(self.applied + 1..=self.head.position)
            .map(async |at| anyhow::Ok((at, holder(&self.sources, &keys.segment(at)).await?)));
        let mut holders = holders.buffered(AT_ONCE);
        while let Some((at, holder)) = holders.try_next().await? {
            self.needs_mending |= holder != Some(0);
            if holder.is_none() {
                return Ok(Some(format!("no copy of the ledger has its segment {at}")));
            }
        }
        Ok(None)
    }

    pub fn basis(&self) -> Basis {
        let known_until = self.head.time.and_then(date_time).filter(|_| self.needs_mending && !self.is_first_release);
        Basis { loss: self.loss.clone(), known_until, is_first_release: self.is_first_release }
    }

    /// Copies what the fleet's store lacks of the ledger, and makes that ledger the current one. A segment that no copy
    /// has is written as an empty one.
    pub async fn mend(&self, stores: &Stores) -> Result<()> {
        let put = async |key: &Path, bytes: Vec<u8>| {
            stores.ledger.put(key, bytes.into()).await.map(drop).context("cannot write to the ledger")
        };
        let copy = async |key: Path, is_needed: bool| match holder(&self.sources, &key).await? {
            Some(0) => Ok(()),
            None if !is_needed => Ok(()),
            _ => put(&key, self.get(&key).await?.unwrap_or_default()).await,
        };
        if self.needs_mending {
            for key in self.all_in(&ledger::first_erasures()).await?.into_iter().chain([ledger::first_head()]) {
                copy(key, false).await?;
            }
        }
        let Some(keys) = self.keys else { return Ok(()) };
        if self.needs_mending {
            let copying = (stores.bars.count)("Copying the ledger", self.head.position as usize);
            let segments = stream::iter(1..=self.head.position).map(|at| copy(keys.segment(at), at > self.applied));
            segments.buffer_unordered(AT_ONCE).map_ok(|()| copying.inc(1)).try_collect::<()>().await?;
            for key in self.all_in(&keys.backups()).await? {
                copy(key, false).await?;
            }
            put(&keys.head(), self.head.encode_to_vec()).await?;
        }
        for source in &self.sources {
            if let Source::Backup(backup) = source {
                super::register_place(stores, keys, &backup.place).await?;
            }
        }
        put(&ledger::current(), keys.0.to_string().into()).await
    }

    /// Streams each act that the data may have missed, in order, and then those of `waiting`, which have not reached
    /// the ledger yet.
    pub fn acts(&self, waiting: Vec<Vec<u8>>) -> impl Stream<Item = Result<Act>> {
        let first = stream::once(async { self.all_in(&ledger::first_erasures()).await.map(stream::iter) });
        let first = first
            .map_ok(|keys| keys.map(anyhow::Ok))
            .try_flatten()
            .and_then(async |key| Ok(ledger::first_erasure(&self.get(&key).await?.unwrap_or_default())?));
        let keys = self
            .keys
            .into_iter()
            .flat_map(|keys| (self.applied + 1..=self.head.position).map(move |at| keys.segment(at)));
        let segments = stream::iter(keys).map(async |key| {
            let bytes = self.get(&key).await?.unwrap_or_default();
            let segment = LedgerSegment::decode(&bytes[..]).with_context(|| format!("{key} is damaged"))?;
            anyhow::Ok(stream::iter(segment.acts).map(Ok))
        });
        let later = segments.buffered(AT_ONCE).try_flatten().chain(stream::iter(waiting).map(Ok));
        first.chain(later.and_then(async |act| Act::decode(&act[..]).context("an act of the ledger is damaged")))
    }

    async fn get(&self, key: &Path) -> Result<Option<Vec<u8>>> {
        for source in &self.sources {
            if let Some(bytes) = source.get(key).await? {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    async fn all_in(&self, folder: &Path) -> Result<BTreeSet<Path>> {
        let mut all = BTreeSet::new();
        for source in &self.sources {
            all.extend(source.list(folder).await?);
        }
        Ok(all)
    }
}

async fn began_with_the_first_release(sources: &[Source]) -> Result<bool> {
    for source in sources {
        if source.has(&ledger::first_head()).await? || !source.list(&ledger::first_erasures()).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Returns the index of the first source that has `key`.
async fn holder(sources: &[Source], key: &Path) -> Result<Option<usize>> {
    for (at, source) in sources.iter().enumerate() {
        if source.has(key).await? {
            return Ok(Some(at));
        }
    }
    Ok(None)
}
