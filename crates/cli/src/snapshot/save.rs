//! `custody snapshot save` and `import`.

use std::{convert::Infallible, path::PathBuf};

use anyhow::Result;
use clap::Args;
use custody_client::{
    ErrorReason,
    proto::sandbox_snapshot::v1::Snapshot,
    snapshot::{Error, Note, NoteKind, Parent, SaveOptions},
};
use indicatif::HumanBytes;
use serde_json::Value;

use super::{Chat, Compression, lineage::Lineage, note_path, plain, progress, record, shown, shown_bytes};
use crate::{
    input::{Input, numbered_lines},
    output::{self, Output, byte_progress, counted},
    target::Target,
};

const SKIPPED: &str = "skipped, as it is a socket, a FIFO or a device";

#[derive(Args)]
struct Common {
    #[command(flatten)]
    chat: Chat,
    /// The chat's entry that these files go with
    #[arg(long, value_name = "N")]
    sequence: Option<i64>,
    /// Leave out what this line of a .gitignore would; may be repeated
    #[arg(long, value_name = "PATTERN")]
    exclude: Vec<String>,
    /// A file of such patterns
    #[arg(long, value_name = "FILE")]
    exclude_from: Vec<Input>,
}

fn parse_parent(text: &str) -> Result<Parent, Infallible> {
    Ok(match text {
        "latest" => Parent::Latest,
        "none" => Parent::None,
        id => Parent::Id(id.to_owned()),
    })
}

impl Common {
    fn options(self, parent: Parent) -> Result<SaveOptions> {
        let mut options = SaveOptions::new(parent);
        options.journal_sequence = self.sequence;
        for file in self.exclude_from {
            options.excludes.extend(numbered_lines(&file.read()?).map(|(_, line)| line.to_owned()));
        }
        options.excludes.extend(self.exclude);
        Ok(options)
    }
}

#[derive(Args)]
pub struct Save {
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    common: Common,
    /// The snapshot that these files came from: its id, `none` or `latest`. The save fails if there is a later one
    /// [default: what this folder was last restored from or saved as, or else none]
    #[arg(long, value_name = "ID", value_parser = parse_parent)]
    parent: Option<Parent>,
    /// Read every file, even one whose inode and change time are as they were
    #[arg(long)]
    reread: bool,
    /// Save nothing if a file vanishes or will not stop changing
    #[arg(long)]
    strict: bool,
}

impl Save {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let workspace = self.common.chat.workspace(target)?;
        let bar = byte_progress("Saving");
        let chat = self.common.chat.chat.clone();
        let lineage = Lineage::of(&self.folder);
        let recorded = lineage.snapshot_in(&chat);
        let parent = self.parent.clone().or(recorded.clone().map(Parent::Id)).unwrap_or(Parent::None);
        let mut options = self.common.options(parent)?;
        (options.reread, options.strict, options.progress) = (self.reread, self.strict, progress(&bar));
        let outcome = workspace.save(&self.folder, options).await;
        bar.finish_and_clear();
        if let Err(Error::Unsteady(notes)) = &outcome {
            notes.iter().for_each(|note| note_path(word(note.kind), &shown(&note.path)));
        }
        let saved = match outcome {
            Err(Error::Call(error)) if error.reason() == Some(ErrorReason::ParentStale) && self.parent.is_none() => {
                let folder = output::one_line(&shown(&self.folder));
                return Err(anyhow::Error::new(error).context(match recorded {
                    Some(id) => format!("{folder} was last restored from or saved as {id}"),
                    None => format!("there is no record of which snapshot {folder} came from"),
                }));
            }
            outcome => outcome.map_err(plain)?,
        };
        lineage.with(&chat, &saved.snapshot.id).record(&self.folder);

        let mut record = record(&saved.snapshot);
        (record["read_bytes"], record["sent_bytes"]) = (saved.read_bytes.into(), saved.sent_bytes.into());
        let kinds = [
            (NoteKind::Skipped, SKIPPED),
            (NoteKind::Vanished, "left out, as it vanished during the save"),
            (NoteKind::Changing, "saved while it was changing, and may mix two versions"),
        ];
        for (kind, label) in kinds {
            let of_kind = saved.notes.iter().filter(|note| note.kind == kind);
            let paths: Vec<_> = of_kind.map(|Note { path, .. }| shown(path)).collect();
            paths.iter().for_each(|path| note_path(label, path));
            record[word(kind)] = paths.into();
        }
        print(&saved.snapshot, &record, output)
    }
}

fn word(kind: NoteKind) -> &'static str {
    match kind {
        NoteKind::Vanished => "vanished",
        NoteKind::Changing => "changing",
        _ => "skipped",
    }
}

#[derive(Args)]
pub struct Import {
    /// A tar archive, or - for standard input
    file: Input,
    #[command(flatten)]
    common: Common,
    /// The snapshot that these files came from: its id, `none` or `latest`. The save fails if there is a later one
    /// [default: latest]
    #[arg(long, value_name = "ID", value_parser = parse_parent)]
    parent: Option<Parent>,
    /// How the archive is compressed
    #[arg(long, value_enum, default_value_t)]
    compression: Compression,
}

impl Import {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let workspace = self.common.chat.workspace(target)?;
        let bar = byte_progress("Importing");
        let mut options = self.common.options(self.parent.clone().unwrap_or(Parent::Latest))?;
        options.progress = progress(&bar);
        let imported = workspace.import_archive(self.file.open().await?, self.compression.into(), options).await;
        bar.finish_and_clear();
        let imported = imported.map_err(plain)?;

        let skipped: Vec<_> = imported.skipped_paths.iter().map(|path| shown_bytes(path)).collect();
        skipped.iter().for_each(|path| note_path(SKIPPED, path));
        if let more @ 1.. = imported.skipped_count - skipped.len() as i64 {
            output::note(&format!("{more} more were skipped"));
        }
        let snapshot = imported.snapshot.unwrap_or_default();
        if self.parent.is_none() && !snapshot.parent_id.is_empty() {
            let replaced = &snapshot.parent_id;
            output::note(&format!(
                "note: this is now the latest in place of {replaced}; --parent refuses a stale archive"
            ));
        }
        let mut record = record(&snapshot);
        (record["skipped"], record["skipped_count"]) = (skipped.into(), imported.skipped_count.into());
        print(&snapshot, &record, output)
    }
}

fn print(snapshot: &Snapshot, record: &Value, output: Output) -> Result<()> {
    if !output.json {
        let [size, added] = [snapshot.size_bytes, snapshot.added_bytes].map(|bytes| HumanBytes(bytes as u64));
        let files = counted(snapshot.file_count, "file", "files and folders");
        output::note(&format!("Saved {files}, {size} in all. That added {added} to the store."));
    }
    output.result(record, &snapshot.id)
}
