//! A file that is being written. Unless it is finished, it is removed.

use std::{
    fs::File,
    io,
    os::{fd::OwnedFd, unix::fs::FileExt},
    rc::Rc,
};

use custody_snapshot_format::{Entry, path};
use rustix::{
    fs::{self, AtFlags, Mode, OFlags},
    io::Errno,
};

use super::{attributes, names};

const BLOCK_BYTES: usize = 4096;

pub struct NewFile {
    file: File,
    folder: Rc<OwnedFd>,
    entry: Entry,
    /// A temporary name, which the file has until it is complete. An existing file with the real name is then replaced,
    /// and is never written to: it could be a hard link to something outside the target.
    interim_name: Option<Vec<u8>>,
    finished: bool,
}

impl NewFile {
    pub fn create(folder: Rc<OwnedFd>, entry: Entry, interim_name: Option<String>) -> io::Result<Self> {
        let interim_name = interim_name.map(String::into_bytes);
        interim_name.iter().try_for_each(|name| names::remove(&folder, name))?;
        let name = interim_name.as_deref().unwrap_or(path::split(&entry.path).1);
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = fs::openat(&folder, name, flags, Mode::RUSR | Mode::WUSR)?.into();
        Ok(Self { file, folder, entry, interim_name, finished: false })
    }

    pub fn path(&self) -> &[u8] {
        &self.entry.path
    }

    pub fn write(&self, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        if !self.entry.sparse {
            return self.file.write_all_at(bytes, offset);
        }
        while !bytes.is_empty() {
            let length = bytes.len().min(BLOCK_BYTES - offset as usize % BLOCK_BYTES);
            if bytes[..length] != [0; BLOCK_BYTES][..length] {
                self.file.write_all_at(&bytes[..length], offset)?;
            }
            (offset, bytes) = (offset + length as u64, &bytes[length..]);
        }
        Ok(())
    }

    pub fn finish(&mut self) -> io::Result<()> {
        let end = self.entry.extents.last().map_or(0, |last| last.offset + u64::from(last.size));
        if self.entry.sparse || end < self.entry.size {
            self.file.set_len(self.entry.size)?;
        }
        attributes::set(&self.file, &self.entry)?;
        if let Some(interim_name) = &self.interim_name {
            let folder = &*self.folder;
            let (_, name) = path::split(&self.entry.path);
            match fs::renameat(folder, interim_name, folder, name) {
                Err(Errno::ISDIR) => {
                    names::remove(folder, name)?;
                    fs::renameat(folder, interim_name, folder, name)?;
                }
                renamed => renamed?,
            }
        }
        self.finished = true;
        Ok(())
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if !self.finished {
            let name = self.interim_name.as_deref().unwrap_or(path::split(&self.entry.path).1);
            let _ = fs::unlinkat(&self.folder, name, AtFlags::empty());
        }
    }
}
