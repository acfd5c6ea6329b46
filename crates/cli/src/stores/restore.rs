//! `custody restore`. It leaves the ledger and the checkpoints alone, and the journal does the rest when it starts.

use std::{
    collections::HashSet,
    fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use custody_local_fleet::{LocalFleet, Process};
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStoreExt, local::LocalFileSystem};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use super::{
    Access, Stores,
    backup::{DUMP, FORMAT, MANIFEST, Manifest, copy, digest},
    schemas,
};
use crate::{
    output::{self, Output, progress, spinner},
    target::Target,
};

#[derive(Args)]
pub struct Restore {
    /// A folder that `custody backup` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    access: Access,
}

impl Restore {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let (stores, manifest) = (self.access.open(target)?, checked(&self.folder)?);
        if !self.yes {
            ensure!(io::stdin().is_terminal(), "a restore replaces every tenant's data; give --yes");
            output::note(&format!(
                "This replaces every tenant's data with that of {}. Type `yes` to go on.",
                manifest.time
            ));
            ensure!(
                io::stdin().lines().next().transpose()?.is_some_and(|line| line.trim() == "yes"),
                "nothing was restored"
            );
        }
        let mut database = stores.connect().await?;
        let services = Vec::from_iter(stores.local.iter().flat_map(LocalFleet::status).map(|one| one.process));
        let services = Vec::from_iter(services.into_iter().filter(|process| matches!(process, Process::Service(..))));
        if let Some(fleet) = &stores.local {
            futures::future::try_join_all(services.iter().map(|process| fleet.stop(*process))).await?;
        }
        let roles = Vec::from(schemas().map(|schema| format!("custody_{schema}")));
        let in_use = sqlx::query_scalar::<_, bool>(
            "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND usename = ANY ($1))",
        );
        let in_use = stores.local.is_none() && in_use.bind(roles).fetch_one(&mut database).await?;
        ensure!(!in_use, "services are connected to the database; stop all five first");

        // Objects first and last, so that whichever rows there are have theirs.
        let (copies, copying) = (
            LocalFileSystem::new_with_prefix(self.folder.join("objects"))?,
            progress("Copying objects", manifest.objects.len()),
        );
        let copied = stream::iter(&manifest.objects).map(|(key, _)| copy(&copies, &*stores.objects, key));
        copied.buffer_unordered(8).inspect(|_| copying.inc(1)).try_for_each(async |_| Ok(())).await?;
        drop(copying);
        let working = spinner("Restoring");
        load(&stores, &self.folder.join(DUMP)).await?;
        let removed = remove_later_objects(&stores, &manifest).await?;
        let mut text = "Restored. Start the services: they serve nobody until later erasures have been applied again.";
        if let Some(fleet) = &stores.local {
            let started = fleet.migrate_and_start(&services).await;
            started.context("the data is restored; `custody up` starts the services")?;
            until_open(target).await?;
            text = "Restored, with later erasures applied again. The index is being rebuilt.";
        }
        drop(working);
        output.result(
            &json!({ "time": manifest.time, "objects": manifest.objects.len(), "removed_objects": removed }),
            text,
        )
    }
}

/// All of it, before anything is changed.
fn checked(folder: &Path) -> Result<Manifest> {
    let unusable = || format!("{} is not a whole backup", folder.display());
    let manifest: Manifest =
        serde_json::from_slice(&fs::read(folder.join(MANIFEST)).with_context(unusable)?).with_context(unusable)?;
    ensure!(manifest.format == FORMAT, "the backup needs release {} or later", manifest.release);
    let _checking = spinner("Checking the backup");
    let objects = manifest.objects.iter().map(|(key, sha256)| (folder.join("objects").join(key), sha256));
    for (path, sha256) in [(folder.join(DUMP), &manifest.dump_sha256)].into_iter().chain(objects) {
        ensure!(digest(&path)? == *sha256, "{} has changed since the backup, so nothing was restored", path.display());
    }
    Ok(manifest)
}

/// In one transaction, which commits only if pg_restore has given all of it.
async fn load(stores: &Stores, dump: &Path) -> Result<()> {
    let mut psql = stores.tool("psql");
    psql.args(["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=on", "--dbname", &stores.settings.database]);
    let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().context("cannot run psql")?;
    let mut reader = stores
        .tool("pg_restore")
        .arg("--file=-")
        .arg(dump)
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run pg_restore")?;
    let (mut input, mut script) = psql.stdin.take().zip(reader.stdout.take()).context("cannot open a pipe")?;
    let fed = async move {
        let drop_all = format!(
            "BEGIN; SET client_min_messages = warning; DROP SCHEMA IF EXISTS {} CASCADE;\n",
            schemas().join(", ")
        );
        input.write_all(drop_all.as_bytes()).await?;
        tokio::io::copy(&mut script, &mut input).await?;
        ensure!(reader.wait().await?.success(), "pg_restore failed");
        // This mark tells the journal of the restore, and that the index is missing.
        Ok(input.write_all(b"UPDATE journal.installation SET mark = -1; COMMIT; ANALYZE;\n").await?)
    };
    let fed = fed.await;
    ensure!(psql.wait().await?.success(), "psql failed, and the database is as it was");
    fed.context("the database is as it was")
}

/// No row names them now, so no erasure would ever find them.
async fn remove_later_objects(stores: &Stores, manifest: &Manifest) -> Result<usize> {
    let (kept, mut removed) = (HashSet::<&str>::from_iter(manifest.objects.iter().map(|(key, _)| key.as_str())), 0);
    for folder in ["library", "snapshots"] {
        let later = stores
            .objects
            .list(Some(&folder.into()))
            .try_filter(|object| std::future::ready(!kept.contains(object.location.as_ref())));
        for key in later.map_ok(|object| object.location).try_collect::<Vec<_>>().await? {
            stores
                .objects
                .delete(&key)
                .await
                .context("the database is restored, but later objects remain; run this again")?;
            removed += 1;
        }
    }
    Ok(removed)
}

/// Each service must have heard that the restore is over.
async fn until_open(target: &Target) -> Result<()> {
    for service in target.operator()?.diagnostics() {
        while service.run_checks().await?.checks.iter().any(|check| check.name == "restore") {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
    Ok(())
}
