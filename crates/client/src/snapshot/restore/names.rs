//! Opens, creates and removes names in a folder, without ever following a symbolic link.

use std::{io, os::fd::OwnedFd};

use custody_snapshot_format::path;
use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags},
    io::Errno,
};

use crate::snapshot::names_in;

fn open_folder(parent: &OwnedFd, name: &[u8]) -> Result<OwnedFd, Errno> {
    fs::openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

pub fn descend(top: &OwnedFd, path: &[u8]) -> io::Result<OwnedFd> {
    path::names(path).try_fold(top.try_clone()?, |folder, name| Ok(open_folder(&folder, name)?))
}

/// Opens a subfolder, or returns `None` if the name does not exist. Anything but a folder is an error.
pub fn find_folder(parent: &OwnedFd, name: &[u8]) -> io::Result<Option<OwnedFd>> {
    match open_folder(parent, name) {
        Err(Errno::NOENT) => Ok(None),
        opened => Ok(Some(opened?)),
    }
}

/// Creates or opens a folder to be filled, and returns whether it already existed.
pub fn make_folder(parent: &OwnedFd, name: &[u8]) -> io::Result<(OwnedFd, bool)> {
    match fs::mkdirat(parent, name, Mode::RWXU) {
        Err(Errno::EXIST) if is_folder(parent, name)? => return Ok((open_to_change(parent, name)?, true)),
        Err(Errno::EXIST) => {
            fs::unlinkat(parent, name, AtFlags::empty()).and_then(|()| fs::mkdirat(parent, name, Mode::RWXU))
        }
        made => made,
    }?;
    Ok((open_folder(parent, name)?, false))
}

/// Removes a name, and all that it holds. It need not exist.
pub fn remove(parent: &OwnedFd, name: &[u8]) -> io::Result<()> {
    match is_folder(parent, name) {
        Ok(true) => {
            let folder = open_to_change(parent, name)?;
            names_in(&folder)?.iter().try_for_each(|inner| remove(&folder, inner.to_bytes()))?;
            Ok(fs::unlinkat(parent, name, AtFlags::REMOVEDIR)?)
        }
        Ok(false) => Ok(fs::unlinkat(parent, name, AtFlags::empty())?),
        Err(Errno::NOENT) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

fn is_folder(parent: &OwnedFd, name: &[u8]) -> Result<bool, Errno> {
    Ok(FileType::from_raw_mode(fs::statat(parent, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode) == FileType::Directory)
}

fn open_to_change(parent: &OwnedFd, name: &[u8]) -> io::Result<OwnedFd> {
    let folder = open_folder(parent, name)?;
    make_writable(&folder);
    Ok(folder)
}

/// Makes a folder writable, since package caches are often read-only. An error is ignored: if the folder is another
/// user's, the write that follows reports that.
pub fn make_writable(folder: &OwnedFd) {
    let _ = fs::fstat(folder).and_then(|stat| fs::fchmod(folder, Mode::from_raw_mode(stat.st_mode) | Mode::RWXU));
}
