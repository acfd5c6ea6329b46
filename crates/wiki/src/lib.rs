//! Writes one project's memories as a folder of linked Markdown. Internal.
//!
//! The manifest lists every file that an export has written and not removed. No other file is ever replaced or removed.

mod page;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use custody_proto::retrieval::v1::{Memory, MemoryLink};
pub use page::escaped;
use serde::{Deserialize, Serialize};

pub const MANIFEST: &str = "custody-manifest.json";
pub const NOTICE: &str = "This is a separate copy. Deleting or erasing a memory in Custody does not reach it.";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    project_id: String,
    notice: String,
    files: BTreeSet<String>,
}

/// A folder that is new, has no export, or has one of this project.
pub struct Folder {
    path: PathBuf,
    manifest: Manifest,
}

pub struct Written {
    pub pruned: usize,
}

impl Folder {
    pub fn open(path: &Path, project_id: &str) -> Result<Self> {
        let new = Manifest {
            format: FORMAT,
            project_id: project_id.to_owned(),
            notice: NOTICE.to_owned(),
            files: BTreeSet::new(),
        };
        let unusable = || format!("cannot read {MANIFEST} in {}; export to another folder", path.display());
        let manifest = match fs::read_to_string(path.join(MANIFEST)) {
            Err(error) if error.kind() == ErrorKind::NotFound => new,
            read => serde_json::from_str(read.with_context(unusable)?.trim_start_matches('\u{feff}'))
                .with_context(unusable)?,
        };
        ensure!(
            manifest.project_id == project_id,
            "{} holds an export of another project; use another folder",
            path.display()
        );
        ensure!(manifest.format == FORMAT && manifest.files.iter().all(|name| page::is_name(name)), unusable());
        Ok(Self { path: path.to_owned(), manifest })
    }

    /// A link is left out unless both its ends are among `memories`.
    pub fn write(mut self, project_name: &str, memories: &[Memory], links: &[MemoryLink]) -> Result<Written> {
        let pages: BTreeMap<String, String> = page::all(project_name, memories, links);
        fs::create_dir_all(&self.path).with_context(|| format!("cannot create {}", self.path.display()))?;
        for name in pages.keys().filter(|name| !self.manifest.files.contains(*name)) {
            let path = self.path.join(name);
            ensure!(
                path.symlink_metadata().is_err(),
                "{} is not from an export; move it, or use another folder",
                path.display()
            );
        }
        // The names go first, so that an export which is cut short leaves no file that the next would not know.
        self.manifest.files.extend(pages.keys().cloned());
        self.put_manifest()?;
        pages.iter().try_for_each(|(name, text)| self.put(name, text))?;
        let mut pruned = 0;
        for name in self.manifest.files.iter().filter(|name| !pages.contains_key(*name)) {
            match fs::remove_file(self.path.join(name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed.map(|()| pruned += 1).with_context(|| format!("cannot remove {name}"))?,
            }
        }
        self.manifest.files = pages.into_keys().collect();
        self.put_manifest().map(|()| Written { pruned })
    }

    fn put_manifest(&self) -> Result<()> {
        self.put(MANIFEST, &(serde_json::to_string_pretty(&self.manifest)? + "\n"))
    }

    /// By renaming, so that nothing is written through a symbolic link.
    fn put(&self, name: &str, text: &str) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(text.as_bytes())?;
            anyhow::Ok(file.persist(self.path.join(name))?)
        };
        write().map(drop).with_context(|| format!("cannot write {}", self.path.join(name).display()))
    }
}
