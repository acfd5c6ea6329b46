//! Whether the store works, for readiness and for `custody doctor`.

use std::time::Duration;

use anyhow::{Context, ensure};
use custody_runtime::{
    Result,
    background::{Job, rest, waiting},
    diagnostics::{Check, attempt, ok},
};
use object_store::{ObjectStoreExt, path::Path};
use tokio::sync::watch;

use crate::{Objects, unavailable};

const PATIENCE: Duration = Duration::from_secs(5);

impl Objects {
    pub async fn examine(&self) -> Check {
        let remedy =
            "check `[service.objects]`, that the bucket exists, and that its identity may list, put, get and delete";
        let trial = async {
            self.try_out().await?;
            Ok(ok("bucket", "an object was written, read, listed and removed"))
        };
        attempt("bucket", remedy, trial).await
    }

    pub(crate) async fn answers(&self) -> Result<()> {
        if self.folder.as_ref().is_some_and(|path| !path.is_dir()) {
            return Err(unavailable("its folder is missing"));
        }
        // Unlike a read of a missing key, a list fails if the bucket itself is missing.
        let (store, nothing, _wait) = (self.store.current(), self.probe_folder(), waiting(PATIENCE));
        let listed = tokio::time::timeout(PATIENCE, store.list_with_delimiter(Some(&nothing))).await;
        if listed.is_err() {
            self.replace(&store).await;
        }
        listed.map_err(unavailable)?.map(drop).map_err(unavailable)
    }

    fn probe_folder(&self) -> Path {
        Path::from_iter([self.prefix, "probe"])
    }

    /// Does all that the service needs of the store. The key is always the same, so an interrupted trial leaves one
    /// small object at most; of two trials at once, either may remove it.
    async fn try_out(&self) -> anyhow::Result<()> {
        let (store, key) = (self.store.current(), self.probe_folder().join("trial"));
        store.put(&key, "trial".into()).await.context("cannot write an object")?;
        match store.get_range(&key, 1..4).await {
            Err(object_store::Error::NotFound { .. }) => {}
            read => ensure!(read.context("cannot read an object")? == "ria", "an object came back changed"),
        }
        store.list_with_delimiter(Some(&self.probe_folder())).await.context("cannot list objects")?;
        match store.delete(&key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            removed => removed.context("cannot remove an object"),
        }
    }
}

/// Keeps the service's readiness in step with the object store.
pub struct Probe {
    pub objects: Objects,
    pub answers: watch::Sender<bool>,
}

impl Job for Probe {
    const NAME: &'static str = "object store probe";

    async fn round(&mut self) -> Result<()> {
        let outcome = self.objects.answers().await;
        self.answers.send_replace(outcome.is_ok());
        outcome?;
        rest(Duration::from_secs(5)).await
    }
}
