//! Writes one project's memories as a folder of linked Markdown. Internal.
//!
//! The manifest lists every file that an export has written and not removed. No other file is ever replaced or removed.
//! A file that has been edited since it was written is moved aside first, so that no edit is lost.

mod page;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{ErrorKind, Write},
    iter,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use custody_proto::retrieval::v1::{Memory, MemoryLink};
pub use page::escaped;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub const MANIFEST: &str = "custody-manifest.json";
pub const NOTICE: &str = "This is a separate copy. Deleting or erasing a memory in Custody does not reach it.";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    project_id: String,
    notice: String,
    files: BTreeSet<String>,
    /// The digest of each file as it was written. A file that has none here may have been edited.
    #[serde(default)]
    sha256: BTreeMap<String, String>,
}

/// The folder to export to. It is new, has no export, or has an export of this project.
pub struct Folder {
    path: PathBuf,
    manifest: Manifest,
}

pub struct Written {
    pub pruned: usize,
}

/// A page that an export moved aside, instead of replacing or removing it.
pub struct Kept {
    pub page: String,
    pub kept_as: String,
    /// False if the manifest cannot tell whether it was edited.
    pub is_edited: bool,
}

impl Folder {
    pub fn open(path: &Path, project_id: &str) -> Result<Self> {
        let new = Manifest {
            format: FORMAT,
            project_id: project_id.to_owned(),
            notice: NOTICE.to_owned(),
            files: BTreeSet::new(),
            sha256: BTreeMap::new(),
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

    /// Writes the export. A link is left out unless both its ends are among `memories`. `on_kept` is called as each
    /// page is moved aside, so the caller learns of it even if the export then fails.
    pub fn write(
        mut self,
        project_name: &str,
        memories: &[Memory],
        links: &[MemoryLink],
        mut on_kept: impl FnMut(Kept),
    ) -> Result<Written> {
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
        // List the names in the manifest first, so that an interrupted export leaves no file that the next would not
        // know.
        self.manifest.files.extend(pages.keys().cloned());
        self.put_manifest()?;
        for (name, text) in &pages {
            self.keep_edits(name, Some(text))?.into_iter().for_each(&mut on_kept);
            self.put(name, text)?;
        }
        let mut pruned = 0;
        for name in self.manifest.files.iter().filter(|name| !pages.contains_key(*name)) {
            self.keep_edits(name, None)?.into_iter().for_each(&mut on_kept);
            match fs::remove_file(self.path.join(name)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed.map(|()| pruned += 1).with_context(|| format!("cannot remove {name}"))?,
            }
        }
        self.manifest.sha256 = pages.iter().map(|(name, text)| (name.clone(), digest(text.as_bytes()))).collect();
        self.manifest.files = pages.into_keys().collect();
        self.put_manifest().map(|()| Written { pruned })
    }

    /// Moves a page aside, unless it matches what the last export wrote or what this one will write.
    fn keep_edits(&self, name: &str, next: Option<&str>) -> Result<Option<Kept>> {
        let path = self.path.join(name);
        let written = self.manifest.sha256.get(name);
        let unreadable = || format!("cannot read {}", path.display());
        let is_file = match path.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            about => about.with_context(unreadable)?.is_file(),
        };
        if is_file {
            let found = fs::read(&path).with_context(unreadable)?;
            if written == Some(&digest(&found)) || next.is_some_and(|text| text.as_bytes() == found) {
                return Ok(None);
            }
        }
        // No page has a second dot in its name, so no export touches this file again.
        let stem = name.trim_end_matches(".md");
        let names = iter::once(format!("{stem}.edited.md")).chain((2_u32..).map(|n| format!("{stem}.edited-{n}.md")));
        let mut free = names.filter(|name| self.path.join(name).symlink_metadata().is_err());
        let kept_as = free.next().context("no name is free")?;
        fs::rename(&path, self.path.join(&kept_as)).with_context(|| format!("cannot move {} aside", path.display()))?;
        Ok(Some(Kept { page: name.to_owned(), kept_as, is_edited: written.is_some() }))
    }

    fn put_manifest(&self) -> Result<()> {
        self.put(MANIFEST, &(serde_json::to_string_pretty(&self.manifest)? + "\n"))
    }

    /// Writes a temporary file and renames it, so that nothing is written through a symbolic link.
    fn put(&self, name: &str, text: &str) -> Result<()> {
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(text.as_bytes())?;
            anyhow::Ok(file.persist(self.path.join(name))?)
        };
        write().map(drop).with_context(|| format!("cannot write {}", self.path.join(name).display()))
    }
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}
