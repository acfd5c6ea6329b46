//! Saving a folder. One thread walks it (`walk`, `file`), and `send` passes on what the service lacks.

mod batch;
mod file;
mod previous;
mod send;
mod walk;

use std::path::{Path, PathBuf};

use custody_proto::sandbox_snapshot::v1::{SaveHeader, Snapshot};
use custody_snapshot_format::Excludes;

use super::{Error, Progress, Workspace};
use crate::{
    ErrorReason,
    call::{Backoff, request_id},
};

/// How many times a save with `Parent::Latest` restarts because another snapshot was published first. That can happen
/// when an earlier client was killed just after its last message.
const MOST_OVERTAKEN: u32 = 3;

/// The snapshot that the files came from. A save is refused if the workspace has a later one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Parent {
    /// The files came from no snapshot, so the workspace must have none.
    None,
    /// What the last restore, or save, of this folder returned.
    Id(String),
    /// Whichever is the latest. This gives up the guard against a stale sandbox.
    Latest,
}

/// How to save.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SaveOptions {
    /// The snapshot that the files came from.
    pub parent: Parent,
    /// The sequence of the conversation's entry that the snapshot corresponds to.
    pub journal_sequence: Option<i64>,
    /// What to leave out, as the lines of a .gitignore in the folder.
    pub excludes: Vec<String>,
    /// Read every file, even one whose inode and change time match the parent snapshot's.
    pub reread: bool,
    /// Fail, and publish nothing, if a file vanishes or will not stop changing.
    pub strict: bool,
    /// Receives the save's progress.
    pub progress: Progress,
}

impl SaveOptions {
    /// Returns options that save everything in the folder, with no `journal_sequence`.
    pub fn new(parent: Parent) -> Self {
        let progress = Progress::default();
        Self { parent, journal_sequence: None, excludes: Vec::new(), reread: false, strict: false, progress }
    }
}

/// A published save.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Saved {
    /// The new snapshot. Its id is the next save's parent.
    pub snapshot: Snapshot,
    /// The files that were left out, or that could not be read consistently.
    pub notes: Vec<Note>,
    /// How many bytes of files the last attempt read.
    pub read_bytes: u64,
    /// How many bytes of compressed chunks the last attempt sent.
    pub sent_bytes: u64,
}

/// A file that a save could not capture as it was.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Note {
    /// The path, relative to the saved folder.
    pub path: PathBuf,
    /// What happened to the file.
    pub kind: NoteKind,
}

/// What happened to a file that a save could not capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NoteKind {
    /// A socket, a FIFO or a device. It is left out.
    Skipped,
    /// It was gone by the time that it was read. It is left out.
    Vanished,
    /// It changed during each of three reads. The snapshot has the last, which may mix two versions.
    Changing,
}

/// What every attempt of one save shares.
#[derive(Clone)]
struct Job {
    top: PathBuf,
    excludes: Excludes,
    options: SaveOptions,
}

impl Workspace {
    /// Saves a folder, sending only the chunks that the workspace lacks. No symbolic link in it is followed.
    ///
    /// If the connection breaks it retries. Chunks that have arrived are not sent again, by a retry or by a new call.
    pub async fn save(&self, folder: impl AsRef<Path>, options: SaveOptions) -> Result<Saved, Error> {
        let unusable = |problem| crate::Error::unusable(format!("the excludes {problem}"));
        let excludes = Excludes::new(&options.excludes).map_err(unusable)?;
        let mut header = self.header(&options).await?;
        let mut overtaken = 0;
        let mut job = Job { top: folder.as_ref().to_owned(), excludes, options };
        let mut backoff = Backoff::default();
        let mut saved = Saved::default();
        loop {
            let error = match send::attempt(self, &header, &job, &mut saved).await {
                Ok(()) => return Ok(saved),
                Err(Error::Call(error)) => error,
                Err(error) => return Err(error),
            };
            // A chunk of the parent was found damaged while the save ran.
            if error.reason() == Some(ErrorReason::ChunkMissing) && !job.options.reread {
                job.options.reread = true;
            } else if error.reason() == Some(ErrorReason::ParentStale)
                && job.options.parent == Parent::Latest
                && overtaken < MOST_OVERTAKEN
            {
                (header, overtaken) = (self.header(&job.options).await?, overtaken + 1);
            } else {
                tokio::time::sleep(backoff.pause_after(&error).ok_or(error)?).await;
            }
        }
    }

    pub(super) async fn header(&self, options: &SaveOptions) -> crate::Result<SaveHeader> {
        let parent_id = match &options.parent {
            Parent::None => String::new(),
            Parent::Id(id) => id.clone(),
            Parent::Latest => self.get().await?.latest.unwrap_or_default().id,
        };
        let conversation_id = self.conversation_id.clone();
        let journal_sequence = options.journal_sequence;
        Ok(SaveHeader { request_id: request_id(), conversation_id, parent_id, journal_sequence })
    }
}
