//! Copies the ledger to a second store. The mirror's head is written last, so it never claims a segment that it lacks.

use std::{collections::BTreeSet, time::Duration};

use custody_objects::{
    Objects, Path,
    ledger::{self, Keys},
};
use custody_proto::fleet::v1 as fleet;
use custody_runtime::{
    Error, Result,
    background::{Job, rest},
    store::epoch,
};
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message;

use super::{
    Ledger,
    ledger::{AT_ONCE, read},
};

const BETWEEN_LOOKS: Duration = Duration::from_millis(250);
/// The most segments copied in one round, so that a mirror which is far behind saves its progress.
const MOST_SEGMENTS: i64 = 1000;

/// The ways in which a mirror can have acts that the ledger lacks. Such a mirror is no longer written to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Conflict {
    Ahead,
    Parted,
}

impl Conflict {
    pub fn cause(self) -> &'static str {
        match self {
            Self::Ahead => "the ledger is behind its mirror, so it has been restored or damaged",
            Self::Parted => {
                "the mirror has other acts under the ledger's numbers, since the fleet once went on without them"
            }
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Ahead => {
                "run `custody restore --in-place` with --ledger-from the mirror. To do without what only it has, \
                 give `[service.ledger_mirror]` a new, empty place"
            }
            Self::Parted => "give `[service.ledger_mirror]` a new, empty place; this one is no longer written",
        }
    }
}

/// The job that copies the ledger to its mirror.
pub struct Mirror {
    ledger: Ledger,
    copy: Objects,
    /// The value of the database's counter `mark` (see the `ledger` module) when the mirror was last up to date.
    mark: Option<i64>,
    /// The records of backups that were complete when they were copied, and so will not change.
    settled: BTreeSet<Path>,
}

impl Job for Mirror {
    const NAME: &'static str = "ledger mirror";

    async fn round(&mut self) -> Result<()> {
        epoch::known().await;
        let own = self.ledger.own().await?;
        let Some(keys) = own.ledger_id.map(Keys).filter(|_| self.mark != Some(own.mark)) else {
            return rest(BETWEEN_LOOKS).await;
        };
        let copied = read::<fleet::LedgerHead>(&self.copy, &keys.head()).await?;
        let from = copied.map_or(0, |head| head.position);
        if let Some(conflict) = self.ledger.conflict_with(&self.copy, keys, from).await? {
            return Err(Error::internal(conflict.cause()));
        }
        let position = own.position.min(from + MOST_SEGMENTS).max(from);
        self.copy_all((from + 1..=position).map(|at| keys.segment(at)).collect()).await?;
        if self.mark.is_none() {
            let mut first = self.ledger.objects.list(&ledger::first_erasures()).await?;
            first.extend(self.ledger.objects.get(&ledger::first_head()).await?.map(|_| ledger::first_head()));
            self.copy_all(first).await?;
        }
        let time = Some(custody_proto::timestamp(chrono::Utc::now()));
        let head = fleet::LedgerHead { epoch: own.epoch, mark: own.mark, position, time };
        self.copy.put(&keys.head(), head.encode_to_vec()).await?;
        // Never overwrite the mirror's object `current`, which names the ledger that a database with no ledger id
        // adopts. A new fleet can be given a lost fleet's mirror, and a backup from release 0.1.0 must still find the
        // lost fleet's ledger.
        if copied.is_none() && self.copy.get(&ledger::current()).await?.is_none() {
            self.copy.put(&ledger::current(), keys.0.to_string().into()).await?;
        }
        self.copy_backups(keys).await?;
        self.mark = Some(own.mark).filter(|_| position >= own.position);
        Ok(())
    }
}

impl Mirror {
    pub fn new(ledger: &Ledger) -> Option<Self> {
        Some(Self { ledger: ledger.clone(), copy: ledger.mirror.clone()?, mark: None, settled: BTreeSet::new() })
    }

    async fn copy_all(&self, keys: Vec<Path>) -> Result<()> {
        let copy = |key: Path| async move {
            let bytes = self.ledger.objects.get(&key).await?.ok_or_else(|| Error::internal(super::recover::GAP))?;
            self.copy.put(&key, bytes).await
        };
        stream::iter(keys).map(copy).buffer_unordered(AT_ONCE).try_collect().await
    }

    async fn copy_backups(&mut self, keys: Keys) -> Result<()> {
        let folder = keys.backups();
        let (own, copied) = tokio::try_join!(self.ledger.objects.list(&folder), self.copy.list(&folder))?;
        for key in &own {
            if !self.settled.contains(key)
                && let Some(record) = read::<fleet::BackupRecord>(&self.ledger.objects, key).await?
            {
                self.copy.put(key, record.encode_to_vec()).await?;
                self.settled.extend(record.complete.then(|| key.clone()));
            }
        }
        for key in copied.iter().filter(|key| !own.contains(key)) {
            self.copy.remove_any_time(key).await?;
        }
        Ok(())
    }
}

impl Ledger {
    pub(super) async fn is_behind_its_mirror(&self) -> Result<bool> {
        let (Some(mirror), Some(id)) = (&self.mirror, self.own().await?.ledger_id) else { return Ok(false) };
        let copied = read::<fleet::LedgerHead>(mirror, &Keys(id).head()).await?.unwrap_or_default().position;
        Ok(self.conflict_with(mirror, Keys(id), copied).await? == Some(Conflict::Ahead))
    }

    /// Compares the mirror's last segment, whose number is `copied`, with the ledger's.
    pub(super) async fn conflict_with(&self, mirror: &Objects, keys: Keys, copied: i64) -> Result<Option<Conflict>> {
        let last = keys.segment(copied);
        Ok(match tokio::try_join!(self.objects.get(&last), mirror.get(&last))? {
            (None, _) if copied > 0 => Some(Conflict::Ahead),
            (own, theirs) => Some(Conflict::Parted).filter(|_| own != theirs),
        })
    }
}
