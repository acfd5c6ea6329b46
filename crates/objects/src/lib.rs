//! The object store: a folder, S3, GCS or Azure. Internal.

mod probe;
mod settings;

use std::{io, ops::Range, path::PathBuf};

use anyhow::Context as _;
use custody_runtime::{Context, Error, Reason, Reloading, Result};
pub use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
pub use probe::Probe;
pub use settings::Settings;

#[derive(Clone)]
pub struct Objects {
    store: Reloading<Box<dyn ObjectStore>>,
    folder: Option<PathBuf>,
    prefix: &'static str,
}

impl Objects {
    /// All of the service's keys start with `prefix`.
    pub fn open(context: &Context, settings: Option<Settings>, prefix: &'static str) -> anyhow::Result<Self> {
        let settings = settings.context("service.objects.url is required")?;
        let folder = settings.folder();
        Ok(Self { store: context.reloading("service.objects", move |files| settings.open(files))?, folder, prefix })
    }

    /// The object is durable once this returns.
    pub async fn put(&self, key: &Path, bytes: Vec<u8>) -> Result<()> {
        self.store.current().put(key, bytes.into()).await.map(drop).map_err(unavailable)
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
    pub async fn count(&self, folder: &Path) -> Result<usize> {
        Ok(self.store.current().list_with_delimiter(Some(folder)).await.map_err(unavailable)?.objects.len())
    }

    /// Succeeds if it is already gone.
    pub async fn remove(&self, key: &Path) -> Result<()> {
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
