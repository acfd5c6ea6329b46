//! Reads an image, a sound or another file, which a message gives as a link, as bytes or as text.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD},
};
use custody_proto::journal::v1::{DataPart, FilePart, LinkedResource, part::Content};
use serde_json::json;

use crate::{
    File, FileSource,
    draft::{Draft, Piece},
    input::Object,
};

const KINDS: &[&str] = &[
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
    "media",
    "text_plain",
];
/// Fields that can hold an attachment's details, or its URL alone.
const SOURCES: &[&str] = &["source", "image_url", "audio_url", "video_url", "file_url", "file", "image", "fileData"];
/// Fields that can hold the details of an attachment that is inline.
const INLINE: &[&str] = &["input_audio", "inlineData", "inline_data", "file_data"];
const NAME: &[&str] = &["title", "filename", "file_name", "name", "displayName", "display_name"];
const MEDIA_TYPE: &[&str] = &["media_type", "mime_type", "mediaType", "mimeType", "contentType", "content_type"];

pub(crate) fn is_kind(kind: &str) -> bool {
    KINDS.contains(&kind)
}

/// Tells an attachment or a block of reasoning from a tool's own record, such as `{"type": "file", "size": 12}`.
pub(crate) fn has_payload(part: &Object) -> bool {
    part.has(SOURCES) || part.has(&["data", "file_data", "file_id", "input_audio", "thinking"])
}

/// Adds an attachment that is a part of a message's content.
pub(crate) fn part(part: &Object, draft: &mut Draft) {
    match link(part) {
        Some(link) => draft.push(Piece::Link(link)),
        None => add(part, draft),
    }
}

/// Returns an attachment's link, or `None` if the attachment is inline or is known only by a provider's file id.
pub(crate) fn link(part: &Object) -> Option<LinkedResource> {
    let source = part.object(SOURCES);
    let field = |names: &[&str]| source.as_ref().and_then(|source| source.string(names)).or_else(|| part.string(names));
    Some(LinkedResource {
        uri: field(&["url", "uri", "fileUri"]).or_else(|| part.string(SOURCES)).filter(|uri| has_scheme(uri))?,
        title: field(&["title", "filename"]).unwrap_or_default(),
        media_type: field(&MEDIA_TYPE[..4]).unwrap_or_default(),
    })
}

fn has_scheme(uri: &str) -> bool {
    uri.split_once("://").is_some_and(|(scheme, _)| scheme.bytes().all(|b| b.is_ascii_alphanumeric()))
}

/// Adds the attachments that a message lists beside its content.
pub(crate) fn listed(message: &Object, draft: &mut Draft) {
    let files = if message.filled(&["files_v2"]).is_some() { "files_v2" } else { "files" };
    let mut with_text = std::collections::HashSet::new();
    for field in ["attachments", "experimental_attachments", files, "images", "image_urls"] {
        for item in message.filled(&[field]).map(|list| list.items()).unwrap_or_default() {
            match item.object() {
                // Claude lists a file again after the attachment that has its text.
                Some(file) if field == files && with_text.contains(&file.text(NAME)) => {}
                Some(file) => {
                    with_text.extend(file.string(NAME).filter(|_| file.filled(&["extracted_content"]).is_some()));
                    add(&file, draft);
                }
                None => from_value(Some(item.text()), String::new(), String::new(), draft),
            }
        }
    }
}

/// Adds an attachment in whichever form it has, or counts it.
pub(crate) fn add(attachment: &Object, draft: &mut Draft) {
    let source = attachment.object(SOURCES).or_else(|| attachment.object(INLINE));
    let inner = |names: &[&str]| source.as_ref().and_then(|source| source.string(names));
    let field = |names: &[&str]| inner(names).or_else(|| attachment.string(names));
    let name = attachment.string(NAME).or_else(|| inner(NAME)).unwrap_or_default();
    let is_plain = inner(&["type"]).or_else(|| attachment.string(&["source_type"])).as_deref() == Some("text");
    // Open WebUI keeps what it read from a file in `file.data.content`.
    let extracted = || source.as_ref()?.object(&["data"])?.string(&["content"]);
    let text =
        field(&["extracted_content", "text"]).or_else(|| field(&["data"]).filter(|_| is_plain)).or_else(extracted);
    if let Some(text) = text {
        let json = json!({ "name": name, "text": text }).to_string();
        return draft.push(Piece::Attached(Content::Data(DataPart { r#type: "attachment".to_owned(), json })));
    }
    let in_s3 = || source.as_ref()?.object(&["s3Location"])?.string(&["uri"]);
    let is_whole = |url: &String| has_scheme(url) || url.starts_with("data:");
    let url = field(&["url", "uri", "fileUri", "file_uri", "filepath"]).or_else(in_s3).filter(is_whole);
    let value = url.or_else(|| field(&["data", "file_data", "base64", "bytes", "image", "image_url"]));
    from_value(value, name, field(MEDIA_TYPE).unwrap_or_default(), draft);
}

/// Adds an attachment from its URL, its `data:` URI or its bytes in base64, or counts it.
pub(crate) fn from_value(value: Option<String>, name: String, media_type: String, draft: &mut Draft) {
    let value = value.unwrap_or_default();
    if has_scheme(&value) {
        return draft.push(Piece::Attached(Content::File(FilePart { item: None, uri: value, media_type, name })));
    }
    let declared = value.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let (media_type, encoded) = declared.unwrap_or((&media_type, &value));
    let encoded = encoded.trim_end_matches('=');
    match STANDARD_NO_PAD.decode(encoded).or_else(|_| URL_SAFE_NO_PAD.decode(encoded)) {
        // A word that is short enough to be an id or a placeholder is no file, though it may be valid base64.
        Ok(bytes) if bytes.len() > if declared.is_some() { 0 } else { 64 } => {
            let source = FileSource::Bytes(bytes);
            draft.push(Piece::File(File { place: 0, name, media_type: media_type.to_owned(), source }));
        }
        _ => draft.dropped.attachments += 1,
    }
}
