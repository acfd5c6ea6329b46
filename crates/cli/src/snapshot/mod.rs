//! `custody snapshot`.

mod browse;
mod lineage;
mod restore;
mod save;

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf, time::Duration};

use anyhow::Result;
use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use custody_client::{
    proto::sandbox_snapshot::v1::{self as pb, Snapshot},
    snapshot::{self, Progress, Which, Workspace},
};
use indicatif::ProgressBar;
use serde_json::{Value, json};

use crate::{
    output::{self, Output, counted, time},
    target::Target,
};

const COLUMNS: &[&str] = &["id", "create_time", "sequence", "files", "size_bytes", "added_bytes"];

#[derive(Subcommand)]
pub enum Command {
    /// Save a folder, and print the snapshot's id
    Save(save::Save),
    /// Make a snapshot's files in a folder, and print the snapshot's id
    Restore(restore::Restore),
    /// Save a tar archive, and print the snapshot's id
    Import(save::Import),
    /// Write a snapshot to standard output as a tar archive
    Export(restore::Export),
    /// List your snapshots, latest first
    List(Chat),
    /// List what a snapshot holds
    Files {
        /// Only this, and all that it holds
        path: Option<PathBuf>,
        #[command(flatten)]
        chosen: Chosen,
    },
    /// Write one file to standard output
    Cat {
        /// From the snapshot's top
        path: PathBuf,
        #[command(flatten)]
        chosen: Chosen,
    },
    /// List the paths that differ between two snapshots
    Diff {
        /// A snapshot's id
        old: String,
        /// Another [default: the latest]
        new: Option<String>,
        #[command(flatten)]
        chat: Chat,
    },
    /// Read a whole snapshot from the store, and fail if any of it is damaged
    Verify(Chosen),
    /// Delete one snapshot, or all
    #[command(group = ArgGroup::new("what").required(true))]
    Delete {
        /// The snapshot's id
        #[arg(group = "what")]
        id: Option<String>,
        /// Every snapshot of yours in this chat
        #[arg(long, group = "what")]
        all: bool,
        #[command(flatten)]
        chat: Chat,
    },
    /// Show what your workspace holds, or change how long it keeps snapshots
    Workspace {
        /// Delete all but the latest N, now and after each save; 0 keeps all
        #[arg(long, value_name = "N")]
        keep_last: Option<u32>,
        /// Delete all after this long with no save or restore, such as 30d; 0 for never
        #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
        idle_expiry: Option<Duration>,
        #[command(flatten)]
        chat: Chat,
    },
}

#[derive(Args)]
pub struct Chat {
    /// The chat that the workspace belongs to
    #[arg(long, value_name = "ID")]
    chat: String,
}

impl Chat {
    fn workspace(&self, target: &Target) -> Result<Workspace> {
        Ok(target.member()?.workspace(&self.chat))
    }
}

#[derive(Args)]
pub struct Chosen {
    #[command(flatten)]
    chat: Chat,
    /// Which snapshot [default: the latest]
    #[arg(long, value_name = "ID")]
    snapshot: Option<String>,
    /// The snapshot that goes with this entry of the chat, or with the nearest before it
    #[arg(long, value_name = "N", conflicts_with = "snapshot")]
    at_sequence: Option<i64>,
}

impl Chosen {
    fn open(self, target: &Target) -> Result<(Workspace, Which)> {
        let which = self.snapshot.map(Which::Id).or(self.at_sequence.map(Which::AtSequence));
        Ok((self.chat.workspace(target)?, which.unwrap_or(Which::Latest)))
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Compression {
    #[default]
    None,
    Gzip,
    Zstd,
}

impl From<Compression> for pb::Compression {
    fn from(compression: Compression) -> Self {
        match compression {
            Compression::None => Self::Unspecified,
            Compression::Gzip => Self::Gzip,
            Compression::Zstd => Self::Zstd,
        }
    }
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        match self {
            Self::Save(save) => save.run(target, output).await,
            Self::Restore(restore) => restore.run(target, output).await,
            Self::Import(import) => import.run(target, output).await,
            Self::Export(export) => export.run(target).await,
            Self::List(chat) => output.list(COLUMNS, chat.workspace(target)?.list_snapshots(), record).await,
            Self::Files { path, chosen } => {
                browse::files(chosen.open(target)?, &path.unwrap_or_default(), output).await
            }
            Self::Cat { path, chosen } => {
                let (workspace, which) = chosen.open(target)?;
                output::stream(workspace.read_file(which, path).await?).await
            }
            Self::Diff { old, new, chat } => browse::diff(&chat.workspace(target)?, &old, new, output).await,
            Self::Verify(chosen) => browse::verify(chosen.open(target)?, output).await,
            Self::Delete { id, chat, .. } => {
                let workspace = chat.workspace(target)?;
                let count = match &id {
                    Some(id) => workspace.delete(id).await.map(|()| 1)?,
                    None => workspace.delete_all().await?,
                };
                let text = format!("Deleted {}.", counted(count, "snapshot", "snapshots"));
                output.result(&json!({ "id": id, "deleted": count }), &text)
            }
            Self::Workspace { keep_last, idle_expiry, chat } => {
                let workspace = chat.workspace(target)?;
                let described = match (keep_last, idle_expiry) {
                    (None, None) => workspace.get().await?,
                    _ => workspace.set_rules(keep_last, idle_expiry).await?,
                };
                browse::workspace(&described, output)
            }
        }
    }
}

fn record(snapshot: &Snapshot) -> Value {
    json!({
        "id": snapshot.id,
        "parent_id": Some(&snapshot.parent_id).filter(|id| !id.is_empty()),
        "create_time": time(snapshot.create_time),
        "sequence": snapshot.journal_sequence,
        "files": snapshot.file_count,
        "size_bytes": snapshot.size_bytes,
        "added_bytes": snapshot.added_bytes,
    })
}

/// Formats a path. A byte that is not UTF-8 shows as `\xFF`, and the top folder as `.`.
fn shown(path: impl AsRef<OsStr>) -> String {
    let part = |part: std::str::Utf8Chunk<'_>| {
        part.invalid().iter().fold(part.valid().to_owned(), |text, byte| format!("{text}\\x{byte:02X}"))
    };
    let text: String = path.as_ref().as_bytes().utf8_chunks().map(part).collect();
    if text.is_empty() { ".".to_owned() } else { text }
}

fn shown_bytes(path: &[u8]) -> String {
    shown(OsStr::from_bytes(path))
}

fn note_path(label: &str, path: &str) {
    output::note(&format!("{label}: {}", output::one_line(path)));
}

fn progress(bar: &ProgressBar) -> Progress {
    let bar = bar.clone();
    Progress::new(move |done, total| {
        if let Some(total) = total {
            bar.set_length(total);
        }
        bar.set_position(done);
    })
}

/// Unwraps a service's error, so that `main` recognizes it and prints its hint.
pub fn plain(error: snapshot::Error) -> anyhow::Error {
    match error {
        snapshot::Error::Call(error) => error.into(),
        error => error.into(),
    }
}
