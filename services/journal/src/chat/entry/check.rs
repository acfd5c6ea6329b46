//! Checks that one entry is well formed and within the limits.

use custody_proto::{
    date_time,
    journal::v1::{self as pb, MessageRole, ToolStatus, entry::Content, part},
};
use custody_runtime::{
    Error, Result,
    input::{
        limits::{Limits, require, within},
        metadata, text,
    },
};
use prost::Message;
use serde::de::IgnoredAny;

use super::parts;
use crate::model::{item::is_file, resource::Target};

const KEY_BYTES: usize = 128;
const MOST_ATTACHMENTS: usize = 32;
const MOST_PARTS: usize = 1000;

/// An entry's kind, with the fields that link it to other entries.
pub enum Shape {
    Message,
    ToolCall { call_id: String },
    ToolResult { call_id: String },
    Summary(Covered),
    Retraction { sequence: i64 },
}

/// A summary's range, and how far its writer had read.
#[derive(Clone, Copy)]
pub struct Covered {
    pub first: i64,
    pub last: i64,
    pub read_head: i64,
}

/// Checks `entries[index]` and clears its output-only fields. Returns its shape and its attachments.
pub fn entry(limits: &Limits, index: usize, entry: &mut pb::Entry) -> Result<(Shape, Vec<Target>)> {
    let mut checker = Checker { limits, index, attachments: Vec::new() };
    Ok((checker.entry(entry)?, checker.attachments))
}

struct Checker<'a> {
    limits: &'a Limits,
    index: usize,
    attachments: Vec<Target>,
}

