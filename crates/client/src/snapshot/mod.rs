//! A member's workspace in a conversation: saving a folder, restoring it, and looking into snapshots.
//!
//! ```no_run
//! # async fn example(member: custody_client::Member, chat: &str) -> Result<(), custody_client::snapshot::Error> {
//! use custody_client::snapshot::{Parent, RestoreOptions, SaveOptions, Which};
//!
//! let workspace = member.workspace(chat);
//! let restored = workspace.restore(Which::Latest, "/sandbox", RestoreOptions::default()).await?;
//! // The agent works in /sandbox.
//! let saved = workspace.save("/sandbox", SaveOptions::new(Parent::Id(restored.id))).await?;
//! println!("{} added {} bytes", saved.snapshot.id, saved.snapshot.added_bytes);
//! # Ok(())
//! # }
//! ```

mod archive;
mod browse;
mod error;
mod mount;
mod restore;
mod save;

use std::{ffi::CString, fmt, io, os::fd::OwnedFd, sync::Arc};

use custody_proto::sandbox_snapshot::v1::{
    SnapshotSelector, mount_service_client::MountServiceClient, snapshot_selector::Choice,
    snapshot_service_client::SnapshotServiceClient, transfer_service_client::TransferServiceClient,
};
pub use error::Error;
pub use mount::Mounted;
pub use restore::{Existing, RestoreOptions};
pub use save::{Note, NoteKind, Parent, SaveOptions, Saved};

use crate::{Member, MemberChannel};

/// The generated stubs of sandbox-snapshot. They name the caller and add nothing else.
impl Member {
    /// Its `SnapshotService`.
    pub fn snapshots(&self) -> SnapshotServiceClient<MemberChannel> {
        SnapshotServiceClient::new(self.on(&self.client.sandbox_snapshot))
    }

    /// Its `MountService`.
    pub fn mounts(&self) -> MountServiceClient<MemberChannel> {
        MountServiceClient::new(self.on(&self.client.sandbox_snapshot))
    }

    /// Its `TransferService`.
    pub fn transfers(&self) -> TransferServiceClient<MemberChannel> {
        TransferServiceClient::new(self.on(&self.client.sandbox_snapshot)).max_decoding_message_size(64 << 20)
    }
}

/// Workspaces.
impl Member {
    /// The caller's own workspace in a conversation. Nothing is called or checked yet.
    pub fn workspace(&self, conversation_id: &str) -> Workspace {
        Workspace { member: self.clone(), conversation_id: conversation_id.to_owned() }
    }
}

/// One member's snapshots in one conversation. It is cheap to clone.
///
/// The client's timeout does not apply to the calls that move files: they take as long as they keep moving.
#[derive(Clone, Debug)]
pub struct Workspace {
    member: Member,
    conversation_id: String,
}

impl Workspace {
    fn select(&self, which: Which) -> Option<SnapshotSelector> {
        let choice = match which {
            Which::Latest => None,
            Which::Id(id) => Some(Choice::SnapshotId(id)),
            Which::AtSequence(sequence) => Some(Choice::AtSequence(sequence)),
        };
        Some(SnapshotSelector { conversation_id: self.conversation_id.clone(), choice })
    }
}

/// Chooses a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Which {
    /// The last one saved.
    Latest,
    /// The one with this id.
    Id(String),
    /// The one that was saved at this sequence of the conversation, or at the nearest earlier one.
    AtSequence(i64),
}

/// A progress callback. It is called from another thread with how many bytes of files are done, and the total if that
/// is known. After a retry the count starts again.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Report>>);

type Report = dyn Fn(u64, Option<u64>) + Send + Sync;

impl Progress {
    /// Wraps `report`, which is called often and must be quick.
    pub fn new(report: impl Fn(u64, Option<u64>) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(report)))
    }

    fn report(&self, done: u64, total: Option<u64>) {
        if let Some(report) = &self.0 {
            report(done, total);
        }
    }
}

impl fmt::Debug for Progress {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Progress(..)")
    }
}

/// Starts `work` at once on a blocking thread. If it panics, so does the returned future.
fn on_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> impl Future<Output = T> + Send {
    let thread = tokio::task::spawn_blocking(work);
    async { thread.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())) }
}

/// How many batches are compressed, or expanded, at once.
fn workers() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(4)
}

/// Returns the names in a folder, in no particular order.
fn names_in(folder: &OwnedFd) -> io::Result<Vec<CString>> {
    let names = rustix::fs::Dir::read_from(folder)?.map(|found| Ok(found?.file_name().to_owned()));
    names.filter(|name| !name.as_ref().is_ok_and(|name: &CString| matches!(name.to_bytes(), b"." | b".."))).collect()
}
