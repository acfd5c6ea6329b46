//! A backup's manifest, and reading and checking the backup's files.

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use custody_objects::ledger::Keys;
use custody_proto::{fleet::v1::BackupRecord, timestamp};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use uuid::Uuid;

use super::{Identities, Place, sealing::Reader};
use crate::{AT_ONCE, Bars, keys};

pub(super) const FORMAT: u32 = 2;
pub(super) const MANIFEST: &str = "manifest.json";
pub(crate) const DUMP: &str = "database.dump";
pub(super) const BACKUPS: &str = "backups";
pub(super) const OBJECTS: &str = "objects";

/// Describes a backup. It is written last, so a backup that has a manifest is complete. Format 1 had only the required
/// fields, and `objects`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub release: String,
    pub time: DateTime<Utc>,
    pub dump_sha256: String,
    #[serde(default)]
    pub id: Uuid,
    pub expire_time: Option<DateTime<Utc>>,
    /// Set for a backup of one tenant. Its dump is then gzipped SQL, and not pg_dump's own format.
    pub tenant_id: Option<Uuid>,
    /// The public keys that it is encrypted to.
    #[serde(default)]
    pub recipients: Vec<String>,
    /// PostgreSQL's major version.
    pub postgres: Option<i32>,
    /// A digest of the migrations that had been applied.
    pub schema: Option<String>,
    pub ledger: Option<LedgerCopy>,
    pub object_list: Option<ListFile>,
    /// How many objects that rows name, and segments of the ledger, were missing from their stores.
    #[serde(default)]
    pub missing: usize,
    /// Whether a restore made this backup, to preserve a tenant that has a legal hold. It is kept until the tenant has
    /// none, and is restored only when named by its id.
    #[serde(default)]
    pub for_hold: bool,
    /// Format 1's list: each key, with its SHA-256.
    #[serde(default, skip_serializing)]
    pub objects: Vec<(String, String)>,
}

impl Manifest {
    /// Whether release 0.1.0 made the backup. Such a backup is alone in its place.
    pub fn is_first_format(&self) -> bool {
        self.format == 1
    }

    /// Returns the backup's copy of the ledger, if it is a copy of the ledger that `keys` identifies.
    pub(crate) fn copy_of(&self, keys: Keys) -> Option<&LedgerCopy> {
        self.ledger.as_ref().filter(|copy| copy.id == keys.0)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct LedgerCopy {
    pub id: Uuid,
    /// The position of the last segment whose acts the database already had.
    pub applied: i64,
    /// `position`, `epoch` and `mark` are those of the copy's `LedgerHead`.
    pub position: i64,
    pub epoch: i64,
    pub mark: i64,
    /// The digest of the segment at `position`. It tells this ledger from one that diverged and reused the same
    /// positions.
    pub last_sha256: Option<String>,
    pub list: ListFile,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ListFile {
    pub sha256: String,
    pub count: usize,
}

/// The two lists of what a backup has under `objects/`. Each has one line for each object, sorted by key.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum List {
    Objects,
    Ledger,
}

impl List {
    pub fn file(self) -> &'static str {
        match self {
            Self::Objects => "objects.list",
            Self::Ledger => "ledger.list",
        }
    }
}

#[derive(Clone)]
pub(crate) struct Listed {
    pub key: String,
    pub sha256: String,
    pub size: u64,
}

impl Listed {
    pub fn line(&self) -> String {
        format!("{} {} {}\n", self.key, self.sha256, self.size)
    }

    fn parse(line: &str) -> Option<Self> {
        let [key, sha256, size] = Vec::from_iter(line.split(' ')).try_into().ok()?;
        Some(Self { key: key.into(), sha256: sha256.into(), size: size.parse().ok()? })
    }
}

pub(super) fn object_path(key: &str) -> Result<Path> {
    Ok(Path::parse(format!("{OBJECTS}/{key}"))?)
}

pub(super) fn file_path(id: Uuid, name: &str) -> Path {
    Path::from_iter([BACKUPS, &id.to_string(), name])
}

#[derive(Clone)]
pub struct Backup {
    pub place: Place,
    pub manifest: Manifest,
    pub identities: Identities,
}

impl Place {
    /// Returns the place's complete backups, newest first.
    pub async fn backups(&self, identities: &Identities) -> Result<Vec<Backup>> {
        let folders = self.store.list_with_delimiter(Some(&BACKUPS.into())).await?.common_prefixes;
        let mut all = Vec::new();
        for key in folders.into_iter().map(|folder| folder.join(MANIFEST)).chain([MANIFEST.into()]) {
            let Some(bytes) = keys::get(&*self.store, &key).await? else { continue };
            let manifest: Manifest =
                serde_json::from_slice(&bytes).with_context(|| format!("{key} in {} is damaged", self.name))?;
            ensure!(manifest.format <= FORMAT, "a backup in {} needs release {} or later", self.name, manifest.release);
            all.push(Backup { place: self.clone(), manifest, identities: identities.clone() });
        }
        all.sort_by_key(|backup| std::cmp::Reverse(backup.manifest.time));
        Ok(all)
    }

