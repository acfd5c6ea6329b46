//! Makes the object store match the restored rows.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, Write},
};

use anyhow::{Context, Result};
use custody_objects::forgive_missing;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use object_store::{ObjectStoreExt, path::Path};
use sqlx::PgConnection;
use uuid::Uuid;

use crate::{
    AT_ONCE, Stores,
    backup::{Backup, List},
    keys,
};

/// The object folders of release 0.1.0, whose schemas have no views that list them.
const FIRST_FOLDERS: [&str; 2] = ["library", "snapshots"];

/// The keys of a backup's objects, of one tenant or of all. A key's second part is its tenant.
pub fn listed(backup: &Backup, tenant: Option<Uuid>) -> impl Stream<Item = Result<String>> {
    let tenant = tenant.map(|id| id.to_string());
    let is_wanted = move |key: &String| tenant.is_none() || key.split('/').nth(1) == tenant.as_deref();
    backup.list(List::Objects).map_ok(|one| one.key).try_filter(move |key| std::future::ready(is_wanted(key)))
}

/// Tracks the objects that a restore or a move adds to the store. Some may have been erased from it, so they are
/// removed again if the rows fail to load.
pub struct Added(File);

impl Added {
    pub fn new() -> Result<Self> {
        tempfile::tempfile().map(Self).context("cannot make a temporary file")
    }

    pub async fn put(&self, stores: &Stores, key: &str, bytes: impl Into<object_store::PutPayload>) -> Result<()> {
        let path = Path::parse(key)?;
        if keys::size(&*stores.objects, &path).await?.is_none() {
            (&self.0).write_all(format!("{key}\n").as_bytes())?;
        }
        stores
            .objects
            .put(&path, bytes.into())
            .await
            .map(drop)
            .with_context(|| format!("cannot write the object {key}"))
    }

    /// Copies a backup's objects into the store, and returns how many there were.
    pub async fn copy_from(&self, stores: &Stores, backup: &Backup, tenant: Option<Uuid>) -> Result<usize> {
        let count = listed(backup, tenant).try_fold(0, async |count, _| Ok(count + 1)).await?;
        let copying = (stores.bars.count)("Copying objects", count);
        let copy =
            async |key: String| self.put(stores, &key, backup.object(&key).await?).await.map(|()| copying.inc(1));
        listed(backup, tenant).try_for_each_concurrent(AT_ONCE, &copy).await.map(|()| count)
    }

    /// Removes the added objects after `failure`, and returns that error, with a note if the removal failed too.
    pub async fn take_back(mut self, stores: &Stores, failure: anyhow::Error) -> anyhow::Error {
        let removed = async {
            self.0.rewind()?;
            let remove =
                async |key: String| anyhow::Ok(forgive_missing(stores.objects.delete(&Path::parse(key)?).await)?);
            let keys = stream::iter(BufReader::new(&self.0).lines()).map(|line| Ok(line?));
            keys.try_for_each_concurrent(AT_ONCE, &remove).await
        };
        match removed.await {
            Ok(()) => failure,
            Err(_) => failure.context("objects that no row names are left in the store until this is run again"),
        }
    }
}

/// Removes the objects that were written after the backup. No row names them now, so no erasure would ever find them.
pub async fn remove_later(
    stores: &Stores,
    database: &mut PgConnection,
    kept: impl Stream<Item = Result<String>>,
    tenant: Option<Uuid>,
) -> Result<usize> {
    let _removing = (stores.bars.spinner)("Removing later objects");
    let named = keys::views(database).await?.into_iter().map(|(folder, _)| folder);
    let folders = std::collections::BTreeSet::from_iter(named.chain(FIRST_FOLDERS.map(String::from)));
    let folders = Vec::from_iter(
        folders.into_iter().map(|folder| Path::from_iter([folder].into_iter().chain(tenant.map(String::from)))),
    );
    keys::remove_others(database, &*stores.objects, &folders, kept).await
}
