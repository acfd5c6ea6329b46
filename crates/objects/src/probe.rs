//! Whether the store works, for readiness and for `custody doctor`.

use std::time::Duration;

use anyhow::{Context, ensure};
use custody_runtime::{
    Result,
    background::{Job, rest, waiting},
    observe::diagnostics::{Check, CheckStatus, attempt, failed, ok, warning},
};
use object_store::{GetOptions, ObjectStoreExt, path::Path};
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

    /// Checks a store of members' data: that a backup would copy its objects, and that a removed one is really gone.
    pub async fn examine_copies(&self) -> Check {
        const NAME: &str = "bucket's copies";
        let view = format!("objects_in_{}", self.prefix);
        let key = self.probe_folder().join("removed");
        if matches!(self.db.has_relation(&view).await, Ok(false)) {
            return failed(
                NAME,
                format!("there is no view {view}, so no backup has these objects"),
                "make it as its migration does",
            );
        }
        let trial = async {
            // Skip a local folder, which keeps no versions. The test could also remove the subfolder that `try_out` is
            // about to write in.
            let finding = if self.folder.is_none() && self.keeps_versions(&key).await? {
                "the bucket keeps a removed object's earlier versions, which outlast an erasure"
            } else if self.settings.keeps_removed(&key).await? {
                "the bucket has soft deletion, so removed objects outlast an erasure"
            } else {
                return Ok(ok(NAME, "a removed object is not kept"));
            };
            Ok(warning(NAME, finding, "turn that off, or have it keep them no longer than you keep backups"))
        };
        // A failure is only a warning here, since `examine` already fails for a bucket that does not work.
        match attempt(NAME, "look yourself whether the bucket keeps versions, or has soft deletion", trial).await {
            Check { finding, remedy, status, .. } if status == CheckStatus::Failed as i32 => {
                warning(NAME, finding, remedy)
            }
            check => check,
        }
    }

    /// Returns whether the bucket keeps old versions. It writes and removes an object, and then asks for that version.
    async fn keeps_versions(&self, key: &Path) -> anyhow::Result<bool> {
        let store = self.store.current();
        let version = store.put(key, "trial".into()).await.context("cannot write an object")?.version;
        forgive_missing(store.delete(key).await).context("cannot remove an object")?;
        if version.is_none() {
            return Ok(false);
        }
        match store.get_opts(key, GetOptions { version, ..Default::default() }).await {
            // Our identity may not be allowed to read versions, but only a bucket that has them would refuse.
            Ok(_) | Err(object_store::Error::PermissionDenied { .. }) => Ok(true),
            Err(error) => forgive_missing(Err(error)).map(|()| false).context("cannot read an object's version"),
        }
    }

    pub(crate) async fn answers(&self) -> Result<()> {
        if self.folder.as_ref().is_some_and(|path| !path.is_dir()) {
            return Err(unavailable("its folder is missing"));
        }
        // Unlike a read of a missing key, a list fails if the bucket itself is missing.
        let store = self.store.current();
        let nothing = self.probe_folder();
        let _wait = waiting(PATIENCE);
        let listed = tokio::time::timeout(PATIENCE, store.list_with_delimiter(Some(&nothing))).await;
        if listed.is_err() {
            self.replace(&store).await;
        }
        listed.map_err(unavailable)?.map(drop).map_err(unavailable)
    }

    fn probe_folder(&self) -> Path {
        Path::from_iter([self.prefix, "probe"])
    }

    /// Writes, reads, lists and removes an object. The key is always the same, so an interrupted trial leaves one small
    /// object at most. Of two trials at once, either may remove it.
    async fn try_out(&self) -> anyhow::Result<()> {
        let store = self.store.current();
        let key = self.probe_folder().join("trial");
        store.put(&key, "trial".into()).await.context("cannot write an object")?;
        match store.get_range(&key, 1..4).await {
            Err(object_store::Error::NotFound { .. }) => {}
            read => ensure!(read.context("cannot read an object")? == "ria", "an object came back changed"),
        }
        store.list_with_delimiter(Some(&self.probe_folder())).await.context("cannot list objects")?;
        forgive_missing(store.delete(&key).await).context("cannot remove an object")
    }
}

/// Treats "not found" as success, since a removal has done its job if the object is not there.
pub fn forgive_missing(outcome: object_store::Result<()>) -> object_store::Result<()> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(()),
        outcome => outcome,
    }
}

/// The job that marks the service as not ready while the object store does not answer.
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
