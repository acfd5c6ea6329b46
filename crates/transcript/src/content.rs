//! Classifies the parts of a message's content, and counts those that are dropped.

use custody_proto::journal::v1::LinkedResource;

use crate::{
    Cause, Dropped,
    json::{Json, Object},
    tool,
};

const ATTACHMENTS: &[&str] = &[
    "image",
    "image_url",
    "image_file",
    "input_image",
    "audio",
    "audio_url",
    "input_audio",
    "output_audio",
    "video",
    "video_url",
    "file",
    "input_file",
    "document",
    "container_upload",
    "computer_screenshot",
];
/// Fields that can hold an attachment's details, or its URL alone.
const SOURCES: &[&str] = &["source", "image_url", "audio_url", "video_url", "file_url", "file", "image", "fileData"];
const REASONING_TEXT: &[&str] =
    &["thinking", "reasoning", "text", "data", "encrypted_content", "content", "summary", "parts"];

pub(crate) enum Part<'a> {
    Text(String),
    Link(LinkedResource),
    Call(Object<'a>),
    Result(Object<'a>),
    Dropped,
    Unknown,
}

impl<'a> Part<'a> {
    pub fn read(part: Json<'a>, dropped: &mut Dropped) -> Result<Self, Cause> {
        if part.is_string() {
            return part.text().map(Self::Text);
        }
        let Some(part) = part.object() else { return Ok(Self::Unknown) };
        let kind = part.keyword(&["type"])?;
        if is_reasoning(&kind) || part.is_true(&["thought"]) {
            dropped.count_reasoning(reasoning_size(&part));
            return Ok(Self::Dropped);
        }
        let kind = match kind.as_str() {
            "" if part.has(&["inlineData", "inline_data", "fileData"]) => "file",
            "" if part.has(&["text"]) => "text",
            kind => kind,
        };
        Ok(match kind {
            "text" | "input_text" | "output_text" | "refusal" => {
                let text = part.get(&["text", "refusal"]);
                let text = text.and_then(|text| text.object().map_or(Some(text), |text| text.get(&["value"])));
                text.filter(|text| text.is_string()).map(Json::text).transpose()?.map_or(Self::Unknown, Self::Text)
            }
            "search_result" => Self::Text(search_result(&part)?),
            _ if ATTACHMENTS.contains(&kind) => link(&part)?.map(Self::Link).unwrap_or_else(|| {
                dropped.attachments += 1;
                Self::Dropped
            }),
            _ if tool::is_call(kind) => Self::Call(part),
            _ if tool::is_result(kind) => Self::Result(part),
            _ => Self::Unknown,
        })
    }
}

/// Formats a search result as text: its title, its source and its texts, one on each line.
fn search_result(part: &Object) -> Result<String, Cause> {
    let mut lines = vec![part.string(&["title"])?, part.string(&["source"])?];
    for block in part.get(&["content"]).map(Json::items).unwrap_or_default() {
        lines.push(block.object().map_or_else(|| block.text().map(Some), |block| block.string(&["text"]))?);
    }
    Ok(Vec::from_iter(lines.into_iter().flatten()).join("\n"))
}

/// Returns an attachment's link, or `None` if the attachment is inline or is known only by a provider's file id.
fn link(part: &Object) -> Result<Option<LinkedResource>, Cause> {
    let source = part.object(SOURCES);
    let field = |names: &[&str]| match source.as_ref().map(|source| source.string(names)) {
        None | Some(Ok(None)) => part.string(names),
        Some(found) => found,
    };
    let has_scheme = |uri: &String| {
        uri.split_once("://").is_some_and(|(scheme, _)| scheme.bytes().all(|b| b.is_ascii_alphanumeric()))
    };
    let Some(uri) = field(&["url", "uri", "fileUri"])?.or(part.string(SOURCES)?).filter(has_scheme) else {
        return Ok(None);
    };
    Ok(Some(LinkedResource {
        uri,
        title: field(&["title", "filename"])?.unwrap_or_default(),
        media_type: field(&["media_type", "mime_type", "mediaType", "mimeType"])?.unwrap_or_default(),
    }))
}

/// Tells an attachment or a block of reasoning from a tool's own record, such as `{"type": "file", "size": 12}`.
pub(crate) fn has_payload(part: &Object) -> bool {
    part.has(SOURCES) || part.has(&["data", "file_data", "file_id", "input_audio", "thinking"])
}

pub(crate) fn push_line(text: &mut String, line: &str) {
    if !text.is_empty() {
        text.push('\n');
    }
    text.push_str(line);
}

pub(crate) fn is_reasoning(kind: &str) -> bool {
    kind.contains("thinking") || kind.contains("reasoning") || matches!(kind, "thought" | "thoughts")
}

/// Strips the reasoning that open-weight models put in a tag at the start of an answer. When the chat template supplies
/// the opening tag, only the closing one is there, on a line of its own.
pub(crate) fn after_think_tag<'t>(text: &'t str, dropped: &mut Dropped) -> &'t str {
    for (opening, closing) in [("<think>", "</think>"), ("<thinking>", "</thinking>")] {
        if let Some(rest) = text.trim_start().strip_prefix(opening) {
            let (reasoning, answer) = rest.split_once(closing).unwrap_or((rest, ""));
            dropped.count_reasoning(reasoning.len());
            return answer.trim_start();
        }
    }
    if let Some((reasoning, answer)) = text.split_once("\n</think>")
        && (answer.is_empty() || answer.starts_with(['\n', '\r']))
        && !reasoning.contains("<think>")
    {
        dropped.count_reasoning(reasoning.len());
        return answer.trim_start();
    }
    text
}

/// The bytes of text in one block of reasoning.
pub(crate) fn reasoning_size(block: &Object) -> usize {
    REASONING_TEXT.iter().filter_map(|field| block.get(&[field])).map(text_size).sum()
}

/// The bytes of text in a string, a block, or an array of either. Ids and signatures do not count.
pub(crate) fn text_size(value: Json) -> usize {
    let string_size = |value: Json| match value.is_string() {
        true => value.text().map_or(value.source().len(), |text| text.len()),
        false => 0,
    };
    let item_size = |item: Json| match item.object() {
        Some(block) => REASONING_TEXT.iter().filter_map(|field| block.get(&[field])).map(string_size).sum(),
        None => string_size(item),
    };
    value.items().into_iter().map(item_size).sum()
}

impl Dropped {
    pub(crate) fn count_reasoning(&mut self, bytes: usize) {
        self.reasoning_blocks += 1;
        self.reasoning_bytes += bytes;
    }
}
