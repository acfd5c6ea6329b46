//! Restores a folder. Responses are decompressed and checked on several threads, and one thread writes them.

mod attributes;
mod file;
mod names;
mod tree;

use std::path::{Path, PathBuf};

use custody_proto::sandbox_snapshot::v1::{RestoreRequest, RestoreResponse, Snapshot};
use custody_snapshot_format::{Weave, path};
use tokio::sync::mpsc;
use tonic::Streaming;
use uuid::Uuid;

use self::tree::{Plan, Tree};
use super::{Error, Progress, Which, Workspace, browse::bytes, on_thread, workers};
use crate::call::Backoff;

/// What to do if the target already holds something.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Existing {
    /// Fail, and write nothing.
    #[default]
    Refuse,
    /// Replace whatever has one of the snapshot's names, even a whole folder, and leave the rest.
    Overwrite,
    /// Overwrite, and also remove whatever the snapshot does not have within the restored path.
    Mirror,
}

/// How to restore.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RestoreOptions {
    /// Restore only this path and all that it holds, at the same path under the target. Empty restores everything. Its
    /// parent folders are left as they are if they already exist.
    pub path: PathBuf,
    /// What to do if the target already holds something.
    pub existing: Existing,
    /// Receives the restore's progress.
    pub progress: Progress,
}

impl Workspace {
    /// Restores a snapshot's files into `target`, which is created if need be, and returns the snapshot. Nothing is
    /// written outside `target`, and data is checked against its hash before it is written.
    ///
    /// If the connection breaks it starts again. After a failure the target holds part of the snapshot.
    pub async fn restore(
        &self,
        mut which: Which,
        target: impl AsRef<Path>,
        mut options: RestoreOptions,
    ) -> Result<Snapshot, Error> {
        let target = target.as_ref();
        let mut backoff = Backoff::default();
        loop {
            match self.attempt_restore(&mut which, target, &mut options).await {
                Err(Error::Call(error)) => tokio::time::sleep(backoff.pause_after(&error).ok_or(error)?).await,
                outcome => return outcome,
            }
        }
    }

    /// Makes one attempt. It pins `which` to the snapshot that it found, so that a retry does not mix two, and changes
    /// `options` so that a retry may overwrite what this attempt writes.
    async fn attempt_restore(
        &self,
        which: &mut Which,
        target: &Path,
        options: &mut RestoreOptions,
    ) -> Result<Snapshot, Error> {
        let request =
            RestoreRequest { snapshot: self.select(which.clone()), path: bytes(&options.path), entries_only: false };
        let mut responses = self.member.transfers().restore(request).await?.into_inner();
        let mut first = responses.message().await?.ok_or_else(Error::out_of_step)?;
        let snapshot = first.snapshot.take().ok_or_else(Error::out_of_step)?;
        *which = Which::Id(snapshot.id.clone());

        let within = path::parse(&bytes(&options.path)).map_err(|_| Error::out_of_step())?;
        let total = within.is_empty().then_some(snapshot.size_bytes as u64);
        let top = tree::open_target(target, options.existing)?;
        if options.existing == Existing::Refuse {
            options.existing = Existing::Overwrite;
        }
        let plan = Plan {
            target: target.to_owned(),
            within,
            mirrors: options.existing == Existing::Mirror,
            interim_name: format!(".custody-{}", snapshot.id.parse::<Uuid>().map_err(|_| Error::out_of_step())?),
        };
        let progress = options.progress.clone();
        let (expanding, mut queue) = mpsc::channel::<Option<Expanding>>(workers() + 1);
        let write = on_thread(move || {
            let mut tree = Tree::new(top, plan);
            while let Some(part) = queue.blocking_recv() {
                let Some(pieces) = part else { return tree.finish() };
                for piece in futures::executor::block_on(pieces) {
                    tree.add(piece)?;
                }
                progress.report(tree.written_bytes, total);
            }
            Ok(())
        });
        let received = receive(first, &mut responses, expanding).await;
        // Wait for the writer even after a failure, so that it never writes at the same time as a retry.
        write.await.and(received).map(|()| snapshot)
    }
}

type Expanding = futures::future::BoxFuture<'static, Vec<custody_snapshot_format::Piece>>;

/// Passes the responses to the writer, and then `None` once the whole snapshot has arrived. If the writer stops early,
/// this returns `Ok`, since the writer reports the error.
async fn receive(
    first: RestoreResponse,
    responses: &mut Streaming<RestoreResponse>,
    parts: mpsc::Sender<Option<Expanding>>,
) -> Result<(), Error> {
    let mut weave = Weave::default();
    let mut next = Some(first);
    while let Some(response) = next {
        let woven = weave.add(response.entries, response.frames).ok_or_else(Error::out_of_step)?;
        let Ok(room) = parts.reserve().await else { return Ok(()) };
        room.send(Some(Box::pin(on_thread(|| woven.expand()))));
        next = responses.message().await?;
    }
    if !weave.is_complete() {
        return Err(Error::out_of_step());
    }
    let _ = parts.send(None).await;
    Ok(())
}
