//! Saves one member's memories in batches, and names the line of one that is refused.

use anyhow::{Result, anyhow};
use custody_client::Memories;
use custody_transcript::Remembered;
use indicatif::ProgressBar;
use prost::Message;

const BATCH_MEMORIES: usize = 500;
const BATCH_BYTES: usize = 1 << 20;

/// Returns how many had already been saved. `bar` counts the memories of the whole import.
pub async fn save(memories: &Memories, mut rest: &[Remembered], bar: &ProgressBar) -> Result<usize> {
    let mut repeated = 0;
    while !rest.is_empty() {
        let batch = &rest[..batch_length(rest)];
        let answer = memories.batch_save_memories(batch.iter().map(|one| one.memory.clone()).collect()).await;
        let answer = answer.map_err(|error| {
            let field = error.metadata("field").and_then(|field| field.strip_prefix("memories[")?.split_once("]."));
            let at = field.and_then(|(at, _)| at.parse().ok()).filter(|at: &usize| *at < batch.len());
            let kept = match bar.position() {
                0 => "nothing was imported".to_owned(),
                saved => format!("the first {saved} are imported, and running this again saves only the rest"),
            };
            let Some(at) = at else { return anyhow::Error::new(error).context(kept) };
            // The error names an index in the batch, which is not the memory's place in the file.
            let cause = error.to_string().replace(&format!("memories[{at}]."), "its ");
            anyhow!("memory {} of the file, on line {}, failed; {kept}: {cause}", batch[at].number, batch[at].line)
        })?;
        repeated += answer.already_saved_count as usize;
        bar.inc(batch.len() as u64);
        rest = &rest[batch.len()..];
    }
    Ok(repeated)
}

fn batch_length(rest: &[Remembered]) -> usize {
    let mut bytes = 0;
    let has_room = |one: &&Remembered| {
        bytes += one.memory.encoded_len();
        bytes <= BATCH_BYTES
    };
    rest.iter().take(BATCH_MEMORIES).take_while(has_room).count().max(1)
}
