//! `custody chat import`: the journal checks every batch before any is written.

use anyhow::{Context, Error, Result};
use custody_client::{
    Member,
    proto::journal::v1::{AppendEntriesRequest, AppendEntriesResponse},
};
use custody_transcript::{Dropped, Located};
use prost::Message;
use serde_json::json;

use crate::{
    input::Input,
    output::{Output, counted, progress},
};

const BATCH_ENTRIES: usize = 500;
const BATCH_BYTES: usize = 3 * 1024 * 1024;

pub async fn run(caller: &Member, chat: &str, file: &Input, output: Output) -> Result<()> {
    let untouched = || format!("nothing was imported from {file}");
    let transcript = custody_transcript::parse(&file.read()?).with_context(untouched)?;
    let batches = batches(&transcript.entries);
    let total = transcript.entries.len();

    let checking = progress("Checking", total);
    for batch in &batches {
        send(caller, chat, batch, true).await.with_context(untouched)?;
        checking.inc(batch.len() as u64);
    }
    drop(checking);

    let importing = progress("Importing", total);
    let mut added = 0;
    let mut redactions = 0;
    let mut head = 0;
    for batch in &batches {
        let appended = send(caller, chat, batch, false).await.with_context(|| {
            format!("the import stopped at line {} of {file}; run it again to add the rest", batch[0].line)
        })?;
        added += appended.entries.len();
        redactions += i64::from(appended.redaction_count);
        head = appended.head;
        importing.inc(batch.len() as u64);
    }
    drop(importing);

    let skipped = total - added;
    let dropped = transcript.dropped;
    let record = json!({
        "id": chat,
        "added": added,
        "skipped": skipped,
        "redactions": redactions,
        "head": head,
        "dropped": {
            "reasoning_blocks": dropped.reasoning_blocks,
            "reasoning_bytes": dropped.reasoning_bytes,
            "attachments": dropped.attachments,
        },
    });
    output.result(&record, &report(added, skipped, redactions, dropped))
}

/// Splits the entries into batches. One that is larger than a batch is sent alone, and the journal accepts or refuses
/// it.
fn batches(entries: &[Located]) -> Vec<&[Located]> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut bytes = 0;
    for (index, located) in entries.iter().enumerate() {
        let size = located.entry.encoded_len();
        if index > start && (index - start == BATCH_ENTRIES || bytes + size > BATCH_BYTES) {
            batches.push(&entries[start..index]);
            (start, bytes) = (index, 0);
        }
        bytes += size;
    }
    batches.push(&entries[start..]);
    batches
}

async fn send(caller: &Member, chat: &str, batch: &[Located], validate_only: bool) -> Result<AppendEntriesResponse> {
    let entries = batch.iter().map(|located| located.entry.clone()).collect();
    let request =
        AppendEntriesRequest { conversation_id: chat.to_owned(), entries, validate_only, ..Default::default() };
    caller.append_entries(request).await.map_err(|error| {
        let named = error.metadata("field").and_then(entry_index);
        let too_large_alone = (batch.len() == 1 && error.metadata("limit").is_some()).then_some(0);
        match named.or(too_large_alone).and_then(|index| Some((index, batch.get(index)?.line))) {
            // The error names an index in the batch, but the user needs the line of their file.
            Some((index, line)) => {
                Error::msg(format!("line {line}: {}", error.to_string().replace(&format!("entries[{index}]"), "entry")))
            }
            None => error.into(),
        }
    })
}

/// Returns the entry's index in a field's path: 3 for `entries[3].message.role`.
fn entry_index(field: &str) -> Option<usize> {
    field.strip_prefix("entries[")?.split_once(']')?.0.parse().ok()
}

fn report(added: usize, skipped: usize, redactions: i64, dropped: Dropped) -> String {
    let mut lines = vec![format!("Added {}.", counted(added, "entry", "entries"))];
    if skipped > 0 {
        lines.push(format!("Skipped {} already there.", counted(skipped, "entry that was", "entries that were")));
    }
    if redactions > 0 {
        lines.push(format!("Redacted {}.", counted(redactions, "secret", "secrets")));
    }
    if dropped.reasoning_blocks > 0 {
        let blocks = counted(dropped.reasoning_blocks, "block", "blocks");
        lines.push(format!("Dropped {blocks} of hidden reasoning ({} bytes).", dropped.reasoning_bytes));
    }
    if dropped.attachments > 0 {
        lines.push(format!("Dropped {} with no URL.", counted(dropped.attachments, "attachment", "attachments")));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use custody_client::proto::journal::v1::Entry;

    use super::*;

    fn batch_lengths(sizes: &[usize]) -> Vec<usize> {
        let located = |&size| Located { line: 1, entry: Entry { id: "x".repeat(size), ..Default::default() } };
        batches(&sizes.iter().map(located).collect::<Vec<_>>()).iter().map(|batch| batch.len()).collect()
    }

    #[test]
    fn a_batch_ends_at_its_count_or_its_size() {
        const MIB: usize = 1024 * 1024;
        assert_eq!(batch_lengths(&[1; 1001]), [500, 500, 1]);
        assert_eq!(batch_lengths(&[MIB, MIB, MIB, 1]), [2, 2]);
        assert_eq!(batch_lengths(&[4 * MIB, 1, 4 * MIB]), [1, 1, 1]);
    }

    #[test]
    fn a_field_names_its_entry() {
        let fields = ["entries[13].message.citations[2]", "entries[0]", "entries", "conversation_id"];
        assert_eq!(fields.map(entry_index), [Some(13), Some(0), None, None]);
    }
}
