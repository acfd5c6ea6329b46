//! How an item is shown.

use custody_client::proto::journal::v1::{IndexFailure, IndexState, Item, ResourceKind, Version};
use serde_json::{Value, json};

use crate::output::time;

pub fn columns(kind: ResourceKind) -> &'static [&'static str] {
    match kind {
        ResourceKind::Document => &["id", "version", "size_bytes", "status", "failure", "in_corpus", "title"],
        ResourceKind::Collection => &["id", "create_time", "title"],
        _ => &["id", "version", "size_bytes", "create_time", "title"],
    }
}

/// A flat object: the item's fields and its version's.
pub fn record(item: &Item) -> Value {
    let mut record = json!({
        "id": item.id,
        "kind": item.kind().word(),
        "title": item.title,
        "owner_id": item.owner_id,
        "in_corpus": item.in_corpus,
    });
    if let (Value::Object(record), Some(Value::Object(version))) =
        (&mut record, item.version.as_ref().map(version_record))
    {
        record.extend(version);
    }
    record
}

pub fn version_record(version: &Version) -> Value {
    let state = version.index_state();
    let failure = version.index_failure();
    json!({
        "version": version.number,
        "media_type": version.media_type,
        "size_bytes": version.size_bytes,
        "digest": hex::encode(&version.digest),
        "create_time": time(version.create_time),
        "status": (state != IndexState::Unspecified).then(|| state.word()),
        "failure": (state == IndexState::Failed).then(|| failure.word()),
    })
}

/// If the document could not be indexed, returns the reason and the remedy.
pub fn failure(item: &Item) -> Option<&'static str> {
    let version = item.version.as_ref().filter(|version| version.index_state() == IndexState::Failed)?;
    Some(match version.index_failure() {
        IndexFailure::Encrypted => "it needs a password; save a copy without one",
        IndexFailure::NoText => "it is empty or has no text layer; a scan needs OCR first",
        IndexFailure::UnknownFormat => "its format is none of text, Markdown, HTML, code, CSV, JSON, PDF and DOCX",
        IndexFailure::NotUtf8 => "its text is not UTF-8; save it as UTF-8",
        IndexFailure::Malformed => "it is damaged, or is not what its name says",
        IndexFailure::TooLarge => "it has too much text, or needs too much memory; split it",
        IndexFailure::TimedOut => "reading it took too long; split it",
        IndexFailure::GivenUp => "indexing it kept failing; ask an operator to run `custody doctor`",
        IndexFailure::Crashed | IndexFailure::Unspecified => "its parser could not read it",
    })
}
