//! Remembers the snapshot that a folder was last restored from or saved as, which is its next save's parent.
//!
//! The record is a file in the user's state folder, so the folder itself stays exact. A record that is missing or out of
//! date can only get a save refused. So no command fails because it cannot keep one.

use std::{
    collections::BTreeMap,
    fs,
    io::ErrorKind,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use custody_local_fleet::state_dir;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::shown;
use crate::output;

/// How long a record is kept. Most sandboxes are thrown away, and nothing tells this command when, so records expire.
const KEPT_FOR: Duration = Duration::from_secs(90 * 86_400);

/// Maps each chat to the snapshot that a folder was last restored from or saved as.
#[derive(Default)]
pub struct Lineage(BTreeMap<String, String>);

impl Lineage {
    pub fn of(folder: &Path) -> Self {
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(record_of(folder)?)?)?);
        Self(read().unwrap_or_default())
    }

    /// Removes the record, and returns what it said.
    pub fn take(folder: &Path) -> Self {
        let taken = Self::of(folder);
        if !taken.0.is_empty() {
            Self::default().record(folder);
        }
        taken
    }

    pub fn snapshot_in(&self, chat: &str) -> Option<String> {
        self.0.get(&chat.to_lowercase()).cloned()
    }

    pub fn with(mut self, chat: &str, snapshot_id: &str) -> Self {
        self.0.insert(chat.to_lowercase(), snapshot_id.to_owned());
        self
    }

    /// Undoes `take`.
    pub fn put_back(&self, folder: &Path) {
        if !self.0.is_empty() {
            self.record(folder);
        }
    }

    pub fn record(&self, folder: &Path) {
        if let Err(error) = self.write(folder) {
            let folder = output::one_line(&shown(folder));
            output::note(&format!(
                "note: cannot record which snapshot {folder} is, so give its next save --parent: {error:#}"
            ));
        }
    }

    fn write(&self, folder: &Path) -> Result<()> {
        let path = record_of(folder)?;
        let shard = path.parent().context("the state folder has no name")?;
        let write = || {
            fs::create_dir_all(shard)?;
            let mut file = NamedTempFile::new_in(shard)?;
            serde_json::to_writer(&mut file, &self.0)?;
            anyhow::Ok(file.persist(&path)?)
        };
        write().with_context(|| format!("cannot write {}; XDG_STATE_HOME chooses another place", path.display()))?;
        for record in fs::read_dir(shard)?.flatten() {
            let modified = record.metadata().and_then(|about| about.modified());
            if modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
                // Another command may have removed it first.
                let _ = fs::remove_file(record.path());
            }
        }
        Ok(())
    }
}

/// Returns the path of a folder's record. A folder is identified by its inode and its creation time, so it keeps its
/// record when it is renamed, and another folder that takes its path gets none. Where that time is coarse or unknown,
/// the path counts too.
fn record_of(folder: &Path) -> Result<PathBuf> {
    let folder = folder.canonicalize()?;
    let records = state_dir()?.join("folders");
    ensure!(
        !nearest_that_exists(&records)?.starts_with(&folder),
        "the record would be inside the folder; set XDG_STATE_HOME to a place outside it"
    );
    let about = folder.metadata()?;
    let born = about.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
    let mut identity = Sha256::new_with_prefix(format!("{} {} ", about.ino(), born.as_nanos()));
    if born.subsec_nanos() == 0 {
        identity.update(folder.as_os_str().as_bytes());
    }
    let name = hex::encode(identity.finalize());
    // Records are spread over subfolders, so that looking for old ones stays quick.
    Ok(records.join(&name[..2]).join(&name[2..]))
}

fn nearest_that_exists(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let mut resolved = path.ancestors().map(Path::canonicalize);
    let found = resolved.find(|one| !one.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound));
    found
        .transpose()
        .ok()
        .flatten()
        .with_context(|| format!("cannot reach {}; XDG_STATE_HOME chooses another place", path.display()))
}
