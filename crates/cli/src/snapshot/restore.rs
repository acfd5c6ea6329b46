//! `custody snapshot restore` and `export`.

use std::{
    io::{self, IsTerminal},
    path::{Component, PathBuf},
};

use anyhow::{Result, bail, ensure};
use clap::Args;
use custody_client::snapshot::{Error, Existing, RestoreOptions, Which};
use futures::TryStreamExt;

use super::{Chosen, Compression, lineage::Lineage, note_path, plain, progress, record, shown};
use crate::{
    output::{self, Output, byte_progress},
    target::Target,
};

#[derive(Args)]
pub struct Restore {
    /// It is created if it is missing
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    chosen: Chosen,
    /// Only this and all that it holds, at its own path under DIR
    #[arg(long)]
    path: Option<PathBuf>,
    /// Allow a folder that is not empty, and replace whatever has one of the snapshot's names
    #[arg(long)]
    overwrite: bool,
    /// Also remove what the snapshot does not have
    #[arg(long, requires = "overwrite")]
    delete: bool,
}

impl Restore {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let chat = self.chosen.chat.chat.clone();
        let (workspace, which) = self.chosen.open(target)?;
        let bar = byte_progress("Restoring");
        let mut options = RestoreOptions::default();
        (options.path, options.progress) = (self.path.unwrap_or_default(), progress(&bar));
        options.existing = match (self.overwrite, self.delete) {
            (false, _) => Existing::Refuse,
            (true, false) => Existing::Overwrite,
            (true, true) => Existing::Mirror,
        };
        // Look the snapshot up first, so that the folder keeps its record if there is no such snapshot.
        let which = Which::Id(workspace.get_snapshot(which).await?.id);
        // Remove the folder's record of its parent snapshot first. The folder matches no snapshot after a restore that
        // fails halfway, or after one of a single path into an empty folder. Restoring one path over other files only
        // edits them, so the record then stays.
        let is_whole = options.path.components().all(|name| name == Component::CurDir);
        let earlier = if is_whole || !self.overwrite { Lineage::take(&self.folder) } else { Lineage::default() };
        let outcome = workspace.restore(which, &self.folder, options).await;
        bar.finish_and_clear();
        match &outcome {
            Ok(snapshot) if is_whole => Lineage::default().with(&chat, &snapshot.id).record(&self.folder),
            Err(error @ Error::NotEmpty(_)) => {
                earlier.put_back(&self.folder);
                bail!("{error}; choose another folder, or pass --overwrite")
            }
            Err(Error::Damaged(paths)) => paths.iter().for_each(|path| note_path("damaged", &shown(path))),
            _ => {}
        }
        let snapshot = outcome.map_err(plain)?;
        output.result(&record(&snapshot), &snapshot.id)
    }
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    chosen: Chosen,
    /// Only this and all that it holds
    #[arg(long)]
    path: Option<PathBuf>,
    /// How to compress the archive
    #[arg(long, value_enum, default_value_t)]
    compression: Compression,
}

impl Export {
    pub async fn run(self, target: &Target) -> Result<()> {
        ensure!(!io::stdout().is_terminal(), "an archive is not for a terminal; send it to a file or a pipe");
        let (workspace, which) = self.chosen.open(target)?;
        let bar = byte_progress("Exporting");
        let pieces = workspace.export_archive(which, self.path.unwrap_or_default(), self.compression.into()).await?;
        output::stream(Box::pin(pieces.inspect_ok(move |piece| bar.inc(piece.len() as u64)))).await
    }
}
