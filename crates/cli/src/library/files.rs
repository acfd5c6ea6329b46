//! Uploading and downloading.

use std::{
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use custody_client::{
    Member,
    proto::{
        journal::v1::{Item, ItemSelector, ResourceKind, UploadHeader},
        retrieval::v1::WaitUntilSearchableRequest,
    },
};
use futures::TryStreamExt;
use serde_json::json;

use super::{record, show};
use crate::{
    index,
    output::{self, Output, byte_progress, counted, one_line, progress, spinner},
};

#[derive(Args)]
pub struct Upload {
    /// - is standard input, and needs --title
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// For one file. If the file has no extension, this one's gives the format [default: the file's name]
    #[arg(long)]
    title: Option<String>,
    /// Such as text/markdown. It goes before the extension
    #[arg(long, value_name = "TYPE")]
    media_type: Option<String>,
    /// For one file: make it a new version of this
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    replace: Option<String>,
}

impl Upload {
    pub async fn run(self, caller: &Member, kind: ResourceKind, wait: bool, output: Output) -> Result<()> {
        ensure!(
            self.files.len() == 1 || self.title.is_none() && self.replace.is_none(),
            "--title and --replace take one file"
        );
        // Check every file first, so that a mistyped name does not leave half of them uploaded.
        for file in &self.files {
            if is_standard(file) {
                ensure!(
                    self.title.is_some() || self.replace.is_some(),
                    "standard input has no name; give it one with --title"
                );
            } else {
                let found = file.metadata().with_context(|| format!("cannot read {}", file.display()))?;
                ensure!(!found.is_dir(), "{} is a folder; name the files in it", file.display());
            }
        }
        let header = UploadHeader {
            kind: kind.into(),
            item_id: self.replace.unwrap_or_default(),
            title: self.title.unwrap_or_default(),
            media_type: self.media_type.unwrap_or_default(),
            ..Default::default()
        };
        let bar = progress("Uploading", self.files.len());
        let mut waiting = Vec::new();
        for file in &self.files {
            let item = if is_standard(file) {
                caller.upload_item(header.clone(), tokio::io::stdin()).await
            } else {
                caller.upload_file(header.clone(), file).await
            };
            let item = item.with_context(|| format!("cannot add {}", file.display()));
            match item {
                Ok(item) if wait => waiting.push(item),
                Ok(item) => bar.suspend(|| output.result(&record(&item), &item.id))?,
                Err(error) => {
                    bar.suspend(|| waiting.iter().try_for_each(|item| output.result(&record(item), &item.id)))?;
                    return Err(error);
                }
            }
            bar.inc(1);
        }
        drop(bar);
        until_indexed(caller, waiting, output).await
    }
}

async fn until_indexed(caller: &Member, documents: Vec<Item>, output: Output) -> Result<()> {
    let mut failures = 0;
    for Item { id, .. } in documents {
        let indexing = spinner("Indexing");
        index::wait(caller, WaitUntilSearchableRequest { document_id: id.clone(), ..Default::default() }).await?;
        let item = caller.get_item(&id).await?.item.unwrap_or_default();
        drop(indexing);
        output.result(&record(&item), &id)?;
        if let Some(causes) = show::unread(&item) {
            output::note(&format!("{} is only partly read: {causes}", one_line(&item.title)));
        }
        failures += usize::from(note_failure(&item));
    }
    ensure!(failures == 0, "{} stored, and cannot be searched", counted(failures, "file is", "files are"));
    Ok(())
}

fn note_failure(item: &Item) -> bool {
    show::failure(item)
        .inspect(|why| output::note(&format!("{} is not indexed: {why}", one_line(&item.title))))
        .is_some()
}

fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

#[derive(Args)]
pub struct Save {
    /// Write its content to this file, which is replaced; - is standard output
    #[arg(long = "output", short = 'o', id = "output_file", value_name = "FILE")]
    file: Option<PathBuf>,
}

impl Save {
    pub async fn get(self, caller: &Member, selector: ItemSelector, output: Output) -> Result<()> {
        let found = caller.get_item(selector.clone()).await?;
        let item = found.item.unwrap_or_default();
        let is_file = matches!(item.kind(), ResourceKind::Document | ResourceKind::Artifact);
        let Some(path) = self.file else { return describe(&item, (!is_file).then_some(found.text), output) };
        let data = if is_file {
            caller.download_item(selector).await?.data
        } else {
            Box::pin(futures::stream::iter([Ok(found.text.into_bytes())]))
        };
        let bar = byte_progress("Downloading");
        let mut data = data.inspect_ok(move |piece| bar.inc(piece.len() as u64));
        if is_standard(&path) {
            ensure!(
                !io::stdout().is_terminal(),
                "a file's bytes are not for a terminal; send them to a file or a pipe"
            );
            return output::stream(Box::pin(data)).await;
        }
        // A download that fails halfway must not destroy the file that was there.
        let cannot = || format!("cannot write {}", path.display());
        let path = path.canonicalize().unwrap_or_else(|_| path.clone());
        ensure!(
            path.is_file() || !path.exists(),
            "{} is not a plain file; name one, or - for standard output",
            path.display()
        );
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path)).with_context(cannot)?;
        while let Some(piece) = data.try_next().await? {
            file.write_all(&piece).with_context(cannot)?;
        }
        drop(data);
        file.persist(&path).with_context(cannot)?;
        output.result(&record(&item), &format!("Wrote {}.", one_line(&path.to_string_lossy())))
    }
}

fn describe(item: &Item, text: Option<String>, output: Output) -> Result<()> {
    let mut described = record(item);
    described["text"] = json!(text);
    output.table(show::columns(item.kind()), &[described])?;
    if !output.json {
        note_failure(item);
        text.iter().filter(|text| !text.is_empty()).try_for_each(|text| {
            output.result(&json!(null), &format!("\n{}", text.replace("\r\n", "\n").trim_end()))
        })?;
    }
    Ok(())
}
