//! `custody chat import` and `custody chat import-account`.

mod account;
mod batch;
mod chats;
mod cursor;
mod export;
mod files;
mod plan;
mod summary;
mod tally;

pub use account::Account;
use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use custody_client::{Member, proto::journal::v1::AssistantProfile};
use custody_transcript::Transcript;
use serde_json::json;

use self::{export::Export, plan::Plan};
use crate::{
    input::Input,
    output::{Output, progress, spinner},
    target::has_claim,
};

const SEVERAL: &str = "`custody chat import-account` makes a chat for each";

#[derive(Args)]
pub struct Import {
    id: String,
    /// One conversation as JSON or JSON Lines, in any format that docs/import.md lists, or - for standard input
    file: Input,
    /// Drop and count the pictures and files in it, instead of uploading them to your Library
    #[arg(long)]
    no_files: bool,
}

impl Import {
    pub async fn run(self, caller: &Member, output: Output) -> Result<()> {
        let Self { id, file, no_files } = self;
        let untouched = || format!("nothing was imported from {file}");
        let export = Export::open(&file)?;
        let transcript = only_conversation(&export).with_context(untouched)?;
        let total = transcript.entries.len();
        // A claim cannot upload, and a General room takes no attachments.
        let uploads = !no_files
            && !has_claim()
            && transcript.entries.iter().any(|located| !located.files.is_empty())
            && caller.get_conversation(&id).await?.profile() != AssistantProfile::General;

        let plan = Plan::new(caller, &id, transcript).await.with_context(untouched)?;
        plan.check(&progress("Checking", total)).await.with_context(untouched)?;
        let (tally, head) = plan
            .write(uploads.then_some(&export), &progress("Importing", total))
            .await
            .with_context(|| format!("the import of {file} stopped; run it again to add the rest"))?;
        output.result(&tally.record(json!({ "id": id, "head": head })), &tally.lines().join("\n"))
    }
}

fn only_conversation(export: &Export) -> Result<Transcript> {
    let _reading = spinner("Reading");
    let [name] = &export.transcripts[..] else { bail!("it holds several files of conversations; {SEVERAL}") };
    export
        .read(name, |input| custody_transcript::read(input))?
        .map_err(|error| if error.is_several() { anyhow!("{error}; {SEVERAL}") } else { error.into() })
}
