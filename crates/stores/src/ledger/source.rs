//! Somewhere that has a copy of a ledger: a fleet's store, a mirror, or a backup.

use anyhow::{Context, Result};
use custody_objects::ledger::{self, Keys};
use custody_proto::{fleet::v1::LedgerHead, timestamp};
use futures::TryStreamExt;
use object_store::path::Path;
use prost::Message;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{
    Store,
    backup::{Backup, Identities, List, Place},
    keys,
};

#[derive(Clone)]
pub enum Source {
    Store(Store),
    Backup(Box<Backup>),
}

impl Source {
    /// Returns the newest backup in the place as a source or, if it has no backup, the place itself as a store.
    pub async fn at(place: Place, identities: &Identities) -> Result<Self> {
        let newest = place.backups(identities).await?.into_iter().next();
        Ok(newest.map_or(Self::Store(place.store), |backup| Self::Backup(backup.into())))
    }

    /// Returns the id of the ledger that the source's fleet was using.
    pub(crate) async fn current(&self) -> Result<Option<Uuid>> {
        match self {
            Self::Backup(backup) => Ok(backup.manifest.ledger.as_ref().map(|copy| copy.id)),
            Self::Store(store) => {
                let found = keys::get(&**store, &ledger::current()).await?;
                found.map(|id| Uuid::try_parse_ascii(id.trim_ascii())).transpose().context("ledger/current is damaged")
            }
        }
    }

    /// Returns the ledger's head, or `None` if the source lacks this ledger. The position is that of the last segment,
    /// which can be later than the stored head says.
    pub(crate) async fn head(&self, keys: Keys) -> Result<Option<LedgerHead>> {
        let store = match self {
            Self::Store(store) => store,
            Self::Backup(backup) => {
                let copy = backup.manifest.copy_of(keys);
                let time = Some(timestamp(backup.manifest.time));
                return Ok(copy.map(|copy| LedgerHead {
                    epoch: copy.epoch,
                    mark: copy.mark,
                    position: copy.position,
                    time,
                }));
            }
        };
        let Some(bytes) = keys::get(&**store, &keys.head()).await? else { return Ok(None) };
        let mut head = LedgerHead::decode(bytes).context("the ledger's head is damaged")?;
        while self.has(&keys.segment(head.position + 1)).await? {
            head.position += 1;
        }
        Ok(Some(head))
    }

    /// Returns the SHA-256 of the segment at `position`, if the source has it.
    pub(crate) async fn digest(&self, keys: Keys, position: i64) -> Result<Option<String>> {
        Ok(self.get(&keys.segment(position)).await?.map(|bytes| hex::encode(Sha256::digest(bytes))))
    }

    pub(crate) async fn has(&self, key: &Path) -> Result<bool> {
        match self {
            Self::Store(store) => Ok(keys::size(&**store, key).await?.is_some()),
            Self::Backup(backup) => backup.has_object(key.as_ref()).await,
        }
    }

    pub(crate) async fn get(&self, key: &Path) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Store(store) => Ok(keys::get(&**store, key).await?.map(Vec::from)),
            Self::Backup(backup) if self.has(key).await? => backup.object(key.as_ref()).await.map(Some),
            Self::Backup(_) => Ok(None),
        }
    }

    /// Returns a folder's keys. It holds them in memory, so use it only for a small folder.
    pub(crate) async fn list(&self, folder: &Path) -> Result<Vec<Path>> {
        match self {
            Self::Store(store) => keys::in_folder(&**store, folder).await,
            Self::Backup(backup) => {
                let listed = backup.list(List::Ledger).and_then(async |one| Ok(Path::parse(one.key)?));
                listed.try_filter(|key| std::future::ready(key.prefix_matches(folder))).try_collect().await
            }
        }
    }
}
