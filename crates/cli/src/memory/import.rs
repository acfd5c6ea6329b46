//! `custody memory import`.

use anyhow::{Context, Result, anyhow};
use custody_client::{
    Memories,
    proto::{date_time, retrieval::v1::Memory},
};
use prost::Message;
use serde_json::json;

use crate::{
    input::Input,
    output::{self, Output, counted, progress},
};

const BATCH_MEMORIES: usize = 500;
const BATCH_BYTES: usize = 1 << 20;

pub async fn run(memories: &Memories, file: &Input, output: Output) -> Result<()> {
    let read = custody_transcript::parse_memories(&file.read()?).with_context(|| format!("cannot import {file}"))?;
    let saving = progress("Saving", read.len());
    let mut rest = &read[..];
    let mut repeated = 0;
    while !rest.is_empty() {
        let saved = read.len() - rest.len();
        let batch = &rest[..batch_length(rest)];
        let answer = memories
            .batch_save_memories(batch.iter().map(|(_, memory)| memory.clone()).collect())
            .await
            .map_err(|error| {
                let field = error.metadata("field").and_then(|field| field.strip_prefix("memories[")?.split_once("]."));
                let at = field.and_then(|(at, _)| at.parse().ok()).filter(|at: &usize| *at < batch.len());
                let kept = match saved {
                    0 => "nothing was imported".to_owned(),
                    _ => format!("the first {saved} are imported, so take those out and run this again"),
                };
                let Some(at) = at else {
                    return anyhow::Error::new(error).context(format!("cannot import {file}; {kept}"));
                };
                // The error names an index in the batch, which is not the memory's place in the file.
                let cause = error.to_string().replace(&format!("memories[{at}]."), "its ");
                anyhow!("memory {} of {file}, on line {}, failed; {kept}: {cause}", saved + at + 1, batch[at].0)
            })?;
        repeated += answer.already_saved_count as usize;
        saving.inc(batch.len() as u64);
        rest = &rest[batch.len()..];
    }
    drop(saving);
    let has_expired =
        |memory: &Memory| memory.expire_time.and_then(date_time).is_some_and(|time| time <= chrono::Utc::now());
    match read.iter().filter(|(_, memory)| has_expired(memory)).count() {
        0 => {}
        expired => output::note(&format!("note: {expired} had already expired, and will not be shown")),
    }
    if repeated > 0 {
        output::note(&format!("note: {repeated} had already been saved; --allow-duplicates saves them again"));
    }
    let imported = read.len() - repeated;
    let record = json!({ "imported": imported, "already_saved": repeated });
    output.result(&record, &format!("Imported {}.", counted(imported, "memory", "memories")))
}

fn batch_length(rest: &[(usize, Memory)]) -> usize {
    let mut bytes = 0;
    let has_room = |(_, memory): &&(usize, Memory)| {
        bytes += memory.encoded_len();
        bytes <= BATCH_BYTES
    };
    rest.iter().take(BATCH_MEMORIES).take_while(has_room).count().max(1)
}
