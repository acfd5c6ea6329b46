//! `custody chat import-account`. One thread reads the export, and stays only a few conversations ahead of the journal.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use custody_transcript::Transcript;
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use serde_json::json;
use tokio::sync::mpsc;

use super::{
    batch::Refused,
    chats::{Chats, Imported},
    export::Export,
    summary::Summary,
    tally::Tally,
};
use crate::{
    input::Input,
    output::{self, Output, byte_progress, counted, one_line},
    target::Target,
};

/// How many conversations are imported at once.
const AT_ONCE: usize = 4;

#[derive(Args)]
pub struct Account {
    /// An export's ZIP, its folder, or one file of JSON or JSON Lines, or - for standard input
    file: Input,
    /// Read and count it, and call no service
    #[arg(long)]
    dry_run: bool,
    /// Drop and count the pictures and files in it, instead of uploading them to your Library
    #[arg(long)]
    no_files: bool,
    /// Also import the conversations whose chats have been deleted since an earlier import
    #[arg(long)]
    include_deleted: bool,
}

pub enum Outcome {
    Imported(Box<Imported>),
    /// It was read and no more: in a dry run, or because it has no entries.
    Read(Tally),
    Deleted,
    Failed(anyhow::Error),
}

/// A conversation, with the words that name its place in the export.
type Found = (String, Result<Transcript>);

impl Account {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = (!self.dry_run).then(|| target.member()).transpose()?;
        let export = Arc::new(Export::open(&self.file)?);
        let files = (!self.no_files).then_some(&*export);
        let chats = caller.as_ref().map(|caller| Chats { caller, files, include_deleted: self.include_deleted });
        let bar = byte_progress(if self.dry_run { "Reading" } else { "Importing" });
        export.bytes.inspect(|bytes| bar.set_length(*bytes));

        let (sender, mut found) = mpsc::channel(1);
        let reader = std::thread::spawn({
            let (export, bar) = (export.clone(), bar.clone());
            move || read(&export, &bar, &sender)
        });
        let imports = stream::poll_fn(|context| found.poll_recv(context))
            .map(async |(place, transcript)| (place, import(chats.as_ref(), transcript).await));
        let mut outcomes = std::pin::pin!(imports.buffered(AT_ONCE));

        let mut summary = Summary { unread_files: export.unread, ..Summary::default() };
        while let Some((place, outcome)) = outcomes.next().await {
            let outcome =
                outcome.with_context(|| format!("the import stopped at {place}; run it again to add the rest"))?;
            match &outcome {
                Outcome::Imported(one) if output.json => {
                    let record = json!({ "id": one.chat.id, "title": one.chat.title, "created": one.is_new });
                    bar.suspend(|| output.result(&one.tally.record(record), ""))?;
                }
                Outcome::Failed(error) => bar.suspend(|| output::note(&format!("{place} is not imported: {error:#}"))),
                _ => {}
            }
            summary.add(&outcome);
        }
        summary.unread_files += reader.join().ok().with_context(|| format!("reading {} stopped early", self.file))?;
        bar.finish_and_clear();
        ensure!(summary.conversations > 0, "{} holds no conversations in a known format", self.file);
        summary.print(self.dry_run, output)?;
        ensure!(
            summary.failed == 0,
            "{} not imported",
            counted(summary.failed, "conversation was", "conversations were")
        );
        Ok(())
    }
}

/// Sends each conversation of the export, until nobody receives them. Returns how many files held something else.
fn read(export: &Export, bar: &ProgressBar, sender: &mpsc::Sender<Found>) -> usize {
    let mut foreign = 0;
    for file in export.transcripts.iter().take_while(|_| !sender.is_closed()) {
        let name = one_line(file);
        let opened = export.read(file, |input| {
            let mut all = (1..).zip(custody_transcript::read_each(bar.wrap_read(input))).peekable();
            while let Some((number, transcript)) = all.next() {
                let is_unknown = transcript.as_ref().is_err_and(|error| error.is_unknown_format());
                if export.is_mixed && is_unknown && number == 1 && all.peek().is_none() {
                    foreign += 1;
                } else if sender
                    .blocking_send((format!("conversation {number} of {name}"), transcript.map_err(Into::into)))
                    .is_err()
                {
                    break;
                }
            }
        });
        if let Err(error) = opened {
            let _ = sender.blocking_send((name, Err(error)));
        }
    }
    foreign
}

/// Imports one conversation. An error is one that the next conversation would meet too.
async fn import(chats: Option<&Chats<'_>>, transcript: Result<Transcript>) -> Result<Outcome> {
    Ok(match (transcript, chats) {
        (Err(error), _) => Outcome::Failed(error),
        (Ok(transcript), Some(chats)) if !transcript.entries.is_empty() => match chats.import(transcript).await {
            Err(error) if error.is::<Refused>() => Outcome::Failed(error),
            imported => imported?.map_or(Outcome::Deleted, |imported| Outcome::Imported(Box::new(imported))),
        },
        (Ok(Transcript { entries, dropped, .. }), _) => {
            Outcome::Read(Tally { added: entries.len(), dropped, ..Tally::default() })
        }
    })
}
