//! `custody backup`. The dump and the list of objects are of one instant, and no object is removed until they are copied.

use std::{
    fs,
    io::Read,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use custody_runtime::store::BACKUP_LOCK;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStore, ObjectStoreExt, local::LocalFileSystem, path::Path as Key};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Access, schemas};
use crate::{
    output::{self, Output, counted, one_line, progress, spinner},
    target::Target,
};

pub const DUMP: &str = "database.dump";
pub const MANIFEST: &str = "manifest.json";
pub const FORMAT: u32 = 1;
const INDEX: [&str; 3] = ["retrieval.passages", "retrieval.postings", "retrieval.vectors"];

/// The journal and sandbox-snapshot lay their keys out so. A part of a file is 4 MiB.
const KEYS: &str = "
    SELECT format('library/%s/%s/%s', v.tenant_id, v.id, part)
    FROM journal.versions v JOIN journal.items i ON (i.tenant_id, i.id) = (v.tenant_id, v.item_id),
         generate_series(0, (v.size + 4194303) / 4194304 - 1) AS part
    WHERE i.kind IN (5, 6)
    UNION ALL SELECT format('snapshots/%s/%s/%s', tenant_id, workspace_id, id) FROM sandbox_snapshot.packs WHERE state = 'ready'";

/// It is written last, so a folder that has one is whole.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub release: String,
    pub time: chrono::DateTime<chrono::Utc>,
    pub dump_sha256: String,
    /// Each key, with its SHA-256.
    pub objects: Vec<(String, String)>,
}

#[derive(Args)]
pub struct Backup {
    /// A folder that is new or empty
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    access: Access,
}

impl Backup {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let (stores, folder) = (self.access.open(target)?, &self.folder);
        ensure!(
            !fs::read_dir(folder).is_ok_and(|mut files| files.next().is_some()),
            "{} is not empty",
            folder.display()
        );
        let mut database = stores.connect().await?;
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(folder.join("objects"))
            .with_context(|| format!("cannot create {}", folder.display()))?;
        sqlx::query("SELECT pg_advisory_lock($1)").bind(BACKUP_LOCK).execute(&mut database).await?;
        sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").execute(&mut database).await?;
        let instant: String = sqlx::query_scalar("SELECT pg_export_snapshot()").fetch_one(&mut database).await?;
        let (time, dumping, mut dump) = (chrono::Utc::now(), spinner("Dumping the database"), stores.tool("pg_dump"));
        dump.args(["--format=custom", "--snapshot", &instant, "--dbname", &stores.settings.database, "--file"])
            .arg(folder.join(DUMP));
        dump.args(schemas().map(|schema| format!("--schema={schema}")))
            .args(INDEX.map(|table| format!("--exclude-table-data={table}")));
        ensure!(dump.status().await.context("cannot run pg_dump")?.success(), "pg_dump failed");
        let keys: Vec<String> = sqlx::query_scalar(KEYS).fetch_all(&mut database).await?;
        sqlx::raw_sql("COMMIT").execute(&mut database).await?;
        drop(dumping);

        let (copies, copying) = (
            LocalFileSystem::new_with_prefix(folder.join("objects"))?.with_fsync(true),
            progress("Copying objects", keys.len()),
        );
        let copied = stream::iter(&keys)
            .map(async |key| Ok(copy(&*stores.objects, &copies, key).await?.map(|digest| (key.clone(), digest))));
        let objects: Vec<_> = copied
            .buffered(8)
            .inspect(|_: &Result<_>| copying.inc(1))
            .try_filter_map(async |one| Ok(one))
            .try_collect()
            .await?;
        // The lock is this connection's.
        sqlx::raw_sql("SELECT")
            .execute(&mut database)
            .await
            .context("the connection broke, so objects may have been removed meanwhile")?;
        drop(copying);
        let (count, missing) = (objects.len(), keys.len() - objects.len());
        let release = env!("CARGO_PKG_VERSION").to_owned();
        let manifest = Manifest { format: FORMAT, release, time, dump_sha256: digest(&folder.join(DUMP))?, objects };
        fs::write(folder.join(MANIFEST), serde_json::to_vec(&manifest)?)?;
        if missing > 0 {
            output::note(&format!(
                "warning: {missing} objects that rows name were not in the store; that is expected only during an erasure or a clean-up"
            ));
        }
        let place = one_line(&folder.to_string_lossy());
        let text = format!(
            "Backed up the database and {} to {place}. It is not encrypted.",
            counted(count, "object", "objects")
        );
        output.result(&json!({ "dir": place, "objects": count, "missing": missing }), &text)
    }
}

/// Returns its SHA-256, unless it is missing. No object is over a few megabytes.
pub async fn copy(from: &dyn ObjectStore, to: &dyn ObjectStore, key: &str) -> Result<Option<String>> {
    let path = Key::parse(key)?;
    let bytes = match from.get(&path).await {
        Err(object_store::Error::NotFound { .. }) => return Ok(None),
        found => found?.bytes().await?,
    };
    let digest = hex::encode(Sha256::digest(&bytes));
    to.put(&path, bytes.into()).await.with_context(|| format!("cannot write the object {key}"))?;
    Ok(Some(digest))
}

pub fn digest(path: &Path) -> Result<String> {
    let read = || {
        let (mut file, mut hasher, mut buffer) = (fs::File::open(path)?, Sha256::new(), vec![0; 1 << 20]);
        loop {
            match file.read(&mut buffer)? {
                0 => return std::io::Result::Ok(hex::encode(hasher.finalize())),
                length => hasher.update(&buffer[..length]),
            }
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
