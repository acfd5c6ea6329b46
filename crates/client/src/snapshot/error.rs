//! Why a save or a restore failed.

use std::{
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use tonic::Status;

use super::Note;

/// Why a save or a restore failed. A failed save leaves the workspace's snapshots as they were.
///
/// Unlike a service's errors, these name files.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The service refused, or could not be reached.
    #[error(transparent)]
    Call(#[from] crate::Error),
    /// A file could not be read or written.
    #[error("cannot {action} {}: {cause}", .path.display())]
    File {
        /// Such as `read` or `create`.
        action: &'static str,
        /// The file.
        path: PathBuf,
        /// What the system said, or what is wrong with the file.
        cause: io::Error,
    },
    /// The target of a restore is not empty, so nothing was written.
    #[error("{} is not empty", .0.display())]
    NotEmpty(PathBuf),
    /// Everything was restored but these files, whose stored data is damaged.
    #[error("the snapshot is damaged, and {} of its files were not restored", .0.len())]
    Damaged(Vec<PathBuf>),
    /// The save was strict, and these files changed or vanished while it ran.
    #[error("{} of the files changed or vanished during the save, so nothing was saved", .0.len())]
    Unsteady(Vec<Note>),
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::Call(status.into())
    }
}

impl Error {
    /// Builds a `File` error. `path` is a path in the snapshot, relative to `top`.
    pub(super) fn file(action: &'static str, top: &Path, path: &[u8], cause: impl Into<io::Error>) -> Self {
        let path = if path.is_empty() { top.to_owned() } else { top.join(local(path)) };
        Self::File { action, path, cause: cause.into() }
    }

    pub(super) fn out_of_step() -> Self {
        Status::internal("the service's responses do not follow the protocol").into()
    }
}

pub(super) fn local(path: &[u8]) -> PathBuf {
    OsStr::from_bytes(path).into()
}
