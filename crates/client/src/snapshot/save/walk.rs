//! Walks a folder in the order of a manifest. Each name is opened from its folder's descriptor and
//! never through a link, so a sandbox that swaps one in cannot lead the walk outside.

use std::{
    ffi::{CStr, CString},
    io,
    os::fd::OwnedFd,
    path::Path,
};

use custody_snapshot_format::{Entry, EntryKind, chunk::Cutter, data_bytes, path};
use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags},
    io::Errno,
};

use super::{Job, Note, NoteKind, Saved, batch::Batcher, file, previous::Previous};
use crate::snapshot::{Error, error::local};

const READS: usize = 3;
// Without NONBLOCK, a FIFO that has just taken a file's place would hold the open for ever.
const OPEN: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::NOCTTY).union(OFlags::CLOEXEC);

pub fn open(top: &Path) -> Result<OwnedFd, Error> {
    fs::open(top, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())
        .map_err(|cause| Error::file("open", top, &[], cause))
}

pub fn walk(job: &Job, top: OwnedFd, previous: Previous, batcher: Batcher, most_bytes: u64) -> Result<Saved, Error> {
    let mut walk =
        Walk { job, previous, batcher, cutter: Cutter::default(), most_bytes, size: 0, saved: Saved::default() };
    walk.folder(&top, &[])?;
    walk.batcher.flush().map_err(|cause| Error::file("save", &job.top, &[], cause))?;
    Ok(walk.saved)
}

struct Walk<'a> {
    job: &'a Job,
    previous: Previous,
    batcher: Batcher,
    cutter: Cutter,
    most_bytes: u64,
    /// The bytes of file data in the entries so far.
    size: u64,
    saved: Saved,
}

/// The result of one attempt to read a name.
enum Found {
    Folder(OwnedFd),
    Whole(Entry),
    Changed(Entry),
    /// It was removed, or became another kind of file, between two system calls.
    Gone,
    Special,
    Excluded,
}

impl Walk<'_> {
    fn folder(&mut self, folder: &OwnedFd, folder_path: &[u8]) -> Result<(), Error> {
        let top = &self.job.top;
        let names = self.enter(folder, folder_path).map_err(|cause| Error::file("save", top, folder_path, cause))?;
        for name in names {
            let path = path::join(folder_path, name.to_bytes());
            if let Some(inner) =
                self.name(folder, &name, &path).map_err(|cause| Error::file("save", top, &path, cause))?
            {
                self.folder(&inner, &path)?;
            }
        }
        Ok(())
    }

    /// Adds the folder's own entry, and returns its names in order.
    fn enter(&mut self, folder: &OwnedFd, path: &[u8]) -> io::Result<Vec<CString>> {
        self.batcher.entry(file::describe(path, EntryKind::Directory, &fs::fstat(folder)?))?;
        let mut names = crate::snapshot::names_in(folder)?;
        names.sort_unstable();
        Ok(names)
    }

    /// Saves one name, and retries if it changes meanwhile. If it is a folder, returns it for the caller to enter.
    fn name(&mut self, folder: &OwnedFd, name: &CStr, path: &[u8]) -> io::Result<Option<OwnedFd>> {
        let mut reads = 0;
        let (entry, note) = loop {
            reads += 1;
            match self.look(folder, name, path)? {
                Found::Folder(inner) => return Ok(Some(inner)),
                Found::Changed(_) | Found::Gone if reads < READS => {}
                Found::Whole(entry) => break (Some(entry), None),
                Found::Changed(entry) => break (Some(entry), Some(NoteKind::Changing)),
                Found::Gone => break (None, Some(NoteKind::Vanished)),
                Found::Special => break (None, Some(NoteKind::Skipped)),
                Found::Excluded => break (None, None),
            }
        };
        self.saved.notes.extend(note.map(|kind| Note { path: local(path), kind }));
        if let Some(entry) = entry {
            self.size += data_bytes(&entry);
            self.job.options.progress.report(self.size, None);
            self.batcher.entry(entry)?;
        }
        Ok(None)
    }

    fn look(&mut self, folder: &OwnedFd, name: &CStr, path: &[u8]) -> io::Result<Found> {
        let Some(stat) = unless_gone(fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW))? else {
            return Ok(if self.job.excludes.leaves_out(path, true) { Found::Excluded } else { Found::Gone });
        };
        let kind = FileType::from_raw_mode(stat.st_mode);
        if self.job.excludes.leaves_out(path, kind == FileType::Directory) {
            return Ok(Found::Excluded);
        }
        path::check(path).map_err(|problem| io::Error::other(format!("its path {problem}; exclude it")))?;
        Ok(match kind {
            FileType::Directory => unless_gone(fs::openat(folder, name, OPEN | OFlags::DIRECTORY, Mode::empty()))?
                .map_or(Found::Gone, Found::Folder),
            FileType::Symlink => unless_gone(fs::readlinkat(folder, name, Vec::new()))?.map_or(Found::Gone, |target| {
                Found::Whole(Entry {
                    link_target: target.into_bytes(),
                    ..file::describe(path, EntryKind::SymbolicLink, &stat)
                })
            }),
            FileType::RegularFile => match self.previous.take(path).filter(|entry| entry.stamp == file::stamp(&stat)) {
                Some(entry) => Found::Whole(entry),
                None => match unless_gone(fs::openat(folder, name, OPEN, Mode::empty()))? {
                    Some(opened) => self.read(opened, path)?,
                    None => Found::Gone,
                },
            },
            _ => Found::Special,
        })
    }

    fn read(&mut self, opened: OwnedFd, path: &[u8]) -> io::Result<Found> {
        let Some(source) = file::Source::new(opened)? else { return Ok(Found::Gone) };
        if self.size.saturating_add(source.data_bytes()) > self.most_bytes {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let mut done = self.size;
        let (entry, steady) = source.read(path, &mut self.cutter, |hash, data| {
            done += data.len() as u64;
            self.saved.read_bytes += data.len() as u64;
            self.job.options.progress.report(done, None);
            self.batcher.chunk(hash, data)
        })?;
        Ok(if steady { Found::Whole(entry) } else { Found::Changed(entry) })
    }
}

fn unless_gone<T>(outcome: Result<T, Errno>) -> io::Result<Option<T>> {
    match outcome {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::INVAL | Errno::NXIO) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
