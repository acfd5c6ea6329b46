//! Makes entries under the target, each by its plain name from its folder's descriptor. No link is
//! ever followed, so nothing is written outside, whatever the snapshot or the target holds.

use std::{
    collections::{BTreeSet, HashSet},
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    rc::Rc,
};

use custody_snapshot_format::{Entry, EntryKind, Piece, Shape, path};
use rustix::fs::{self, AtFlags, Mode, OFlags};

use super::{Existing, attributes, file::NewFile, names};
use crate::snapshot::{Error, error::local, names_in};

pub struct Plan {
    pub target: PathBuf,
    /// The path that is restored.
    pub within: Vec<u8>,
    /// Whether to remove what the snapshot does not have, under `within`.
    pub mirrors: bool,
    /// The temporary name of a file until it is complete. It contains the snapshot's id, so none of the snapshot's
    /// files has it, and rerunning a restore that was killed replaces the file that it left.
    pub interim_name: String,
}

pub struct Tree {
    plan: Plan,
    top: Rc<OwnedFd>,
    shape: Shape,
    /// The open folders, from the top down to the current one.
    open: Vec<Folder>,
    file: Option<NewFile>,
    /// Folders whose modes are set last, because those modes would block the path to a later hard link's target.
    closed: Vec<Entry>,
    damaged: BTreeSet<Vec<u8>>,
    pub written_bytes: u64,
}

struct Folder {
    descriptor: Rc<OwnedFd>,
    entry: Entry,
    /// Whether the folder already existed, so that a name in it may be taken.
    old: bool,
    /// Whether the folder already existed and only leads to the restored path, so that it keeps its attributes.
    kept: bool,
    /// When mirroring: the folder's existing names that the snapshot has not listed yet. Those left at the end are
    /// removed.
    extras: HashSet<Vec<u8>>,
}

/// Creates and opens the target, and fails if it must be empty and is not. That is checked on the descriptor, since a
/// path can resolve elsewhere once its folders exist.
pub fn open_target(target: &Path, existing: Existing) -> Result<OwnedFd, Error> {
    let open = || {
        std::fs::create_dir_all(target)?;
        let top = fs::open(target, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        io::Result::Ok((existing != Existing::Refuse || names_in(&top)?.is_empty()).then_some(top))
    };
    open().map_err(|cause| Error::file("open", target, &[], cause))?.ok_or_else(|| Error::NotEmpty(target.to_owned()))
}

impl Tree {
    pub fn new(top: OwnedFd, plan: Plan) -> Self {
        let (shape, open, closed, damaged) = Default::default();
        Self { plan, top: Rc::new(top), shape, open, file: None, closed, damaged, written_bytes: 0 }
    }

    pub fn add(&mut self, piece: Piece) -> Result<(), Error> {
        match piece {
            Piece::Entry(entry) => {
                self.shape.admit(&entry).map_err(|_| Error::out_of_step())?;
                self.leave(|folder| !path::is_within(&entry.path, folder))?;
                let path = entry.path.clone();
                self.make(entry).map_err(|cause| self.failed(&path, cause))
            }
            Piece::Data { offset, bytes: Some(bytes) } => {
                self.written_bytes += bytes.len() as u64;
                let Some(file) = &self.file else { return Ok(()) };
                file.write(offset, &bytes).map_err(|cause| self.failed(file.path(), cause))
            }
            Piece::Data { bytes: None, .. } => {
                self.damaged.extend(self.file.take().map(|file| file.path().to_vec()));
                Ok(())
            }
        }
    }

    pub fn finish(mut self) -> Result<(), Error> {
        self.leave(|_| true)?;
        for entry in &self.closed {
            let folder = names::descend(&self.top, &entry.path);
            folder
                .and_then(|folder| attributes::set(&folder, entry))
                .map_err(|cause| self.failed(&entry.path, cause))?;
        }
        if self.damaged.is_empty() {
            return Ok(());
        }
        Err(Error::Damaged(self.damaged.iter().map(|path| local(path)).collect()))
    }

    fn make(&mut self, entry: Entry) -> io::Result<()> {
        let leads = !path::is_within(&entry.path, &self.plan.within);
        let Some(folder) = self.open.last_mut() else {
            if leads {
                self.keep(self.top.clone(), entry);
                return Ok(());
            }
            let old = !names_in(&self.top)?.is_empty();
            names::make_writable(&self.top);
            return self.enter(self.top.clone(), entry, old);
        };
        let parent = folder.descriptor.clone();
        let old = folder.old;
        let (_, name) = path::split(&entry.path);
        folder.extras.remove(name);
        if self.damaged.contains(&entry.hard_link_to) {
            self.damaged.insert(entry.path);
        } else if leads && let Some(inner) = names::find_folder(&parent, name)? {
            self.keep(Rc::new(inner), entry);
        } else if entry.kind() == EntryKind::Directory {
            let (inner, old) = names::make_folder(&parent, name)?;
            self.enter(Rc::new(inner), entry, old)?;
        } else if entry.kind() == EntryKind::File && entry.hard_link_to.is_empty() {
            // A file of one chunk in a new folder is written in one call, so it needs no temporary name.
            let interim_name = (old || entry.extents.len() > 1).then(|| self.plan.interim_name.clone());
            self.file = Some(NewFile::create(parent, entry, interim_name)?);
        } else {
            if old {
                names::remove(&parent, name)?;
            }
            if entry.hard_link_to.is_empty() {
                fs::symlinkat(&entry.link_target, &parent, name)?;
                attributes::set_on_link(&parent, name, &entry)?;
            } else {
                let (first_folder, first_name) = path::split(&entry.hard_link_to);
                fs::linkat(names::descend(&self.top, first_folder)?, first_name, &parent, name, AtFlags::empty())?;
            }
        }
        Ok(())
    }

    fn enter(&mut self, descriptor: Rc<OwnedFd>, entry: Entry, old: bool) -> io::Result<()> {
        let mirrors = old && self.plan.mirrors;
        let extras = if mirrors { names_in(&descriptor)? } else { Vec::new() };
        let extras = extras.into_iter().map(|name| name.into_bytes()).collect();
        self.open.push(Folder { descriptor, entry, old, kept: false, extras });
        Ok(())
    }

    fn keep(&mut self, descriptor: Rc<OwnedFd>, entry: Entry) {
        self.open.push(Folder { descriptor, entry, old: true, kept: true, extras: HashSet::new() });
    }

    /// Finishes the current file, and the open folders that are `done`. A folder's attributes are set only now, since
    /// adding a name to it would change its modification time.
    fn leave(&mut self, done: impl Fn(&[u8]) -> bool) -> Result<(), Error> {
        if let Some(mut file) = self.file.take() {
            file.finish().map_err(|cause| self.failed(file.path(), cause))?;
        }
        while let Some(folder) = self.open.pop_if(|folder| done(&folder.entry.path)) {
            let Folder { descriptor, entry, extras, kept: false, .. } = folder else { continue };
            for name in extras {
                let failed = |cause| Error::file("remove", &self.plan.target, &path::join(&entry.path, &name), cause);
                names::remove(&descriptor, &name).map_err(failed)?;
            }
            if entry.mode & 0o500 == 0o500 && !entry.path.is_empty() {
                attributes::set(&descriptor, &entry).map_err(|cause| self.failed(&entry.path, cause))?;
            } else {
                self.closed.push(entry);
            }
        }
        Ok(())
    }

    fn failed(&self, path: &[u8], cause: io::Error) -> Error {
        Error::file("restore", &self.plan.target, path, cause)
    }
}
