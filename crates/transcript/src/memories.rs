//! Reads a file of memories.

use custody_proto::retrieval::v1::{Memory, MemoryType};

use crate::{
    Cause, Error, date,
    file::{self, Item},
    json::{Json, Object},
};

const WRAPPERS: &[&str] = &["memories", "results"];
const TEXT: &[&str] = &["text", "memory", "content"];

/// Reads JSON Lines, an array, or an object with `memories` or `results`. Each memory comes with its line.
pub fn parse_memories(text: &str) -> Result<Vec<(usize, Memory)>, Error> {
    let mut memories = Vec::new();
    file::for_each_item(text.trim_start_matches('\u{feff}'), WRAPPERS, |line, item| {
        if let Item::Message(object) = item {
            memories.push((line, read(&object)?));
        }
        Ok(())
    })?;
    if memories.is_empty() { Err(Error { line: 1, cause: Cause::NoMemories }) } else { Ok(memories) }
}

fn read(object: &Object<'_>) -> Result<Memory, Cause> {
    let wrong = |what, expected| Cause::Type { what, expected };
    let time = |names| object.get(names).map(date::parse).transpose().map(Option::flatten);
    let text = object.string(TEXT)?.filter(|text| !text.trim().is_empty());
    let kind = match object.keyword(&["type"])?.as_str() {
        "" => Some(MemoryType::Unspecified),
        word => MemoryType::from_str_name(&format!("MEMORY_TYPE_{}", word.to_ascii_uppercase())),
    };
    let importance = object.get(&["importance"]).map(Json::text).transpose()?.filter(|text| !text.trim().is_empty());
    let share = |text: String| text.trim().parse().ok().filter(|share| (0.0..=1.0).contains(share));
    let tags = object.get(&["tags", "categories"]).map_or(Vec::new(), Json::items).into_iter().map(Json::text);
    let metadata = object.get(&["metadata"]).map(|value| value.object().ok_or(wrong("\"metadata\"", "an object")));
    Ok(Memory {
        text: text.ok_or(Cause::Missing { what: "a memory", field: "text" })?,
        title: object.string(&["title"])?.unwrap_or_default(),
        r#type: kind
            .ok_or(wrong("\"type\"", "conversation, workspace, repo, preference, lesson, episodic or procedural"))?
            .into(),
        importance: importance
            .map(|text| share(text).ok_or(wrong("\"importance\"", "a number from 0 to 1")))
            .transpose()?,
        tags: tags.filter(|tag| !tag.as_ref().is_ok_and(|tag| tag.trim().is_empty())).collect::<Result<_, _>>()?,
        metadata: metadata.transpose()?.map(Object::into_texts).transpose()?.unwrap_or_default(),
        create_time: time(crate::message::TIME)?,
        update_time: time(&["updated_at", "update_time"])?,
        expire_time: time(&["expires_at", "expire_time"])?,
        ..Default::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_gives_the_same_memories_however_it_is_saved() {
        let clean = r#"{"text":"a","type":"lesson","importance":0.25,"tags":["x"],"metadata":{"n":"1"},"created_at":"2025-03-04T00:00:00Z","updated_at":"2025-04-05T00:00:00Z"}"#;
        let untidy = r#"{"memory":"a","type":" Lesson","importance":"0.25","categories":"x","metadata":{"n":1},"created_at":"4 March 2025","updated_at":"2025-04-05","id":7}"#;
        let expected = parse_memories(clean).unwrap().remove(0).1;
        assert_eq!(
            (expected.r#type(), expected.importance, &*expected.metadata["n"]),
            (MemoryType::Lesson, Some(0.25), "1")
        );
        for file in
            [format!("\u{feff}\r\n{untidy}\r\n\r\n"), format!("[\n{untidy}]"), format!("{{\"results\":\n[{untidy}]}}")]
        {
            assert_eq!(parse_memories(&file).unwrap(), [(2, expected.clone())]);
        }
    }

    #[test]
    fn a_bad_line_is_named_with_its_cause() {
        let refusal = |line: &str| parse_memories(&format!("{{\"text\":\"a\"}}\n{line}")).unwrap_err().to_string();
        assert_eq!(refusal(r#"{"title":"a"}"#), "line 2: a memory has no \"text\"");
        assert!(refusal(r#"{"text":"a","importance":7}"#).ends_with("a number from 0 to 1"));
        assert!(refusal(r#"{"text":"a","type":"fact"}"#).contains("\"type\" must be conversation,"));
        assert!(parse_memories("[]").unwrap_err().to_string().ends_with("holds no memories"));
    }
}
