//! Writes a run's mounts beside its workspace. No symbolic link is followed, since the sandbox may have planted one
//! there.

use std::{
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
};

use custody_proto::{
    journal::v1::{Item, MountChoice},
    sandbox_snapshot::v1::{MountRequest, MountResponse, MountedFile},
};
use custody_snapshot_format::path::{self, MOUNTS_SUFFIX};
use rustix::{
    fs::{self, AtFlags, Mode, OFlags},
    io::Errno,
};
use tokio::{fs::File, io::AsyncWriteExt};
use tonic::Streaming;

use super::{Error, Workspace};
use crate::call::{call, request_id};

/// A file that a run has mounted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mounted {
    /// The file's path. The file is read-only.
    pub path: PathBuf,
    /// The item, at the version that was mounted.
    pub item: Item,
}

impl Workspace {
    /// Writes the files into `<folder>.custody-mounts`, where `folder` is the sandbox's existing folder. The caller
    /// must act through a claim. No snapshot includes the mounts' folder, even a snapshot of its parent. Remove it when
    /// the run ends.
    pub async fn mount(&self, folder: impl AsRef<Path>, files: Vec<MountChoice>) -> Result<Vec<Mounted>, Error> {
        let beside =
            beside(folder.as_ref()).map_err(|cause| Error::file("mount beside", folder.as_ref(), &[], cause))?;
        let member = &self.member;
        let request = MountRequest { conversation_id: self.conversation_id.clone(), files };
        let mut pieces = call!(member.mounts().mount(request)).await?;
        let top = open(&beside).map_err(|cause| Error::file("open", &beside, &[], cause))?;
        let mut mounted = Vec::new();
        while let Some(first) = pieces.message().await? {
            let Some(MountedFile { name, item: Some(item) }) = first.file else { return Err(Error::out_of_step()) };
            if name.contains('/') || path::check(name.as_bytes()).is_err() {
                return Err(Error::out_of_step());
            }
            let unfinished = format!(".{}", request_id());
            let path = beside.join(&name);
            let size = item.version.as_ref().map_or(0, |version| version.size_bytes as usize);
            let written = async {
                write(&top, &unfinished, &path, size, &mut pieces).await?;
                fs::renameat(&top, &unfinished, &top, &name).map_err(|cause| Error::file("create", &path, &[], cause))
            };
            written.await.inspect_err(|_| _ = fs::unlinkat(&top, &unfinished, AtFlags::empty()))?;
            mounted.push(Mounted { path, item });
        }
        Ok(mounted)
    }
}

fn beside(folder: &Path) -> io::Result<PathBuf> {
    let folder = folder.canonicalize()?;
    let mut name = folder.file_name().ok_or_else(|| io::Error::other("it is the root"))?.to_owned();
    name.push(MOUNTS_SUFFIX);
    Ok(folder.with_file_name(name))
}

fn open(folder: &Path) -> Result<OwnedFd, Errno> {
    fs::mkdir(folder, Mode::from_raw_mode(0o755))
        .or_else(|cause| if cause == Errno::EXIST { Ok(()) } else { Err(cause) })?;
    fs::open(folder, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

async fn write(
    top: &OwnedFd,
    name: &str,
    shown: &Path,
    mut left: usize,
    pieces: &mut Streaming<MountResponse>,
) -> Result<(), Error> {
    let failed = |cause: io::Error| Error::file("write", shown, &[], cause);
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
    let made = fs::openat(top, name, flags, Mode::from_raw_mode(0o444)).map_err(|cause| failed(cause.into()))?;
    let mut file = File::from_std(made.into());
    while left > 0 {
        let piece = pieces.message().await?.filter(|piece| piece.file.is_none()).ok_or_else(Error::out_of_step)?;
        left = left.checked_sub(piece.data.len()).ok_or_else(Error::out_of_step)?;
        file.write_all(&piece.data).await.map_err(failed)?;
    }
    file.flush().await.map_err(failed)
}