impl Checker<'_> {
    fn entry(&mut self, entry: &mut pb::Entry) -> Result<Shape> {
        self.fits("", entry.encoded_len(), "entry_bytes", self.limits.entry_bytes)?;
        let pb::Entry {
            id,
            sequence,
            author_id,
            create_time,
            retracted,
            erased,
            occur_time,
            token_count,
            import_key,
            run_id,
            external_id,
            metadata,
            parent_sequence,
            content,
        } = entry;
        // Output-only fields are ignored, so an entry that was read can be appended elsewhere.
        (*id, *sequence, *author_id, *create_time, *retracted, *erased, *run_id) = Default::default();
        self.require(
            occur_time.is_none_or(|time| date_time(time).is_some()),
            ".occur_time",
            "must lie in the years 1 to 9999",
        )?;
        self.require(token_count.is_none_or(|count| count >= 0), ".token_count", "must not be negative")?;
        self.require(import_key.len() <= KEY_BYTES, ".import_key", "must be at most 128 bytes")?;
        self.require(parent_sequence.is_none_or(|parent| parent >= 0), ".parent_sequence", "must not be negative")?;
        text::own_id(format_args!("entries[{}].external_id", self.index), external_id)?;
        metadata::check(format_args!("entries[{}].metadata", self.index), metadata)?;
        Ok(match content {
            Some(Content::Message(message)) => self.message(message)?,
            Some(Content::ToolCall(call)) => self.tool_call(call)?,
            Some(Content::ToolResult(result)) => self.tool_result(result)?,
            Some(Content::Summary(summary)) => self.summary(summary)?,
            Some(Content::Retraction(pb::Retraction { sequence })) => {
                self.require(*sequence > 0, ".retraction.sequence", "must be 1 or more")?;
                // An erasure leaves retractions as they are, so they must hold no text.
                self.require(external_id.is_empty(), ".external_id", "must be empty in a retraction")?;
                self.require(metadata.is_empty(), ".metadata", "must be empty in a retraction")?;
                Shape::Retraction { sequence: *sequence }
            }
            None => return Err(Error::invalid(self.field(".content"), "is required")),
        })
    }

    fn message(&mut self, message: &mut pb::Message) -> Result<Shape> {
        let known_role = message.role();
        self.require(known_role != MessageRole::Unspecified, ".message.role", "must be user, assistant or system")?;
        let pb::Message { speaker, text, answer, attachments, parts, .. } = message;
        self.name(".message.speaker", speaker)?;
        self.require(parts.len() <= MOST_PARTS, ".message.parts", "must be at most 1,000")?;
        parts.iter_mut().enumerate().try_for_each(|(at, part)| self.part(&format!(".message.parts[{at}]"), part))?;
        let agrees = parts.is_empty() || text.is_empty() || *text == parts::joined(parts);
        self.require(agrees, ".message.text", "must be empty if the message has parts; give the text as a part")?;
        for item in parts::shared_items(parts) {
            if !attachments.contains(item) {
                attachments.push(item.clone());
            }
        }
        self.require(attachments.len() <= MOST_ATTACHMENTS, ".message.attachments", "must be at most 32")?;
        for (at, attachment) in attachments.iter_mut().enumerate() {
            let target = self.item(&format!(".message.attachments[{at}]"), attachment)?;
            self.attachments.push(target);
        }
        if let Some(pb::Answer { agent, model, effort, input_tokens, output_tokens, visible_thinking }) = answer {
            self.require(
                known_role == MessageRole::Assistant,
                ".message.answer",
                "is only for an assistant's message",
            )?;
            self.name(".message.answer.agent", agent)?;
            self.name(".message.answer.model", model)?;
            self.name(".message.answer.effort", effort)?;
            self.require(*input_tokens >= 0, ".message.answer.input_tokens", "must not be negative")?;
            self.require(*output_tokens >= 0, ".message.answer.output_tokens", "must not be negative")?;
            let most = self.limits.thinking_bytes;
            self.fits(".message.answer.visible_thinking", visible_thinking.len(), "thinking_bytes", most)?;
        }
        Ok(Shape::Message)
    }

    fn part(&self, path: &str, part: &mut pb::Part) -> Result<()> {
        match &mut part.content {
            Some(part::Content::Text(_)) => Ok(()),
            Some(part::Content::File(pb::FilePart { item, uri, media_type, name })) => {
                self.require(
                    item.is_some() == uri.is_empty(),
                    &format!("{path}.file"),
                    "must have either an item or a uri",
                )?;
                let is_inline = uri.trim_start().get(..5).is_some_and(|scheme| scheme.eq_ignore_ascii_case("data:"));
                self.require(
                    !is_inline,
                    &format!("{path}.file.uri"),
                    "must not hold the bytes; upload them, and give the item",
                )?;
                self.name(&format!("{path}.file.media_type"), media_type)?;
                self.name(&format!("{path}.file.name"), name)?;
                item.iter_mut().try_for_each(|item| self.item(&format!("{path}.file.item"), item).map(drop))
            }
            Some(part::Content::Data(pb::DataPart { r#type, json })) => {
                self.require(!r#type.is_empty(), &format!("{path}.data.type"), "is required")?;
                self.name(&format!("{path}.data.type"), r#type)?;
                let path = format!("{path}.data.json");
                self.fits(&path, json_depth(json), "json_depth", self.limits.json_depth)?;
                self.require(serde_json::from_str::<IgnoredAny>(json).is_ok(), &path, "must be one JSON value")
            }
            None => Err(Error::invalid(self.field(&format!("{path}.content")), "is required")),
        }
    }

    /// Checks a reference to a file in the Library, and writes it in its usual form.
    fn item(&self, path: &str, item: &mut pb::Resource) -> Result<Target> {
        let target = Target::parse(&self.field(path), Some(item))?;
        self.require(is_file(target.kind), &format!("{path}.kind"), "must be document or artifact")?;
        *item = target.clone().into_proto();
        Ok(target)
    }

    fn tool_call(&mut self, pb::ToolCall { call_id, name, arguments, withheld }: &mut pb::ToolCall) -> Result<Shape> {
        self.call_id(".tool_call.call_id", call_id)?;
        self.require(!name.is_empty(), ".tool_call.name", "is required")?;
        self.name(".tool_call.name", name)?;
        self.fits(".tool_call.arguments", json_depth(arguments), "json_depth", self.limits.json_depth)?;
        *withheld = false;
        Ok(Shape::ToolCall { call_id: call_id.clone() })
    }

    fn tool_result(&mut self, result: &mut pb::ToolResult) -> Result<Shape> {
        let known = result.status() != ToolStatus::Unspecified;
        self.require(known, ".tool_result.status", "must be succeeded, failed or cancelled")?;
        let pb::ToolResult { call_id, withheld, call_sequence, .. } = result;
        self.call_id(".tool_result.call_id", call_id)?;
        (*withheld, *call_sequence) = (false, 0);
        Ok(Shape::ToolResult { call_id: call_id.clone() })
    }

    fn summary(&mut self, summary: &mut pb::Summary) -> Result<Shape> {
        let first = summary.first_sequence;
        let last = summary.last_sequence;
        let read_head = std::mem::take(&mut summary.read_head);
        self.require((1..=last).contains(&first), ".summary.first_sequence", "must be from 1 to last_sequence")?;
        self.require(read_head >= 0, ".summary.read_head", "must not be negative")?;
        Ok(Shape::Summary(Covered { first, last, read_head: read_head.max(last) }))
    }

    fn call_id(&self, path: &str, id: &str) -> Result<()> {
        self.require((1..=KEY_BYTES).contains(&id.len()), path, "must be 1 to 128 bytes")
    }

    fn name(&self, path: &str, name: &str) -> Result<()> {
        self.fits(path, name.len(), "name_bytes", self.limits.name_bytes)
    }

    fn fits(&self, path: &str, size: usize, limit: &str, maximum: usize) -> Result<()> {
        within(format_args!("entries[{}]{path}", self.index), size, limit, maximum)
    }

    fn require(&self, holds: bool, path: &str, problem: &str) -> Result<()> {
        require(holds, format_args!("entries[{}]{path}", self.index), problem)
    }

    fn field(&self, path: &str) -> String {
        format!("entries[{}]{path}", self.index)
    }
}

/// Returns how deeply brackets nest outside strings, or zero unless the text starts as a JSON object or array.
fn json_depth(text: &str) -> usize {
    if !text.trim_start().starts_with(['{', '[']) {
        return 0;
    }
    let mut depth = 0_usize;
    let mut deepest = 0;
    let mut quoted = false;
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        match (byte, quoted) {
            (b'\\', true) => _ = bytes.next(),
            (b'"', _) => quoted = !quoted,
            (b'{' | b'[', false) => depth += 1,
            (b'}' | b']', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

#[cfg(test)]
mod tests {
    use super::json_depth;

    #[test]
    fn depth_counts_brackets_outside_strings() {
        assert_eq!(json_depth(r#" {"a": [1, {"b": "[[[\"{{"}], "c": {}}"#), 3);
        assert_eq!(json_depth("echo [[[["), 0);
    }
}
