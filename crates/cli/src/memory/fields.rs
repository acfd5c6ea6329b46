//! A memory's fields, and filters on them, as flags.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use clap::Args;
use custody_client::proto::{
    Timestamp,
    journal::v1::EntryReference,
    retrieval::v1::{Memory, MemoryFilter, MemoryType},
};

use crate::{audit, words::one_of, words::pairs};

#[derive(Args)]
pub struct Fields {
    #[arg(long)]
    title: Option<String>,
    /// For a new memory, conversation by default
    #[arg(long = "type", value_name = "TYPE", value_parser = one_of(MemoryType::word))]
    kind: Option<MemoryType>,
    /// From 0 to 1. For a new memory, 0.5 by default
    #[arg(long, value_name = "X")]
    importance: Option<f64>,
    /// Can be repeated. Together they replace those that it had, and an empty one leaves none
    #[arg(long)]
    tag: Vec<String>,
    /// Can be repeated. Together they replace the metadata that it had
    #[arg(long, value_name = "KEY=VALUE")]
    meta: Vec<String>,
    /// After this long it is no longer returned, such as 30d; or never
    #[arg(long, value_name = "TIME")]
    expires_in: Option<String>,
}

impl Fields {
    /// Sets the fields that the user gave, and returns their names.
    pub fn set(self, memory: &mut Memory) -> Result<Vec<&'static str>> {
        let expiry = |text: &str| -> Result<_> {
            let time =
                |span| SystemTime::now().checked_add(span).map(Timestamp::from).context("--expires-in is too long");
            (text != "never")
                .then(|| time(humantime::parse_duration(text).context("write --expires-in like 30d")?))
                .transpose()
        };
        let expiry = self.expires_in.as_deref().map(expiry).transpose()?;
        let metadata = pairs(&self.meta)?;
        let given = [
            self.title.map(|title| memory.title = title).map(|()| "title"),
            self.kind.map(|kind| memory.set_type(kind)).map(|()| "type"),
            self.importance.map(|importance| memory.importance = Some(importance)).map(|()| "importance"),
            (!self.tag.is_empty())
                .then(|| memory.tags = self.tag.iter().filter(|tag| !tag.is_empty()).cloned().collect())
                .map(|()| "tags"),
            (!metadata.is_empty()).then(|| memory.metadata = metadata).map(|()| "metadata"),
            expiry.map(|time| memory.expire_time = time).map(|()| "expire_time"),
        ];
        Ok(given.into_iter().flatten().collect())
    }
}

#[derive(Args)]
pub struct Sources {
    /// The chat in which it was learned
    #[arg(long, value_name = "ID")]
    chat: Option<String>,
    /// An entry of that chat that it came from; can be repeated
    #[arg(long, value_name = "SEQUENCE", requires = "chat")]
    from_entry: Vec<i64>,
    /// A memory that it came from; can be repeated
    #[arg(long, value_name = "ID")]
    from_memory: Vec<String>,
}

impl Sources {
    pub fn add_to(self, memory: Memory) -> Memory {
        let conversation_id = self.chat.unwrap_or_default();
        let entry =
            |sequence| EntryReference { conversation_id: conversation_id.clone(), sequence, entry_id: String::new() };
        let source_entries = self.from_entry.into_iter().map(entry).collect();
        Memory { conversation_id, source_entries, source_memory_ids: self.from_memory, ..memory }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct Filter {
    /// Of this type; can be repeated, for any of them
    #[arg(long = "type", value_name = "TYPE", value_parser = one_of(MemoryType::word))]
    kind: Vec<MemoryType>,
    /// With this tag; can be repeated, for all of them
    #[arg(long)]
    tag: Vec<String>,
    /// With this metadata; can be repeated, for all of them
    #[arg(long, value_name = "KEY=VALUE")]
    meta: Vec<String>,
    #[arg(long, value_name = "X")]
    min_importance: Option<f64>,
    #[arg(long, value_name = "X")]
    max_importance: Option<f64>,
    /// Learned in this chat
    #[arg(long, value_name = "ID", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    chat: Option<String>,
    /// Made at or after this: a time, a day, or a time ago such as 2h
    #[arg(long, value_name = "TIME", value_parser = audit::parse_timestamp)]
    since: Option<Timestamp>,
    /// Made before this
    #[arg(long, value_name = "TIME", value_parser = audit::parse_timestamp)]
    until: Option<Timestamp>,
    /// Neither changed nor recalled for this long, such as 90d. These are candidates for an archive
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    idle: Option<Duration>,
}

impl Filter {
    pub fn into_proto(self) -> Result<MemoryFilter> {
        let ago =
            |span| SystemTime::now().checked_sub(span).unwrap_or(SystemTime::UNIX_EPOCH).max(SystemTime::UNIX_EPOCH);
        Ok(MemoryFilter {
            types: self.kind.into_iter().map(i32::from).collect(),
            tags: self.tag,
            metadata: pairs(&self.meta)?,
            min_importance: self.min_importance,
            max_importance: self.max_importance,
            conversation_id: self.chat.unwrap_or_default(),
            start_time: self.since,
            end_time: self.until,
            idle_since_time: self.idle.map(|span| ago(span).into()),
            ..Default::default()
        })
    }
}
