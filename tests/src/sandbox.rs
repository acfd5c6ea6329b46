//! A member's folder and workspace, and what the object store holds of them.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use custody_client::{
    Member,
    snapshot::{self, Parent, RestoreOptions, SaveOptions, Saved, Which, Workspace},
};
use custody_proto::sandbox_snapshot::v1::{SnapshotSelector, VerifySnapshotResponse};
use futures::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt, path::Path as Key};
use tempfile::TempDir;

use crate::{Chats, Fleet, Tenant, eventually, tree};

/// A folder and its workspace, in a tenant of their own. They belong to the member `owner`.
pub struct Sandbox {
    pub tenant: Tenant,
    pub owner: Member,
    pub chat: String,
    pub workspace: Workspace,
    pub store: Arc<dyn ObjectStore>,
    folder: TempDir,
}

impl Sandbox {
    pub async fn new(fleet: &Fleet) -> Result<Self> {
        let tenant = fleet.new_tenant().await?;
        let owner = tenant.member("owner");
        let chat = owner.chat(&[]).await?;
        let workspace = owner.workspace(&chat);
        let store = fleet.object_store()?;
        Ok(Self { tenant, owner, chat, workspace, store, folder: TempDir::new()? })
    }

    pub async fn shared() -> Result<Self> {
        Self::new(Fleet::shared().await?).await
    }

    /// Returns two sandboxes: one in a fleet that keeps its objects in a folder, and one in a fleet with MinIO.
    pub async fn on_each_store() -> Result<[Self; 2]> {
        Ok([Self::shared().await?, Self::new(Fleet::shared_with_s3().await?).await?])
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        fs::create_dir_all(self.path(name).parent().context("no parent")?)?;
        Ok(fs::write(self.path(name), bytes)?)
    }

    pub async fn shell(&self, script: &str) -> Result<Vec<u8>> {
        tree::shell(self.folder(), script).await
    }

    pub async fn save(&self) -> Result<Saved, snapshot::Error> {
        self.save_with(|_| {}).await
    }

    pub async fn save_with(&self, adjust: impl FnOnce(&mut SaveOptions)) -> Result<Saved, snapshot::Error> {
        let mut options = SaveOptions::new(Parent::Latest);
        adjust(&mut options);
        self.workspace.save(self.folder(), options).await
    }

    pub async fn restore(&self, which: Which) -> Result<TempDir> {
        let target = TempDir::new()?;
        self.workspace.restore(which, target.path(), RestoreOptions::default()).await?;
        Ok(target)
    }

    /// Fails unless the latest snapshot verifies, and restores to just what the folder holds.
    pub async fn check_latest(&self) -> Result<()> {
        let found = self.verify().await?;
        ensure!(found.damaged_paths.is_empty() && found.unreadable_from_paths.is_empty(), "it is damaged: {found:?}");
        tree::check_same(&tree::describe(self.folder())?, self.restore(Which::Latest).await?.path())
    }

    /// Verifies the latest snapshot, and merges the responses into one.
    pub async fn verify(&self) -> Result<VerifySnapshotResponse> {
        let mut parts = self.workspace.verify(Which::Latest).await?;
        let mut all = VerifySnapshotResponse::default();
        while let Some(part) = parts.try_next().await? {
            all.damaged_paths.extend(part.damaged_paths);
            all.unreadable_from_paths.extend(part.unreadable_from_paths);
        }
        Ok(all)
    }

    pub fn latest(&self) -> Option<SnapshotSelector> {
        Some(SnapshotSelector { conversation_id: self.chat.clone(), choice: None })
    }

    /// Returns the ids of the workspace's snapshots, latest first.
    pub async fn snapshot_ids(&self) -> Result<Vec<String>> {
        Ok(self.workspace.list_snapshots().map_ok(|snapshot| snapshot.id).try_collect().await?)
    }

    /// Returns all of the tenant's snapshot objects, as they were at one moment.
    pub async fn objects(&self) -> Result<Vec<(Key, Vec<u8>)>> {
        let prefix = Key::from(format!("snapshots/{}", self.tenant.id));
        eventually("no object goes while they are read", async || {
            let read = self.store.list(Some(&prefix)).and_then(async |found| {
                let bytes = self.store.get(&found.location).await?.bytes().await?;
                Ok((found.location, bytes.to_vec()))
            });
            match read.try_collect().await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                objects => Ok(Some(objects?)),
            }
        })
        .await
    }

    /// Finds the object that holds the first 64 bytes of `noise`. Returns its key, its bytes, and the offset of the
    /// match.
    pub async fn find(&self, noise: &[u8]) -> Result<Option<(Key, Vec<u8>, usize)>> {
        let find = |(key, bytes): (Key, Vec<u8>)| memchr::memmem::find(&bytes, &noise[..64]).map(|at| (key, bytes, at));
        Ok(self.objects().await?.into_iter().find_map(find))
    }

    pub async fn until_gone(&self, noise: &[u8]) -> Result<()> {
        eventually("the bytes have left the store", async || Ok(self.find(noise).await?.is_none().then_some(()))).await
    }

    pub async fn until_no_object(&self) -> Result<()> {
        eventually("no object is left", async || Ok(self.objects().await?.is_empty().then_some(()))).await
    }
}

/// Unwraps the service's error, so that the methods of `Refusal` apply to it. Panics on any other failure.
pub fn refused<T>(outcome: Result<T, snapshot::Error>) -> custody_client::Result<T> {
    outcome.map_err(|error| match error {
        snapshot::Error::Call(error) => error,
        error => panic!("not a service's refusal: {error}"),
    })
}
