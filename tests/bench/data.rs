//! The public data under `CUSTODY_DATA`, and reading of files.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Returns a folder of the public data. If it is missing, prints that `figure` is skipped.
pub fn folder(name: &str, figure: &str) -> Option<PathBuf> {
    let folder = PathBuf::from(env::var_os("CUSTODY_DATA").unwrap_or_default()).join(name);
    if !folder.is_dir() {
        println!("{figure} SKIPPED, because there is no folder {}", folder.display());
    }
    folder.is_dir().then_some(folder)
}

/// Returns one field from each line of every `<name>.<kind>.jsonl`.
pub fn texts(folder: &Path, kind: &str, field: &str) -> Result<Vec<String>> {
    let mut paths = files(folder)?;
    paths.retain(|path| path.to_string_lossy().ends_with(&format!(".{kind}.jsonl")));
    let lines = paths.iter().map(|path| read_lines::<Value>(path)).collect::<Result<Vec<_>>>()?;
    Ok(lines.iter().flatten().filter_map(|line| line[field].as_str().map(String::from)).collect())
}

pub fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_type()?.is_dir() {
            found.push(entry.path());
        } else if entry.file_name() != "site-packages" {
            found.extend(files(&entry.path())?);
        }
    }
    found.sort();
    Ok(found)
}

pub fn read_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}
