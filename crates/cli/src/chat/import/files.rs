//! Uploads a message's files to the Library, as artifacts.

use std::io::Cursor;

use anyhow::{Context, Result};
use custody_client::{
    ErrorReason, Member,
    proto::journal::v1::{Entry, FilePart, Part, Resource, ResourceKind, UploadHeader, entry::Content, part},
};
use custody_transcript::{File, FileSource};

use super::export::Export;

/// Uploads a file, makes it a part of the entry's message, and returns the artifact's id. Returns `None` without an
/// `export`, or if that lacks the file, or the journal refuses the file for its size or its name.
pub async fn attach(caller: &Member, export: Option<&Export>, file: File, entry: &mut Entry) -> Result<Option<String>> {
    let (Some(export), Some(Content::Message(message))) = (export, &mut entry.content) else { return Ok(None) };
    let File { place, name, media_type, source } = file;
    let (fallback, bytes) = match source {
        FileSource::Bytes(bytes) => ("Attachment", bytes),
        FileSource::Beside(id) => match export.attachment(&id)? {
            Some(found) => found,
            None => return Ok(None),
        },
    };
    let name = if name.trim().is_empty() { fallback } else { &name }.replace(char::is_control, " ");
    let kind = ResourceKind::Artifact.into();
    let header = UploadHeader { kind, title: name.clone(), media_type: media_type.clone(), ..Default::default() };
    let id = match caller.upload_item(header, Cursor::new(bytes)).await {
        Err(error) if matches!(error.reason(), Some(ErrorReason::LimitExceeded | ErrorReason::FieldInvalid)) => {
            return Ok(None);
        }
        uploaded => uploaded.context("cannot upload an attachment; --no-files leaves them out")?.id,
    };
    let item = Some(Resource { kind, id: id.clone(), ..Default::default() });
    let content = Some(part::Content::File(FilePart { item, uri: String::new(), media_type, name }));
    message.parts.insert(place, Part { author_only: false, content });
    Ok(Some(id))
}
