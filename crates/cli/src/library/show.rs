//! How an item is shown.

use custody_client::proto::journal::v1::{IndexFailure, IndexState, Item, ResourceKind, Unread, Version};
use serde_json::{Value, json};

use crate::output::{counted, time};

pub fn columns(kind: ResourceKind) -> &'static [&'static str] {
    match kind {
        ResourceKind::Document => &["id", "version", "size_bytes", "status", "failure", "unread", "in_corpus", "title"],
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
        "unread": version.unread.map(|unread| Value::from_iter(causes(unread).map(|cause| (cause.name, cause.count)))),
    })
}

struct Cause {
    name: &'static str,
    count: i32,
    /// What follows a count of one, and any other.
    words: [&'static str; 2],
}

fn causes(Unread { picture_pages, characters, parts, formulas }: Unread) -> impl Iterator<Item = Cause> {
    let all = [
        ("picture_pages", picture_pages, ["page is a picture, which needs OCR", "pages are pictures, which need OCR"]),
        (
            "characters",
            characters,
            [
                "character is uncertain in its font or encoding, which OCR or saving as UTF-8 would mend",
                "characters are uncertain in their font or encoding, which OCR or saving as UTF-8 would mend",
            ],
        ),
        (
            "parts",
            parts,
            [
                "attachment or part is damaged or in an unknown format",
                "attachments or parts are damaged or in an unknown format",
            ],
        ),
        ("formulas", formulas, ["formula was saved without its result", "formulas were saved without their results"]),
    ];
    all.into_iter().map(|(name, count, words)| Cause { name, count, words }).filter(|cause| cause.count > 0)
}

/// If the document was only partly read, returns the causes.
pub fn unread(item: &Item) -> Option<String> {
    let said = |Cause { count, words: [one, many], .. }| counted(count, one, many);
    Some(Vec::from_iter(causes(item.version.as_ref()?.unread?).map(said)).join("; "))
}

/// If the document could not be indexed, returns the reason and the remedy.
pub fn failure(item: &Item) -> Option<&'static str> {
    let version = item.version.as_ref().filter(|version| version.index_state() == IndexState::Failed)?;
    Some(match version.index_failure() {
        IndexFailure::Encrypted => "it needs a password; save a copy without one",
        IndexFailure::NoText => "it is empty or has no text layer; a scan needs OCR first",
        IndexFailure::UnknownFormat => {
            "its format is not one that Custody reads; save it as PDF, DOCX, XLSX, PPTX or text"
        }
        IndexFailure::NotUtf8 => "it holds zero bytes, so its encoding cannot be told; save it as UTF-8",
        IndexFailure::Malformed => "it is damaged, or is not what its name says",
        IndexFailure::TooLarge => "it has too much text, or needs too much memory; split it",
        IndexFailure::TimedOut => "reading it took too long; split it",
        IndexFailure::GivenUp => "indexing it kept failing; ask an operator to run `custody doctor`",
        IndexFailure::Crashed | IndexFailure::Unspecified => "its parser could not read it",
    })
}
