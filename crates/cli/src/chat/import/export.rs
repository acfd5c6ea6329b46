//! What is imported: one file, or the files of a ZIP or a folder.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

use super::cursor::Cursor;
use crate::input::Input;

/// The largest attachment that is taken from an export.
const FILE_BYTES: u64 = 64 << 20;

pub struct Export {
    source: Source,
    /// The files that hold conversations, in order. There is at least one.
    pub transcripts: Vec<String>,
    /// Whether those were chosen only for being JSON, so that some may hold something else.
    pub is_mixed: bool,
    /// Their size in all, if it is known.
    pub bytes: Option<u64>,
    /// How many other JSON files there are, such as an account's projects and ratings.
    pub unread: usize,
    /// The other files' paths, by their names.
    others: BTreeMap<String, String>,
}

enum Source {
    One(Input),
    Zip(ZipArchive<Cursor>),
    Folder(PathBuf),
}

impl Export {
    pub fn open(input: &Input) -> Result<Self> {
        let unreadable = || format!("cannot read {input}");
        let mut sizes = BTreeMap::new();
        let source = match input.path() {
            Some(path) if path.is_dir() => {
                walk(path, path, &mut sizes).with_context(unreadable)?;
                Source::Folder(path.to_owned())
            }
            Some(path) if path.is_file() && is_zip(path).with_context(unreadable)? => {
                let damaged = || format!("{input} is a damaged ZIP; download it again");
                let mut archive = ZipArchive::new(Cursor::new(File::open(path)?)).with_context(damaged)?;
                for index in 0..archive.len() {
                    let file = archive.by_index_raw(index).with_context(damaged)?;
                    sizes.insert(file.name()?.into_owned(), file.size());
                }
                Source::Zip(archive)
            }
            path => {
                let bytes = path.filter(|path| path.is_file()).and_then(|path| Some(path.metadata().ok()?.len()));
                let (source, transcripts) = (Source::One(input.clone()), vec![input.to_string()]);
                return Ok(Self { source, transcripts, is_mixed: false, bytes, unread: 0, others: BTreeMap::new() });
            }
        };
        // A Mac adds a hidden copy of each file to a ZIP.
        sizes.retain(|path, _| !name(path).starts_with('.'));
        let is_json = |path: &&String| [".json", ".jsonl"].iter().any(|end| path.to_lowercase().ends_with(end));
        let is_account = sizes.keys().any(|path| is_conversations(name(path)));
        let (transcripts, unread): (Vec<_>, Vec<_>) =
            sizes.keys().filter(is_json).cloned().partition(|path| !is_account || is_conversations(name(path)));
        ensure!(!transcripts.is_empty(), "{input} holds no JSON or JSON Lines file; if it holds a ZIP, give that");
        let bytes = transcripts.iter().filter_map(|path| sizes.remove(path)).try_fold(0, u64::checked_add);
        let others = sizes.into_keys().map(|path| (name(&path).to_owned(), path)).collect();
        let is_mixed = !is_account && transcripts.len() > 1;
        Ok(Self { source, transcripts, is_mixed, bytes, unread: unread.len(), others })
    }

    /// Calls `read` with one of the files. Several can be read at once.
    pub fn read<T>(&self, path: &str, read: impl FnOnce(&mut dyn Read) -> T) -> Result<T> {
        let unreadable = || format!("cannot open {path}");
        Ok(match &self.source {
            Source::One(input) => read(&mut input.open_blocking()?),
            Source::Folder(folder) => read(&mut File::open(folder.join(path)).with_context(unreadable)?),
            Source::Zip(archive) => read(&mut archive.clone().by_name(path).with_context(unreadable)?),
        })
    }

    /// Returns the name and the bytes of the file that ChatGPT's export has for an id, unless it is missing or too large.
    pub fn attachment(&self, id: &str) -> Result<Option<(&str, Vec<u8>)>> {
        let candidates =
            self.others.range(id.to_owned()..).map_while(|(name, path)| Some((name.strip_prefix(id)?, name, path)));
        let mut named = candidates.filter(|(rest, ..)| !rest.starts_with(char::is_alphanumeric));
        let Some((_, name, path)) = named.next().filter(|_| id.len() > 5 && id.starts_with("file")) else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        let read = self.read(path, |file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes))?;
        Ok(read.is_ok_and(|size| size as u64 <= FILE_BYTES).then_some((name, bytes)))
    }
}

fn is_zip(path: &Path) -> std::io::Result<bool> {
    let mut start = Vec::new();
    File::open(path)?.take(2).read_to_end(&mut start)?;
    Ok(start == b"PK")
}

/// Lists the files below a folder, with their sizes. It follows no link.
fn walk(root: &Path, folder: &Path, sizes: &mut BTreeMap<String, u64>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, about) = (entry.path(), entry.metadata()?);
        if about.is_dir() {
            walk(root, &path, sizes)?;
        } else if about.is_file() {
            sizes.insert(path.strip_prefix(root)?.to_string_lossy().into_owned(), about.len());
        }
    }
    Ok(())
}

fn name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Whether this is `conversations.json`, or one of the numbered files that a large account has in its place.
fn is_conversations(name: &str) -> bool {
    let number = name.strip_prefix("conversations").and_then(|rest| rest.strip_suffix(".json"));
    number.is_some_and(|number| number.trim_start_matches(['-', '_']).bytes().all(|byte| byte.is_ascii_digit()))
}
