//! `custody audit export`, `verify`, `checkpoint` and `key`.

use std::{
    fs,
    io::{self, BufRead, Read},
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use custody_client::{Governance, proto::audit::v1::ExportEventsRequest};
use custody_trail::{Checkpoint, Frontier, Keys, Signers, Verifier, hashes, line};
use serde_json::{Value, json};

use crate::{
    input::Input,
    output::{self, Output, counted, spinner},
    target::Target,
};

/// The longest line that is read. The lines of a real export are far shorter.
const LINE_BYTES: u64 = 64 << 10;

/// Reads the trail up to the checkpoint that was the latest when the read began. Returns the cursor to go on from.
async fn read_trail(reader: &Governance, cursor: String, mut take: impl FnMut(Value) -> Result<()>) -> Result<String> {
    let mut request = ExportEventsRequest { cursor, page_size: 1000, end_position: 0 };
    let mut note = None;
    loop {
        let page = reader.export_events(request.clone()).await?;
        if note.is_none() {
            let latest =
                Checkpoint::parse(&page.checkpoint).context("the trail has no checkpoint yet; try again shortly")?;
            let start = hashes(&page.frontier).and_then(|roots| Frontier::new(page.start_position as u64, roots));
            take(line::start(&start.context("the service sent a malformed frontier")?))?;
            (request.end_position, note) = (latest.size as i64, Some(page.checkpoint));
        }
        page.events.iter().try_for_each(|event| take(line::event(event)))?;
        request.cursor = page.next_cursor;
        if page.events.last().is_none_or(|last| last.position + 1 >= request.end_position) {
            return take(line::checkpoint(&note.unwrap_or_default())).map(|()| request.cursor);
        }
    }
}

#[derive(Args)]
pub struct Export {
    /// Go on from the cursor in this file, if it exists, and leave the next one there
    #[arg(long, value_name = "FILE")]
    cursor_file: Option<PathBuf>,
}

impl Export {
    pub async fn run(self, reader: &Governance) -> Result<()> {
        let cursor = match self.cursor_file.as_ref().filter(|file| file.exists()) {
            Some(file) => Input::from(file.clone().into_os_string()).read()?.trim().to_owned(),
            None => String::new(),
        };
        let next = read_trail(reader, cursor, |line| output::line(&line.to_string())).await?;
        let keep =
            |file: PathBuf| fs::write(&file, next + "\n").with_context(|| format!("cannot write {}", file.display()));
        self.cursor_file.map_or(Ok(()), keep)
    }
}

#[derive(Args)]
pub struct Pinned {
    /// A verifier key that you trust, as `custody audit key` prints it; can be repeated
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
}

impl Pinned {
    /// Returns the keys that the user gave or, if there are none, those that the audit service publishes.
    pub async fn or_served(&self, reader: &Governance) -> Result<Keys> {
        if !self.keys.is_empty() {
            return Keys::new(&self.keys);
        }
        output::note("note: with no --key, this trusts the keys that the service itself names");
        Keys::new(&reader.get_checkpoint().await?.verifier_keys)
    }
}

#[derive(Args)]
pub struct Verify {
    /// An export, or several joined in order, or - for standard input. It then needs no fleet
    #[arg(requires_all = ["keys", "checkpoint"])]
    file: Option<Input>,
    #[command(flatten)]
    pinned: Pinned,
    /// A checkpoint that you got elsewhere, such as from the bucket. The trail must reach it, and agree with it
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<Input>,
    /// The export goes on from an earlier one, which ended at --checkpoint
    #[arg(long, requires = "file")]
    continues: bool,
}

impl Verify {
    pub async fn run(self, reader: impl FnOnce() -> Result<Governance>, output: Output) -> Result<()> {
        let pinned = self.checkpoint.as_ref().map(Input::read).transpose()?;
        let working = spinner("Verifying");
        let verifier = match &self.file {
            Some(file) => read_file(file, Verifier::new(Keys::new(&self.pinned.keys)?, pinned.as_deref())?)?,
            None => {
                let reader = reader()?;
                let mut verifier = Verifier::new(self.pinned.or_served(&reader).await?, pinned.as_deref())?;
                let read = |line: Value| verifier.read(&line.to_string()).context("the trail does not verify");
                read_trail(&reader, String::new(), read).await.map(|_| verifier)?
            }
        };
        let verified = verifier.finish(self.continues).context("the trail does not verify")?;
        drop(working);
        if pinned.is_none() {
            output::note(
                "note: with no --checkpoint, this cannot show that the trail was not cut short and signed again",
            );
        }
        let Checkpoint { tenant_id, epoch, size, .. } = verified.checkpoint;
        let first = verified.first_position;
        let record = json!({ "tenant_id": tenant_id, "epoch": epoch, "size": size, "first_position": first, "restores": verified.restores });
        let restores = Some(verified.restores)
            .filter(|count| *count > 0)
            .map(|count| format!(" It records {}.", counted(count, "restore", "restores")));
        let events = counted(size - first, "event", "events");
        output.result(
            &record,
            &format!("The trail verifies: {events}, from position {first}.{}", restores.unwrap_or_default()),
        )
    }
}

fn read_file(file: &Input, mut verifier: Verifier) -> Result<Verifier> {
    let mut lines = io::BufReader::new(file.open_blocking()?);
    let mut line = String::new();
    for number in 1.. {
        line.clear();
        if (&mut lines).take(LINE_BYTES).read_line(&mut line).with_context(|| format!("cannot read {file} as UTF-8"))?
            == 0
        {
            break;
        }
        let text = line.trim_start_matches('\u{feff}').trim();
        if !text.is_empty() {
            verifier.read(text).with_context(|| format!("the trail does not verify, at line {number} of {file}"))?;
        }
    }
    Ok(verifier)
}

pub async fn checkpoint(reader: &Governance, output: Output) -> Result<()> {
    let note = reader.get_checkpoint().await?.checkpoint;
    ensure!(!note.is_empty(), "the trail has no checkpoint yet; try again shortly");
    output.result(&json!({ "checkpoint": note }), note.trim_end())
}

pub fn key(file: Option<Input>, target: &Target, output: Output) -> Result<()> {
    let file = match (file, target.local_fleet()) {
        (Some(file), _) => file,
        (None, Ok(fleet)) => fleet.checkpoint_keys().into_os_string().into(),
        (None, Err(_)) => bail!("there is no local fleet; name the file that is audit's service.checkpoint_keys"),
    };
    let keys =
        Signers::from_pem(file.read()?.as_bytes()).with_context(|| format!("cannot use {file}"))?.verifier_keys();
    keys.iter().try_for_each(|key| output.result(&json!({ "key": key }), key))
}
