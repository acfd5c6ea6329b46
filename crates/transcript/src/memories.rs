//! Reads a file of memories, such as mem0 exports.

use std::io::Read;

use custody_proto::{
    Timestamp,
    retrieval::v1::{Memory, MemoryType},
};

use crate::{
    Cause, Error,
    draft::TIME,
    input::{Json, Lines, Object, Records, Size, date},
};

const WRAPPERS: &[&str] = &["memories", "results"];
const TEXT: &[&str] = &["text", "memory", "content"];
const MAX_MEMORIES: usize = 1_000_000;

/// A memory and where it came from.
#[derive(Clone, Debug, PartialEq)]
pub struct Remembered {
    /// Its place in the file, counted from 1.
    pub number: usize,
    /// The line on which it starts, counted from 1.
    pub line: usize,
    /// Whose it was. It is empty if the file does not say.
    pub user_id: String,
    pub memory: Memory,
}

/// Reads JSON Lines, an array, or an object with `memories` or `results`. Returns at least one memory, and the number
/// of halves of surrogate pairs that became U+FFFD.
pub fn read_memories(input: impl Read) -> Result<(Vec<Remembered>, usize), Error> {
    let mut memories = Vec::new();
    let (mut surrogates, mut size) = (0, Size::default());
    for record in Records::new(input) {
        let record = record.map_err(|error| match error.cause {
            // That cause would list the formats of transcripts.
            Cause::FormatBecause(cause) => Error { line: error.line, cause: *cause },
            _ => error,
        })?;
        let (object, lines) = (record.object()?, Lines::of(&record));
        surrogates += record.surrogates;
        size.add(record.size, "the file").map_err(|cause| Error { line: record.line, cause })?;
        let mut add = |start: &str, item: Result<&Object, Cause>| {
            let line = lines.at(start);
            if memories.len() == MAX_MEMORIES {
                let cause = Cause::TooLarge { what: "the file", limit: "1,000,000 memories" };
                return Err(Error { line, cause });
            }
            let (item, memory) =
                item.and_then(|item| Ok((item, read(item)?))).map_err(|cause| Error { line, cause })?;
            let user_id = user_id(item).or_else(|| user_id(&object)).unwrap_or_default();
            memories.push(Remembered { number: memories.len() + 1, line, user_id, memory });
            Ok(())
        };
        match object.get(WRAPPERS) {
            None => add(object.start, Ok(&object))?,
            Some(list) => list.items().into_iter().try_for_each(|item| match item.require_object("each item") {
                Ok(found) => add(item.source(), Ok(&found)),
                Err(cause) => add(item.source(), Err(cause)),
            })?,
        }
    }
    if memories.is_empty() { Err(Error { line: 1, cause: Cause::NoMemories }) } else { Ok((memories, surrogates)) }
}

fn user_id(object: &Object) -> Option<String> {
    const NAMES: &[&str] = &["user_id", "userId"];
    object.filled(NAMES).or_else(|| object.object(&["metadata"])?.filled(NAMES)).map(Json::text)
}

fn read(object: &Object) -> Result<Memory, Cause> {
    let wrong = |what, expected| Cause::Type { what, expected };
    let time = |names| object.get(names).map(date::parse).transpose().map(Option::flatten);
    let text = object.string(TEXT).filter(|text| !text.trim().is_empty());
    let kind = match object.keyword(&["type"]).as_str() {
        "" => Some(MemoryType::Unspecified),
        word => MemoryType::from_str_name(&format!("MEMORY_TYPE_{}", word.to_ascii_uppercase())),
    };
    let importance = object.get(&["importance"]).map(Json::text).filter(|text| !text.trim().is_empty());
    let share = |text: String| text.trim().parse().ok().filter(|share| (0.0..=1.0).contains(share));
    let tags = object.items(&["tags", "categories"]).into_iter().map(Json::text);
    let metadata = object.get(&["metadata"]).map(|value| value.object().ok_or(wrong("\"metadata\"", "an object")));
    let pairs = |metadata: Object| metadata.fields().map(|(name, value)| (name.to_owned(), value.text())).collect();
    Ok(Memory {
        text: text.ok_or(Cause::Missing { what: "a memory", field: "text" })?,
        title: object.text(&["title"]),
        r#type: kind
            .ok_or(wrong("\"type\"", "conversation, workspace, repo, preference, lesson, episodic or procedural"))?
            .into(),
        importance: importance
            .map(|text| share(text).ok_or(wrong("\"importance\"", "a number from 0 to 1")))
            .transpose()?,
        tags: tags.filter(|tag| !tag.trim().is_empty()).collect(),
        metadata: metadata.transpose()?.map(pairs).unwrap_or_default(),
        create_time: time(TIME)?,
        update_time: time(&["updated_at", "update_time", "updatedAt"])?,
        expire_time: time(&["expires_at", "expire_time", "expiresAt"])?.or(last_day(object)?),
        ..Default::default()
    })
}

/// Reads mem0's expiry. A date alone is the last day on which the memory counts, in UTC.
fn last_day(object: &Object) -> Result<Option<Timestamp>, Cause> {
    const DAY: i64 = 24 * 60 * 60;
    let Some(value) = object.get(&["expiration_date", "expirationDate"]) else { return Ok(None) };
    let is_date = |time: &Timestamp| value.is_string() && !value.source().contains(':') && time.seconds % DAY == 0;
    let to_its_end = |time: Timestamp| Timestamp { seconds: time.seconds + DAY - 1, nanos: 0 };
    Ok(date::parse(value)?.map(|time| if is_date(&time) { to_its_end(time) } else { time }))
}
