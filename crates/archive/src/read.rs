//! Reads an archive, member by member, into a listing.

use std::{
    collections::BTreeSet,
    io::{self, Read},
};

use custody_snapshot_format::{
    Entry, EntryKind, Excludes,
    chunk::{Cutter, Hash},
    data_bytes,
};
use prost::Message;

use crate::{
    Compression, Error, Listing,
    error::Fault,
    input::Input,
    member::Member,
    names::{Found, Names},
    runs::Record,
};

const MOST_MEMORY_BYTES: usize = 128 * 1024 * 1024;
const ORIGIN_BYTES: usize = 20;
const MOST_SKIPPED_PATHS: usize = 100;

pub struct ReadOptions {
    pub compression: Compression,
    pub excludes: Excludes,
    /// The limit on names. Each counts once, including implied folders but not the top folder.
    pub most_files: u64,
    /// The limit on data. It counts each member that is kept, even if a later one replaces it, and again for each hard
    /// link to it. Holes do not count.
    pub most_bytes: u64,
}

impl ReadOptions {
    /// Returns the limit on the archive's own size. It allows for the longest headers on every file, and for a good
    /// deal of excluded data.
    fn most_archive_bytes(&self) -> u64 {
        self.most_bytes
            .saturating_mul(4)
            .saturating_add(self.most_files.saturating_mul(16 << 10))
            .saturating_add(4 << 20)
    }
}

/// Reads `input` to its end. Each chunk goes to `keep`.
pub fn read(
    input: impl Read,
    options: &ReadOptions,
    keep: impl FnMut(Hash, &[u8]) -> io::Result<()>,
) -> Result<Listing, Error> {
    let mut reader = Reader {
        input: Input::open(input, options.compression, options.most_archive_bytes()).map_err(|fault| fault.at(1))?,
        options,
        keep,
        cutter: Cutter::default(),
        names: Names::default(),
        linked: BTreeSet::new(),
        number: 1,
        bytes_left: options.most_bytes,
        skipped_count: 0,
        skipped_paths: Vec::new(),
    };
    reader.read_members().map_err(|fault| fault.at(reader.number))?;
    let Reader { skipped_count, skipped_paths, names, linked, .. } = reader;
    Ok(Listing { skipped_count, skipped_paths, runs: names.into_runs(), linked })
}

struct Reader<'a, K> {
    input: Input<'a>,
    options: &'a ReadOptions,
    keep: K,
    cutter: Cutter,
    names: Names,
    /// The numbers of the members that a hard link points to.
    linked: BTreeSet<u64>,
    number: u64,
    bytes_left: u64,
    skipped_count: u64,
    skipped_paths: Vec<Vec<u8>>,
}

impl<K: FnMut(Hash, &[u8]) -> io::Result<()>> Reader<'_, K> {
    fn read_members(&mut self) -> Result<(), Fault> {
        while let Some(member) = Member::next(&mut self.input)? {
            let is_folder = member.entry.kind() == EntryKind::Directory;
            if self.options.excludes.leaves_out_with_its_folder(&member.entry.path, is_folder) {
                self.input.skip(member.data_bytes())?;
            } else if let Some(target) = member.linked {
                self.link(member.entry.path, &target)?;
            } else if member.entry.kind() == EntryKind::Unspecified {
                self.skip(member.entry.path);
            } else {
                self.add(member)?;
            }
            if self.names.memory_bytes() + self.linked.len() * ORIGIN_BYTES > MOST_MEMORY_BYTES {
                return Err(Fault::Archive(
                    "has too many names and chunks to sort in 128 MiB; save the folder instead",
                ));
            }
            self.number += 1;
        }
        if !self.input.only_zeros_remain()? {
            return Err(Fault::Archive("goes on after its end marker; send one archive, and nothing else"));
        }
        Ok(())
    }

    fn add(&mut self, member: Member) -> Result<(), Fault> {
        let size = member.data_bytes();
        let Member { mut entry, regions, .. } = member;
        self.count(&entry.path, size)?;
        for region in regions {
            let keep = |hash, data: &[u8]| (self.keep)(hash, data).map_err(|_| Fault::Interrupted);
            let data = self.input.by_ref().take(region.length);
            if self.cutter.cut(data, region.offset, &mut entry.extents, keep)? < region.offset + region.length {
                return Err(Fault::CutShort);
            }
        }
        self.names.put(Record { number: self.number, origin: None, entry });
        self.input.skip_padding(size)
    }

    fn link(&mut self, path: Vec<u8>, target: &[u8]) -> Result<(), Fault> {
        let record = match self.names.find(target) {
            Found::Skipped if path == target => return Ok(()),
            Found::Skipped => {
                self.skip(path);
                return Ok(());
            }
            Found::Kept(record) if record.entry.kind() != EntryKind::Directory => record,
            Found::Nothing if self.options.excludes.leaves_out_with_its_folder(target, false) => {
                return Err(Fault::Member("is a hard link to an excluded member; exclude both, or neither"));
            }
            _ => {
                return Err(Fault::Member(
                    "is a hard link, and not to an earlier file or symbolic link; put its target before it",
                ));
            }
        };
        // Charge the copied record to the size limit, since one small header can link to a file of very many extents.
        self.input.spend(record.encoded_len())?;
        if path != target {
            self.count(&path, data_bytes(&record.entry))?;
            let origin = record.origin.unwrap_or(record.number);
            self.linked.insert(origin);
            self.names.put(Record { number: self.number, origin: Some(origin), entry: Entry { path, ..record.entry } });
        }
        Ok(())
    }

    fn skip(&mut self, path: Vec<u8>) {
        self.skipped_count += 1;
        if self.skipped_paths.len() < MOST_SKIPPED_PATHS {
            self.skipped_paths.push(path.clone());
        }
        self.names.put(Record { number: self.number, origin: None, entry: Entry { path, ..Default::default() } });
    }

    fn count(&mut self, path: &[u8], bytes: u64) -> Result<(), Fault> {
        if self.names.count(path) > self.options.most_files {
            return Err(Fault::TooManyFiles);
        }
        self.bytes_left = self.bytes_left.checked_sub(bytes).ok_or(Fault::TooManyBytes)?;
        Ok(())
    }
}
