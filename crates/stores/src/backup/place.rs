//! A folder or a bucket that holds backups, read and written as streams.

use std::{cell::RefCell, fs, os::unix::fs::DirBuilderExt, rc::Rc};

use anyhow::{Context, Result, ensure};
use custody_objects::{Settings as Bucket, ledger};
use object_store::{
    ObjectStoreExt,
    buffered::{BufReader, BufWriter},
    path::Path,
};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncBufRead, AsyncWriteExt};
use tokio_util::io::{InspectReader, InspectWriter};
use url::Url;

use super::{
    manifest::{BACKUPS, OBJECTS},
    sealing::{self, Recipient},
};
use crate::{Settings, Store};

/// The size of an upload's parts. A bucket allows 10,000 parts for one file, so a dump can be up to 312 GiB.
const PART_BYTES: usize = 32 << 20;
/// The size of each read. Each is a separate request, so that no request stays open for a whole restore.
const READ_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub struct Place {
    pub(crate) store: Store,
    /// The folder's absolute path, or the bucket's URL.
    pub name: String,
    bucket: Bucket,
}

/// The digest and the size of a file's bytes as they are stored, so they can be checked with no key.
#[derive(Clone, Default)]
struct Tally(Rc<RefCell<(Sha256, u64)>>);

impl Tally {
    fn counter(&self) -> impl FnMut(&[u8]) + use<> {
        let tally = self.clone();
        move |bytes| {
            let (hasher, size) = &mut *tally.0.borrow_mut();
            hasher.update(bytes);
            *size += bytes.len() as u64;
        }
    }

    fn total(self) -> (String, u64) {
        let (hasher, size) = self.0.take();
        (hex::encode(hasher.finalize()), size)
    }
}

/// A file that is being written. It appears atomically when it is finished.
pub(super) struct NewFile {
    pub out: sealing::Writer,
    tally: Tally,
}

impl NewFile {
    pub async fn finish(mut self) -> Result<(String, u64)> {
        self.out.shutdown().await?;
        Ok(self.total())
    }

    /// Returns the file's digest and size. Its writer must already have been shut down.
    pub fn total(self) -> (String, u64) {
        self.tally.total()
    }
}

impl Place {
    /// Opens `given`, which is a folder or a URL such as s3://bucket/prefix. `settings` supply a bucket's credentials.
    pub fn open(given: &std::path::Path, settings: Option<&Settings>) -> Result<Self> {
        let (bucket, name) = match Self::address(given) {
            Some(url) => {
                let name = url.as_str().trim_end_matches('/').to_owned();
                (settings.map_or_else(|| Bucket::of_url(url.clone()), |settings| settings.reach(url.clone())), name)
            }
            None => (Bucket::of_folder(given)?, given.canonicalize()?.to_string_lossy().into_owned()),
        };
        Ok(Self { store: crate::open(&bucket.clone().in_section("the place"))?, name, bucket })
    }

    /// Opens a place, first creating it if it is a missing folder. Only the owner can read a folder that this creates.
    pub fn create(given: &std::path::Path, settings: &Settings) -> Result<Self> {
        if Self::address(given).is_none() {
            let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(given);
            made.with_context(|| format!("cannot create {}", given.display()))?;
        }
        Self::open(given, Some(settings))
    }

    /// Fails if the place overlaps the fleet's own objects. A restore deletes unknown objects in the fleet's folders,
    /// and a pruning in the place's, so neither may be inside the other.
    pub(super) fn require_apart(&self, settings: &Settings, folders: &[String]) -> Result<()> {
        let starts_with = |path: Option<Vec<String>>, among: &[&str]| {
            path.is_some_and(|path| path.first().is_none_or(|one| among.contains(&&**one)))
        };
        let fleets = Vec::from_iter(folders.iter().map(String::as_str).chain([ledger::PREFIX, "audit"]));
        for store in [&settings.objects].into_iter().chain(&settings.ledger).chain(&settings.ledger_mirror) {
            let is_mixed = starts_with(store.path_to(&self.bucket), &fleets)
                || starts_with(self.bucket.path_to(store), &[BACKUPS, OBJECTS]);
            ensure!(!is_mixed, "{} overlaps the fleet's own objects; name a place apart from them", self.name);
        }
        Ok(())
    }

    fn address(given: &std::path::Path) -> Option<Url> {
        given.to_str().filter(|text| text.contains("://"))?.parse().ok()
    }

    pub(super) async fn write(&self, key: Path, recipients: &[Recipient]) -> Result<NewFile> {
        let file = BufWriter::with_capacity(self.store.clone(), key, PART_BYTES);
        let tally = Tally::default();
        let out = sealing::seal(recipients, InspectWriter::new(file.with_max_concurrency(1), tally.counter())).await?;
        Ok(NewFile { out, tally })
    }

    pub(super) async fn digest(&self, key: &Path) -> Result<(String, u64)> {
        let tally = Tally::default();
        tokio::io::copy(&mut InspectReader::new(self.read(key).await?, tally.counter()), &mut tokio::io::sink())
            .await?;
        Ok(tally.total())
    }

    /// Reads a file as it is stored, without decrypting it.
    pub(super) async fn read(&self, key: &Path) -> Result<impl AsyncBufRead + Unpin + use<>> {
        let found = self.store.head(key).await.with_context(|| format!("cannot read {key} in {}", self.name))?;
        Ok(BufReader::with_capacity(self.store.clone(), &found, READ_BYTES))
    }
}
