//! The object store: a folder, S3, GCS or Azure. Internal.

mod probe;
mod settings;

use std::{io, ops::Range, path::PathBuf};

use anyhow::Context as _;
use custody_runtime::{Context, Error, Reason, Reloading, Result, store::Db};
pub use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
pub use probe::Probe;
pub use settings::Settings;

#[derive(Clone)]
pub struct Objects {
    store: Reloading<Box<dyn ObjectStore>>,
    folder: Option<PathBuf>,
    prefix: &'static str,
    db: Db,
}

impl Objects {
    /// All of the service's keys start with `prefix`.
    pub fn open(context: &Context, settings: Option<Settings>, prefix: &'static str) -> anyhow::Result<Self> {
        let settings = settings.context("service.objects.url is required")?;
        let (folder, section) = (settings.folder(), settings.section());
        Ok(Self {
            store: context.reloading(section, move |files| settings.open(files))?,
            folder,
            prefix,
            db: context.db.clone(),
        })
    }

    /// The object is durable once this returns.
    pub async fn put(&self, key: &Path, bytes: Vec<u8>) -> Result<()> {
        self.store.current().put(key, bytes.into()).await.map(drop).map_err(unavailable)
    }

    /// For a small object. `None` if it is missing.
    pub async fn get(&self, key: &Path) -> Result<Option<Vec<u8>>> {
        match self.store.current().get(key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found.map_err(unavailable)?.bytes().await.map_err(unavailable)?.into())),
        }
    }

    /// `None` for a range that the object does not have, because it is missing or too short.
    pub async fn read(&self, key: &Path, ranges: &[Range<u64>]) -> Result<Vec<Option<Vec<u8>>>> {
        let length = match self.read_below(key, ranges, u64::MAX).await {
            Ok(pieces) => return Ok(pieces),
            Err(_) => match self.store.current().head(key).await {
                Ok(found) => found.size,
                Err(object_store::Error::NotFound { .. }) => return Ok(vec![None; ranges.len()]),
                Err(error) => return Err(unavailable(error)),
            },
        };
        self.read_below(key, ranges, length).await.map_err(unavailable)
    }

    async fn read_below(
        &self,
        key: &Path,
        ranges: &[Range<u64>],
        length: u64,
    ) -> object_store::Result<Vec<Option<Vec<u8>>>> {
        let present: Vec<_> = ranges.iter().filter(|range| range.end <= length).cloned().collect();
        let mut pieces = self.store.current().get_ranges(key, &present).await?.into_iter();
        // A copy, since a slice would keep the gaps between the ranges in memory too.
        Ok(ranges.iter().map(|range| (range.end <= length).then(|| Some(pieces.next()?.to_vec()))?).collect())
    }

    /// The objects directly in a folder.
    pub async fn list(&self, folder: &Path) -> Result<Vec<Path>> {
        let listed = self.store.current().list_with_delimiter(Some(folder)).await.map_err(unavailable)?;
        Ok(listed.objects.into_iter().map(|object| object.location).collect())
    }

    /// Succeeds if it is already gone, and fails while a backup is being made.
    pub async fn remove(&self, key: &Path) -> Result<()> {
        if self.db.is_being_backed_up().await? {
            return Err(Error::new(Reason::StoreUnavailable, "no object is removed during a backup; call again later"));
        }
        // A put that was killed leaves this file, which the store itself neither lists nor deletes.
        if let Some(folder) = &self.folder
            && let Err(error) = tokio::fs::remove_file(folder.join(format!("{key}#1"))).await
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(unavailable(error));
        }
        match self.store.current().delete(key).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(unavailable(error)),
        }
    }
}

/// A store's message holds addresses and keys, which are ids, and nothing of what is stored.
fn unavailable(error: impl std::fmt::Display) -> Error {
    tracing::warn!(cause = %error, "the object store is unavailable");
    Error::new(Reason::StoreUnavailable, "the object store is unavailable; send the same request again")
}
