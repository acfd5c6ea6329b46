//! Adds what a chat lacks of one transcript. The journal checks every batch before any is written.

use std::collections::HashMap;

use anyhow::Result;
use custody_client::{
    Member,
    proto::journal::v1::{AppendEntriesRequest, Entry, ListEntriesRequest},
};
use custody_transcript::{Follows, Located, Transcript};
use futures::TryStreamExt;
use indicatif::ProgressBar;

use super::{batch, export::Export, files, tally::Tally};

pub struct Plan<'a> {
    caller: &'a Member,
    chat: &'a str,
    transcript: Transcript,
    /// The sequence of each entry that the chat is known to have. The journal skips any other that it has by its key.
    sequences: Vec<Option<i64>>,
    batches: Vec<Vec<usize>>,
    head: i64,
}

impl<'a> Plan<'a> {
    pub async fn new(caller: &'a Member, chat: &'a str, transcript: Transcript) -> Result<Self> {
        let (sequences, head) = find(caller, chat, &transcript.entries).await?;
        let batches = batch::split(&transcript.entries, (0..sequences.len()).filter(|&at| sequences[at].is_none()));
        Ok(Self { caller, chat, transcript, sequences, batches, head })
    }

    pub async fn check(&self, bar: &ProgressBar) -> Result<()> {
        let all = &self.transcript.entries;
        for batch in &self.batches {
            let entries = batch.iter().map(|&index| all[index].entry.clone()).collect();
            let request = AppendEntriesRequest { validate_only: true, ..request(self.chat, entries) };
            batch::send(self.caller, request, |at| all[batch[at]].line).await?;
            bar.inc(batch.len() as u64);
        }
        Ok(())
    }

    /// Appends the entries, and returns the chat's head. Their files are dropped unless `export` is given.
    pub async fn write(self, export: Option<&Export>, bar: &ProgressBar) -> Result<(Tally, i64)> {
        let Self { caller, chat, transcript, mut sequences, batches, mut head } = self;
        let mut all = transcript.entries;
        let mut tally = Tally { dropped: transcript.dropped, ..Tally::default() };
        let mut first = sequences.iter().flatten().min().copied();
        for batch in batches {
            let mut uploads = Vec::new();
            let mut entries = Vec::new();
            for &index in &batch {
                let mut entry = std::mem::take(&mut all[index].entry);
                for file in std::mem::take(&mut all[index].files).into_iter().rev() {
                    match files::attach(caller, export, file, &mut entry).await? {
                        Some(id) => uploads.push(id),
                        None => tally.dropped.attachments += 1,
                    }
                }
                entries.push(entry);
            }
            entries[0].parent_sequence = match all[batch[0]].follows {
                Follows::End => None,
                Follows::Start => first.map(|first| first - 1),
                Follows::Entry(parent) => sequences[parent],
            };
            let appended = batch::send(caller, request(chat, entries), |at| all[batch[at]].line).await?;
            // A key depends on the entries before it, so those that the journal skips are the first of a batch.
            let skipped = batch.len() - appended.entries.len();
            for (&index, entry) in batch[skipped..].iter().zip(&appended.entries) {
                sequences[index] = Some(entry.sequence);
                first = first.or(Some(entry.sequence));
            }
            for id in uploads {
                if skipped > 0 { caller.delete_item(&id).await? } else { tally.files += 1 }
            }
            tally.added += appended.entries.len();
            tally.redactions += i64::from(appended.redaction_count);
            head = appended.head;
            bar.inc(batch.len() as u64);
        }
        tally.skipped = all.len() - tally.added;
        Ok((tally, head))
    }
}

fn request(chat: &str, entries: Vec<Entry>) -> AppendEntriesRequest {
    AppendEntriesRequest { conversation_id: chat.to_owned(), entries, ..Default::default() }
}

/// Returns the sequences of those entries that have an external id and are in the chat, and the chat's head.
async fn find(caller: &Member, chat: &str, entries: &[Located]) -> Result<(Vec<Option<i64>>, i64)> {
    let list = |external_id: &str| {
        let (conversation_id, external_id) = (chat.to_owned(), external_id.to_owned());
        caller.list_entries(ListEntriesRequest { conversation_id, external_id, ..Default::default() })
    };
    let ids = entries.iter().map(|located| located.entry.external_id.as_str());
    let mut missing: HashMap<&str, usize> = ids.zip(0..).filter(|(id, _)| !id.is_empty()).collect();
    let mut sequences = vec![None; entries.len()];
    let (mut head, mut hidden) = (0, 0);
    if !missing.is_empty() {
        let mut stored = list("");
        while let Some(entry) = stored.try_next().await? {
            if let Some(index) = missing.remove(entry.external_id.as_str()) {
                sequences[index] = Some(entry.sequence);
            }
            hidden += usize::from(entry.retracted);
            head = entry.sequence;
        }
    }
    // An entry that was retracted or erased does not show its external id, but can be found by it.
    let mut missing = Vec::from_iter(missing);
    missing.sort_by_key(|(_, index)| *index);
    for (id, index) in missing {
        if hidden > 0 {
            sequences[index] = list(id).try_next().await?.map(|entry| entry.sequence);
            hidden -= usize::from(sequences[index].is_some());
        }
    }
    Ok((sequences, head))
}
