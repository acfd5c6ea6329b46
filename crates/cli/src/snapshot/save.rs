//! `custody snapshot save` and `import`.

use std::{convert::Infallible, path::PathBuf};

use anyhow::Result;
use clap::Args;
use custody_client::{
    proto::sandbox_snapshot::v1::Snapshot,
    snapshot::{Error, Note, NoteKind, Parent, SaveOptions},
};
use indicatif::HumanBytes;
use serde_json::Value;

use super::{Chat, Compression, note_path, plain, progress, record, shown, shown_bytes};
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
    /// The snapshot that these files came from: its id, or `none`. The save fails if there is a later one
    #[arg(long, value_name = "ID", default_value = "latest", value_parser = parse_parent)]
    parent: Parent,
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
    fn options(self) -> Result<SaveOptions> {
        let mut options = SaveOptions::new(self.parent);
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
    /// Read every file, even one whose inode and change time are as they were
    #[arg(long)]
    reread: bool,
    /// Save nothing if a file vanishes or will not stop changing
    #[arg(long)]
    strict: bool,
}

impl Save {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let (workspace, bar) = (self.common.chat.workspace(target)?, byte_progress("Saving"));
        let mut options = self.common.options()?;
        (options.reread, options.strict, options.progress) = (self.reread, self.strict, progress(&bar));
        let outcome = workspace.save(&self.folder, options).await;
        bar.finish_and_clear();
        if let Err(Error::Unsteady(notes)) = &outcome {
            notes.iter().for_each(|note| note_path(word(note.kind), &shown(&note.path)));
        }
        let saved = outcome.map_err(plain)?;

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
    /// How the archive is compressed
    #[arg(long, value_enum, default_value_t)]
    compression: Compression,
}

impl Import {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let (workspace, bar) = (self.common.chat.workspace(target)?, byte_progress("Importing"));
        let mut options = self.common.options()?;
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
