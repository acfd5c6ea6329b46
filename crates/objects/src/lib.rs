//! The object store: a folder, S3, GCS or Azure. Internal.

pub mod ledger;
mod probe;
mod settings;
mod soft_deletion;

use std::{io, ops::Range, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context as _;
use custody_runtime::{
    Context, Error, Reason, Reloading, Result,
    background::{compute, waiting},
    store::Db,
};
pub use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutPayload};
pub use probe::{Probe, forgive_missing};
pub use settings::Settings;

/// The timeout of a request's first attempt, plus one second for each MiB that it transfers.
const FIRST_TRY: Duration = Duration::from_secs(8);
/// How long the second attempt can take, including all of the client's own retries.
const SECOND_TRY: Duration = Duration::from_secs(180);

type Store = Arc<Box<dyn ObjectStore>>;

#[derive(Clone)]
pub struct Objects {
    store: Reloading<Box<dyn ObjectStore>>,
    settings: Arc<Settings>,
    folder: Option<PathBuf>,
    prefix: &'static str,
    db: Db,
}

impl Objects {
    /// Opens the service's object store. All of the service's keys start with `prefix`.
    pub fn open(context: &Context, settings: Option<Settings>, prefix: &'static str) -> anyhow::Result<Self> {
        let settings = settings.context("service.objects.url is required")?;
        let folder = settings.folder();
        let section = settings.section();
        Ok(Self {
            settings: settings.clone().into(),
            store: context.reloading(section, move |files| settings.open(files))?,
            folder,
            prefix,
            db: context.db.clone(),
        })
    }

    /// Makes a request that transfers about `bytes`. If it times out, it is retried once with a new client, because a
    /// bucket's connections can hang, as in a failover of its gateway.
    async fn ask<T, F: Future<Output = T>>(&self, bytes: u64, request: impl Fn(Store) -> F) -> T {
        let store = self.store.current();
        let patience = FIRST_TRY + Duration::from_secs(bytes >> 20);
        let _wait = waiting(patience + SECOND_TRY);
        if self.folder.is_none() {
            match tokio::time::timeout(patience, request(store.clone())).await {
                Ok(answer) => return answer,
                Err(_) => self.replace(&store).await,
            }
        }
        request(self.store.current()).await
    }

    /// Replaces a client that has timed out, unless another request has already replaced it.
    async fn replace(&self, silent: &Store) {
        if Arc::ptr_eq(silent, &self.store.current()) {
            tracing::warn!("the object store is slow to answer, so its connections are being replaced");
            let store = self.store.clone();
            _ = compute(move || store.renew().map_err(unavailable)).await;
        }
    }

    /// Converts a failure into an error. If the store still answers, the error is marked as a refusal of this object
    /// rather than an outage, as when the object's encryption key has been revoked.
    async fn judge<T>(&self, outcome: Result<T, impl std::fmt::Display>) -> Result<T> {
        match outcome.map_err(unavailable) {
            Err(error) => Err(error.refused(self.answers().await.is_ok())),
            done => done,
        }
    }

    /// The object is durable once this returns.
    pub async fn put(&self, key: &Path, bytes: Vec<u8>) -> Result<()> {
        let payload = &PutPayload::from(bytes);
        let put = |store: Store| async move { store.put(key, payload.clone()).await };
        self.judge(self.ask(payload.content_length() as u64, put).await).await.map(drop)
    }

    /// Reads a small object whole, or returns `None` if it is missing.
    pub async fn get(&self, key: &Path) -> Result<Option<Vec<u8>>> {
        match self.ask(0, |store| async move { store.get(key).await?.bytes().await }).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(self.judge(found).await?.into())),
        }
    }

    /// Reads ranges of an object. A range is `None` if the object is missing, or is too short to have it.
    pub async fn read(&self, key: &Path, ranges: &[Range<u64>]) -> Result<Vec<Option<Vec<u8>>>> {
        let length = match self.read_below(key, ranges, u64::MAX).await {
            Ok(pieces) => return Ok(pieces),
            Err(_) => match self.ask(0, |store| async move { store.head(key).await }).await {
                Ok(found) => found.size,
                Err(object_store::Error::NotFound { .. }) => return Ok(vec![None; ranges.len()]),
                Err(error) => return self.judge(Err(error)).await,
            },
        };
        self.judge(self.read_below(key, ranges, length).await).await
    }

    async fn read_below(
        &self,
        key: &Path,
        ranges: &[Range<u64>],
        length: u64,
    ) -> object_store::Result<Vec<Option<Vec<u8>>>> {
        let present = &Vec::from_iter(ranges.iter().filter(|range| range.end <= length).cloned());
        let bytes = present.iter().map(|range| range.end - range.start).sum();
        let mut pieces =
            self.ask(bytes, |store| async move { store.get_ranges(key, present).await }).await?.into_iter();
        // Copy each range, since a slice would keep the gaps between the ranges in memory too.
        Ok(ranges.iter().map(|range| (range.end <= length).then(|| Some(pieces.next()?.to_vec()))?).collect())
    }

    /// The objects directly in a folder.
    pub async fn list(&self, folder: &Path) -> Result<Vec<Path>> {
        let listed = self.ask(0, |store| async move { store.list_with_delimiter(Some(folder)).await }).await;
        Ok(listed.map_err(unavailable)?.objects.into_iter().map(|object| object.location).collect())
    }

    /// Removes an object. It succeeds if the object is already gone, and fails while a backup is being made.
    pub async fn remove(&self, key: &Path) -> Result<()> {
        if self.db.is_being_backed_up().await? {
            return Err(Error::new(Reason::StoreUnavailable, "no object is removed during a backup; call again later"));
        }
        self.remove_any_time(key).await
    }

    /// Removes an object even during a backup. Use it only for an object that no row names.
    pub async fn remove_any_time(&self, key: &Path) -> Result<()> {
        // A put that was killed leaves this file, which the store itself neither lists nor deletes.
        if let Some(folder) = &self.folder
            && let Err(error) = tokio::fs::remove_file(folder.join(format!("{key}#1"))).await
            && error.kind() != io::ErrorKind::NotFound
        {
            return self.judge(Err(error)).await;
        }
        self.judge(forgive_missing(self.ask(0, |store| async move { store.delete(key).await }).await)).await
    }
}

/// Logs a store's error, and returns `StoreUnavailable`. The message is safe to log: it holds only addresses and keys,
/// which are ids, and no stored content.
fn unavailable(error: impl std::fmt::Display) -> Error {
    tracing::warn!(cause = %error, "the object store is unavailable");
    Error::new(Reason::StoreUnavailable, "the object store is unavailable; send the same request again")
}
