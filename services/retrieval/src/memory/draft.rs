//! Checks and redacts a memory's text. This is the only way for text to enter a memory.

use std::{collections::HashSet, ops::Deref, time::Duration};

use chrono::{DateTime, Utc};
use custody_proto::{
    Timestamp, date_time,
    retrieval::v1::{Memory, MemoryType},
};
use custody_redact::Redaction;
use custody_runtime::{
    Error, Result,
    input::{
        ids,
        limits::{Limits, within},
        metadata,
        redaction::{Boundary, Derived, Redactor},
        text,
    },
};
use uuid::Uuid;

use super::{Row, key};

const TAGS: usize = 32;
const TAG_BYTES: usize = 128;
pub const MOST_SOURCES: usize = 128;
/// No redaction policy has this version, so the next rescan looks at a memory that is stored with it.
const NO_POLICY: i32 = 0;
const USUAL_IMPORTANCE: f64 = 0.5;

/// A memory that is ready to be stored. Only this module can make a draft, and a draft cannot be changed, so its text
/// is known to have been redacted, either just now or when it was first stored: at the `authored` boundary if it has a
/// key, and otherwise at the `derived` boundary.
pub struct Draft(Columns);

impl Deref for Draft {
    type Target = Columns;

    fn deref(&self) -> &Columns {
        &self.0
    }
}

/// The fields that a writer chooses, as they will be stored.
pub struct Columns {
    pub kind: i32,
    pub title: String,
    pub text: String,
    /// This and `metadata` are JSON.
    pub tags: String,
    pub metadata: String,
    pub digest: Uuid,
    pub importance: f64,
    pub expire_time: Option<DateTime<Utc>>,
    pub rules_version: i32,
    pub key: Option<Vec<String>>,
    pub searched_fields: Vec<String>,
    pub unsearched: bool,
    pub ttl_seconds: Option<f64>,
}

