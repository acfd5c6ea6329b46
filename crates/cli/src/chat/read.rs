//! The commands that print a chat's entries.

use std::collections::HashMap;

use anyhow::Result;
use clap::{Args, value_parser};
use custody_client::{
    Items, Member,
    proto::journal::v1::{Entry, ListEntriesRequest, ReadContextRequest},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::entry;
use crate::output::{self, Output, counted};

#[derive(Args)]
pub struct Read {
    id: String,
    /// Only entries after this sequence
    #[arg(long, value_name = "SEQUENCE")]
    after: Option<i64>,
    /// Only entries before this sequence
    #[arg(long, value_name = "SEQUENCE", value_parser = value_parser!(i64).range(1..))]
    before: Option<i64>,
    /// Start with the latest entry
    #[arg(long)]
    backwards: bool,
    /// Stop after this many
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Only the branch that ends at this entry; 0 is the latest
    #[arg(long, value_name = "SEQUENCE")]
    branch: Option<i64>,
}

impl Read {
    pub async fn run(self, caller: &Member, output: Output) -> Result<()> {
        let limit = self.limit.unwrap_or(usize::MAX);
        let entries = caller.list_entries(ListEntriesRequest {
            conversation_id: self.id.clone(),
            after_sequence: self.after.unwrap_or(0),
            before_sequence: self.before.unwrap_or(0),
            backwards: self.backwards,
            branch_sequence: self.branch,
            page_size: limit.min(1000) as i32,
            ..Default::default()
        });
        print(caller, &self.id, entries.take(limit).boxed(), output).await
    }
}

#[derive(Args)]
pub struct Watch {
    id: String,
    /// First print the entries after this sequence; 0 prints the whole history
    #[arg(long, value_name = "SEQUENCE")]
    after: Option<i64>,
}

impl Watch {
    pub async fn run(self, caller: &Member, output: Output) -> Result<()> {
        let entries = caller.watch_entries(&self.id, self.after).await?;
        output::note("Watching for new entries. Press Ctrl-C to stop.");
        print(caller, &self.id, entries, output).await
    }
}

#[derive(Args)]
pub struct Context {
    id: String,
    /// At most this many entries
    #[arg(long, value_name = "N", value_parser = value_parser!(i32).range(1..))]
    max_entries: Option<i32>,
    /// At most this many tokens
    #[arg(long, value_name = "N", value_parser = value_parser!(i64).range(1..))]
    max_tokens: Option<i64>,
    /// Read the branch that ends at this entry, and not the one that ends at the latest
    #[arg(long, value_name = "SEQUENCE", value_parser = value_parser!(i64).range(1..))]
    branch: Option<i64>,
}

impl Context {
    pub async fn run(self, caller: &Member, output: Output) -> Result<()> {
        let request = ReadContextRequest {
            conversation_id: self.id.clone(),
            max_entries: self.max_entries.unwrap_or(0),
            max_tokens: self.max_tokens.unwrap_or(0),
            branch_sequence: self.branch.unwrap_or(0),
        };
        let window = caller.read_context(request).await?;
        if output.json {
            let record = json!({
                "entries": window.entries.iter().map(custody_records::entry::record).collect::<Vec<_>>(),
                "token_count": window.token_count,
                "truncated": window.truncated,
                "head": window.head,
            });
            return output.result(&record, "");
        }
        let entries = counted(window.entries.len(), "entry", "entries");
        print(caller, &self.id, stream::iter(window.entries).map(Ok).boxed(), output).await?;
        let rest = if window.truncated { " Earlier entries did not fit." } else { "" };
        output::note(&format!("{entries}, {}.{rest}", counted(window.token_count, "token", "tokens")));
        Ok(())
    }
}

async fn print(caller: &Member, chat: &str, mut entries: Items<Entry>, output: Output) -> Result<()> {
    let mut authors = HashMap::new();
    while let Some(entry) = entries.try_next().await? {
        if output.json {
            output.result(&custody_records::entry::record(&entry), "")?;
            continue;
        }
        // An unknown author may have joined during the watch.
        if !authors.contains_key(&entry.author_id) {
            authors.insert(entry.author_id.clone(), entry.author_id.clone());
            authors.extend(names(caller, chat).await?);
        }
        output::line(&entry::text(&entry, &authors[&entry.author_id]))?;
    }
    Ok(())
}

/// Returns what to call each member: their subject while they take part, and otherwise their display name if they have
/// one. A worker cannot list the participants.
async fn names(caller: &Member, chat: &str) -> Result<HashMap<String, String>> {
    let authors = caller.list_authors(chat).map_ok(|author| (author.member_id, author.display_name));
    let mut names: HashMap<_, _> = authors.try_collect().await?;
    names.retain(|_, name| !name.is_empty());
    if !crate::target::has_claim() {
        let participants: Vec<_> = caller.list_participants(chat).try_collect().await?;
        names.extend(participants.into_iter().map(|participant| (participant.member_id, participant.subject)));
    }
    Ok(names)
}