    /// Returns the backup with this id or, with no id, all that were not made for a hold. It fails if there is none.
    pub async fn choose(&self, id: Option<Uuid>, identities: &Identities) -> Result<Vec<Backup>> {
        let mut all = self.backups(identities).await?;
        ensure!(!all.is_empty(), "{} is not a whole backup, and holds none", self.name);
        all.retain(|backup| id.map_or(!backup.manifest.for_hold, |id| id == backup.manifest.id));
        ensure!(!all.is_empty(), "{} has no such backup; `custody backup list` shows those that it has", self.name);
        Ok(all)
    }
}

impl Backup {
    fn path(&self, name: &str) -> Path {
        if self.manifest.is_first_format() { name.into() } else { file_path(self.manifest.id, name) }
    }

    pub fn is_encrypted(&self) -> bool {
        !self.manifest.recipients.is_empty()
    }

    /// Returns how many objects the backup has, not counting the ledger's.
    pub fn object_count(&self) -> usize {
        self.manifest.object_list.as_ref().map_or(self.manifest.objects.len(), |list| list.count)
    }

    pub fn record(&self) -> BackupRecord {
        let Manifest { id, tenant_id, time, expire_time, .. } = self.manifest;
        BackupRecord {
            id: id.to_string(),
            tenant_id: custody_runtime::input::ids::text_or_empty(tenant_id),
            time: Some(timestamp(time)),
            expire_time: expire_time.map(timestamp),
            place: self.place.name.clone(),
            complete: true,
        }
    }

    pub(crate) fn list(&self, list: List) -> impl Stream<Item = Result<Listed>> + Unpin {
        if self.manifest.is_first_format() {
            let objects = self.manifest.objects.iter().filter(move |_| list == List::Objects);
            let listed = objects.map(|(key, sha256)| Ok(Listed { key: key.clone(), sha256: sha256.clone(), size: 0 }));
            return stream::iter(listed).boxed_local();
        }
        let lines = stream::once(async move {
            let lines = self.place.read(&self.path(list.file())).await?.lines();
            anyhow::Ok(stream::try_unfold(lines, async |mut lines| {
                let Some(line) = lines.next_line().await? else { return anyhow::Ok(None) };
                Ok(Some((Listed::parse(&line).context("a list of the backup's objects is damaged")?, lines)))
            }))
        });
        lines.try_flatten().boxed_local()
    }

    async fn open(&self, key: &Path) -> Result<Reader> {
        let stored = self.place.read(key).await?;
        if self.is_encrypted() { self.identities.open(stored).await } else { Ok(Box::new(stored)) }
    }

    pub(crate) async fn open_file(&self, name: &str) -> Result<Reader> {
        self.open(&self.path(name)).await
    }

    pub(crate) async fn has_object(&self, key: &str) -> Result<bool> {
        Ok(keys::size(&*self.place.store, &object_path(key)?).await?.is_some())
    }

    pub(crate) async fn object(&self, key: &str) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = self.open(&object_path(key)?).await?.read_to_end(&mut bytes).await;
        read.map(|_| bytes).with_context(|| format!("cannot read the backup's copy of {key}"))
    }

    /// Reads every file, and compares it with its digest. With identities, it decrypts each one too.
    pub async fn check(&self, bars: Bars) -> Result<()> {
        let Manifest { dump_sha256, object_list, ledger, .. } = &self.manifest;
        let lists = [(List::Objects, object_list.as_ref()), (List::Ledger, ledger.as_ref().map(|copy| &copy.list))];
        let checking = (bars.bytes)("Checking the backup");
        checking.inc(self.check_file(&self.path(DUMP), dump_sha256, true).await?);
        for (list, file) in lists {
            if let Some(file) = file {
                self.check_file(&self.path(list.file()), &file.sha256, false).await?;
            }
            let check = async |one: Listed| {
                self.check_file(&object_path(&one.key)?, &one.sha256, true).await.map(|size| checking.inc(size))
            };
            self.list(list).try_for_each_concurrent(AT_ONCE, &check).await?;
        }
        Ok(())
    }

    /// Checks one file against its digest, and returns its size.
    async fn check_file(&self, key: &Path, sha256: &str, is_sealed: bool) -> Result<u64> {
        let (found, size) = self.place.digest(key).await?;
        let name = &self.place.name;
        ensure!(found == sha256, "{name}/{key} has changed since the backup");
        if is_sealed && self.is_encrypted() && !self.identities.is_empty() {
            let read = tokio::io::copy(&mut self.open(key).await?, &mut tokio::io::sink()).await;
            read.with_context(|| format!("{name}/{key} cannot be decrypted"))?;
        }
        Ok(size)
    }
}