/// Checks a memory's fields, but lets its text be missing. `field` is the memory's path in its request.
pub fn check(limits: &Limits, field: &str, memory: &Memory) -> Result<()> {
    within(format_args!("{field}.text"), memory.text.len(), "memory_text_bytes", limits.memory_text_bytes)?;
    within(format_args!("{field}.title"), memory.title.len(), "name_bytes", limits.name_bytes)?;
    let is_line = |text: &str| !text.contains(char::is_control);
    let is_tag = |tag: &String| (1..=TAG_BYTES).contains(&tag.trim().len()) && is_line(tag);
    metadata::check(format_args!("{field}.metadata"), &memory.metadata)?;
    let created = time(&format!("{field}.create_time"), memory.create_time)?;
    let updated = time(&format!("{field}.update_time"), memory.update_time)?;
    let has_passed =
        |time: Option<DateTime<Utc>>| time.is_none_or(|time| time <= Utc::now() + chrono::Duration::minutes(5));
    time(&format!("{field}.expire_time"), memory.expire_time)?;
    for (name, holds, problem) in [
        ("title", is_line(memory.title.trim()), "must be one line, with no control character"),
        ("type", MemoryType::try_from(memory.r#type).is_ok(), "must be one that is known"),
        ("importance", memory.importance.is_none_or(|value| (0.0..=1.0).contains(&value)), "must be from 0 to 1"),
        (
            "tags",
            memory.tags.len() <= TAGS && memory.tags.iter().all(is_tag),
            "must be at most 32, each one line of 1 to 128 bytes",
        ),
        ("create_time", has_passed(created), "must not be in the future"),
        ("update_time", has_passed(updated), "must not be in the future"),
        ("source_entries", memory.source_entries.len() <= MOST_SOURCES, "must be at most 128"),
        ("source_memory_ids", memory.source_memory_ids.len() <= MOST_SOURCES, "must be at most 128"),
    ] {
        custody_runtime::input::limits::require(holds, format_args!("{field}.{name}"), problem)?;
    }
    Ok(())
}

/// Checks a memory's fields, and requires its text.
pub fn check_whole(limits: &Limits, field: &str, memory: &Memory) -> Result<()> {
    if memory.text.trim().is_empty() {
        return Err(Error::invalid(format!("{field}.text"), "is required"));
    }
    key::check(field, memory)?;
    check(limits, field, memory)
}

pub fn time(field: &str, time: Option<Timestamp>) -> Result<Option<DateTime<Utc>>> {
    let read = |time| date_time(time).filter(|time| time.timestamp() >= 0);
    time.map(|time| read(time).ok_or_else(|| Error::invalid(field, "must lie in the years 1970 to 9999"))).transpose()
}

fn unwritable(_: serde_json::Error) -> Error {
    Error::internal("a memory's tags are not JSON")
}

impl Draft {
    /// Redacts `memory` in place, at the boundary that is for its kind, and makes its draft. It calls `note` with the
    /// result for each text.
    pub fn noting(redactor: &Redactor, memory: &mut Memory, note: impl FnMut(&Redaction)) -> Result<Self> {
        match memory.key {
            Some(_) => Self::at(&redactor.authored, memory, note),
            None => Self::at(&redactor.derived, memory, note),
        }
    }

    fn at<B>(boundary: &Boundary<B>, memory: &mut Memory, mut note: impl FnMut(&Redaction)) -> Result<Self> {
        let mut redact = |text: &str| {
            let redacted = boundary.redact(text);
            note(&redacted);
            redacted.into_string()
        };
        memory.metadata = metadata::from_json(&redact(&metadata::to_json(&memory.metadata)))?;
        (memory.title, memory.text) = (redact(memory.title.trim()), redact(&memory.text));
        let mut seen = HashSet::new();
        memory.tags = memory.tags.iter().map(|tag| redact(tag.trim())).filter(|tag| seen.insert(tag.clone())).collect();
        memory.searched_fields = memory.searched_fields.iter().map(|path| redact(path)).collect();
        // A save has refused a key that this would change, so only a newer policy changes one. The memory's id then
        // keeps two keys that are redacted alike from becoming one.
        if let Some(stored) = &mut memory.key {
            let mut redacted = key::redacted(stored, redact);
            if redacted != *stored {
                redacted.name = format!("{}#{}", redacted.name, memory.id);
                *stored = redacted;
            }
        }
        Self::as_it_is(memory, boundary.policy().version())
    }

    fn as_it_is(memory: &Memory, rules_version: i32) -> Result<Self> {
        let words = text::plain(&memory.text);
        let ttl_seconds = key::ttl_seconds(memory);
        let after_ttl = ttl_seconds.map(|seconds| Utc::now() + Duration::from_secs_f64(seconds));
        Ok(Self(Columns {
            kind: memory.r#type.max(MemoryType::Conversation.into()),
            title: memory.title.clone(),
            text: memory.text.clone(),
            tags: serde_json::to_string(&memory.tags).map_err(unwritable)?,
            metadata: metadata::to_json(&memory.metadata),
            digest: ids::hashed(&[words.trim_end_matches('.').as_bytes()]),
            importance: memory.importance.unwrap_or(USUAL_IMPORTANCE),
            expire_time: time("expire_time", memory.expire_time)?.or(after_ttl),
            rules_version,
            key: memory.key.as_ref().map(key::to_column),
            searched_fields: memory.searched_fields.clone(),
            unsearched: memory.unsearched,
            ttl_seconds,
        }))
    }

    pub fn of_any(redactor: &Redactor, memory: &mut Memory) -> Result<Self> {
        Self::noting(redactor, memory, |_| {})
    }

    /// Makes the draft of a memory that has no key.
    pub fn new(boundary: &Boundary<Derived>, memory: &mut Memory) -> Result<Self> {
        Self::at(boundary, memory, |_| {})
    }
}

/// New values for some of a stored memory's fields, already redacted.
pub struct Edit {
    /// The new values as a memory with no key takes them, and as a keyed memory does.
    derived: Memory,
    authored: Memory,
    /// The fields to change, as an update mask names them.
    paths: Vec<String>,
    redactor: Redactor,
}

impl Edit {
    /// Redacts `given` in place, and keeps a copy. The fields that no update can change are dropped from it.
    pub fn new(redactor: Redactor, given: &mut Memory, paths: Vec<String>) -> Result<Self> {
        (given.key, given.searched_fields, given.ttl) = Default::default();
        let mut authored = given.clone();
        Draft::at(&redactor.authored, &mut authored, |_| {})?;
        Draft::new(&redactor.derived, given)?;
        Ok(Self { derived: given.clone(), authored, paths, redactor })
    }

    /// Returns the stored memory with this edit applied, and the draft of the result. The other fields stay as they are
    /// stored, even if the current redaction policy would change them. Only a rescan may redact stored text again,
    /// since a rescan can need a second person's approval.
    pub fn apply(&self, stored: &Row) -> Result<(Memory, Draft)> {
        let given = if stored.key.is_some() { &self.authored } else { &self.derived };
        let memory = overlay(stored.clone().into_proto()?, given, &self.paths)?;
        let mut redacted = memory.clone();
        let draft = Draft::of_any(&self.redactor, &mut redacted)?;
        let draft = if redacted == memory { draft } else { Draft::as_it_is(&memory, NO_POLICY)? };
        Ok((memory, draft))
    }
}

fn overlay(mut memory: Memory, given: &Memory, paths: &[String]) -> Result<Memory> {
    let unknown = || {
        Error::invalid("update_mask", "must name some of text, title, type, importance, tags, metadata and expire_time")
    };
    paths.first().ok_or_else(unknown)?;
    for path in paths {
        match path.as_str() {
            "text" if given.text.trim().is_empty() => return Err(Error::invalid("memory.text", "is required")),
            "text" => memory.text.clone_from(&given.text),
            "title" => memory.title.clone_from(&given.title),
            "type" => memory.r#type = given.r#type,
            "importance" => memory.importance = given.importance,
            "tags" => memory.tags.clone_from(&given.tags),
            "metadata" => memory.metadata.clone_from(&given.metadata),
            "expire_time" => (memory.expire_time, memory.ttl) = (given.expire_time, None),
            _ => return Err(unknown()),
        }
    }
    Ok(memory)
}
