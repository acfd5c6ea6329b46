//! Checks both directions against GNU tar and Python's tarfile.

mod export;
mod import;
mod refusals;
mod round_trip;

use std::{collections::HashMap, path::Path, process::Command};

use custody_archive::{Compression, Error, ReadOptions, Writer, read};
use custody_proto::Timestamp;
use custody_snapshot_format::{Entry, EntryKind, Excludes, Extent, Shape, chunk};

const COMPRESSIONS: [Compression; 3] = [Compression::Unspecified, Compression::Gzip, Compression::Zstd];

fn options() -> ReadOptions {
    ReadOptions {
        compression: Compression::Unspecified,
        excludes: excludes(&[]),
        most_files: 100_000,
        most_bytes: 1 << 30,
    }
}

fn excludes(patterns: &[&str]) -> Excludes {
    Excludes::new(&Vec::from_iter(patterns.iter().map(|pattern| pattern.to_string()))).unwrap()
}

fn time(seconds: i64, nanos: i32) -> Option<Timestamp> {
    Some(Timestamp { seconds, nanos })
}

fn run(folder: &Path, program: &str, script: &str) -> Vec<u8> {
    let output = Command::new(program).args(["-c", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// What the script prints, in an empty folder.
fn shell(script: &str) -> Vec<u8> {
    run(tempfile::tempdir().unwrap().path(), "bash", &format!("set -e; umask 022; {script}"))
}

/// The archive that tarfile writes for the script's calls of `add`.
fn python(script: &str) -> Vec<u8> {
    const START: &str = "
import io, sys
from tarfile import *
from tarfile import CHRTYPE, DIRTYPE, FIFOTYPE, LNKTYPE, SYMTYPE, XGLTYPE, XHDTYPE
archive = open(fileobj=sys.stdout.buffer, mode='w|', format=PAX_FORMAT)
def add(name, data=b'', **fields):
    info = TarInfo(name)
    info.size = len(data)
    for field in fields.items(): setattr(info, *field)
    archive.addfile(info, io.BytesIO(data))
def link(name, target): add(name, type=LNKTYPE, linkname=target)
def sparse(lines, size, data):
    keys = dict(major='1', minor='0', name='s', realsize=str(size))
    add('x', (lines + b'\\0' * (-len(lines) % 512)) + data, pax_headers={'GNU.sparse.' + k: v for k, v in keys.items()})
";
    run(Path::new("."), "python3", &format!("{START}{script}\narchive.close()"))
}

#[derive(Debug, Default)]
struct Snapshot {
    entries: Vec<Entry>,
    chunks: HashMap<Vec<u8>, Vec<u8>>,
    skipped: (u64, Vec<Vec<u8>>),
}

impl Snapshot {
    fn import(archive: &[u8], options: &ReadOptions) -> Result<Self, Error> {
        let mut chunks = HashMap::new();
        let listing = read(archive, options, |hash, data| {
            chunks.insert(hash.to_vec(), data.to_vec());
            Ok(())
        })?;
        let skipped = (listing.skipped_count, listing.skipped_paths.clone());
        let entries = listing.entries().collect::<Result<Vec<_>, _>>()?;
        let mut shape = Shape::default();
        entries.iter().for_each(|entry| shape.admit(entry).unwrap());
        Ok(Self { entries, chunks, skipped })
    }

    fn of(archive: &[u8]) -> Self {
        Self::import(archive, &options()).unwrap()
    }

    fn export(&self, compression: Compression) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new(), compression).unwrap();
        for entry in &self.entries {
            writer.entry(entry).unwrap();
            entry.extents.iter().for_each(|extent| writer.data(&self.chunks[&extent.hash]).unwrap());
        }
        writer.finish().unwrap()
    }

    fn add(&mut self, path: impl AsRef<[u8]>, kind: EntryKind) -> &mut Entry {
        let path = path.as_ref().to_vec();
        let modify_time = time(1_700_000_000, 0);
        self.entries.push_mut(Entry { path, kind: kind.into(), mode: 0o750, modify_time, ..Default::default() })
    }

    fn add_file(&mut self, path: impl AsRef<[u8]>, size: u64, parts: &[(u64, &[u8])]) -> &mut Entry {
        let extents = Vec::from_iter(parts.iter().map(|&(offset, data)| {
            let hash = chunk::hash(data).to_vec();
            self.chunks.insert(hash.clone(), data.to_vec());
            Extent { offset, size: data.len() as u32, hash }
        }));
        let entry = self.add(path, EntryKind::File);
        (entry.size, entry.extents) = (size, extents);
        entry
    }

    fn paths(&self) -> Vec<String> {
        self.entries.iter().map(|entry| entry.path.escape_ascii().to_string()).collect()
    }

    fn get(&self, path: impl AsRef<[u8]>) -> &Entry {
        self.entries.iter().find(|entry| entry.path == path.as_ref()).unwrap()
    }

    fn content(&self, path: impl AsRef<[u8]>) -> Vec<u8> {
        let entry = self.get(path);
        let mut content = vec![0; entry.size as usize];
        for extent in &entry.extents {
            content[extent.offset as usize..][..extent.size as usize].copy_from_slice(&self.chunks[&extent.hash]);
        }
        content
    }
}
