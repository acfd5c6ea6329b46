//! Gives each entry a key that depends on it and on every entry before it, and on nothing else in the file.
//!
//! The journal keeps these keys for good. Changing what is hashed makes a repeated import add its entries again.

use custody_proto::journal::v1::{Entry, entry::Content};
use custody_redact::redact;
use prost::Message as _;
use serde_json::Value;

pub(crate) struct Chain(blake3::Hasher);

impl Default for Chain {
    fn default() -> Self {
        Self(blake3::Hasher::new_derive_key("custody transcript import key v1"))
    }
}

impl Chain {
    /// Returns the key of the next entry, which has only its time and its words, links or tool data.
    pub fn next(&mut self, entry: Entry) -> String {
        self.0.update(&canonical(entry).encode_length_delimited_to_vec());
        self.0.finalize().to_hex().to_string()
    }

    /// Returns the key of an entry that holds only attachments. Like any attachment, it leaves later keys unchanged.
    pub fn aside(&self, place: usize) -> String {
        self.0.clone().update(format!("attachments {place}").as_bytes()).finalize().to_hex().to_string()
    }
}

/// Returns an id that depends on these values and shows none of them.
pub(crate) fn derived_id(values: &[&[u8]]) -> String {
    let mut hasher = blake3::Hasher::new_derive_key("custody transcript id v1");
    for value in values {
        hasher.update(&(value.len() as u64).to_le_bytes()).update(value);
    }
    format!("imported-{}", &hasher.finalize().to_hex()[..32])
}

/// Normalizes an entry for hashing. Every text is redacted first, since a digest of a secret would let whoever holds
/// the key test guesses at it.
fn canonical(mut entry: Entry) -> Entry {
    let (texts, data) = match &mut entry.content {
        Some(Content::Message(message)) => {
            let links =
                message.resources.iter_mut().flat_map(|link| [&mut link.title, &mut link.uri, &mut link.media_type]);
            (links.chain([&mut message.speaker, &mut message.text]).collect(), None)
        }
        Some(Content::ToolCall(call)) => (vec![&mut call.call_id, &mut call.name], Some(&mut call.arguments)),
        Some(Content::ToolResult(result)) => (vec![&mut result.call_id], Some(&mut result.output)),
        Some(Content::Summary(summary)) => (vec![&mut summary.text], None),
        Some(Content::Retraction(_)) | None => (Vec::new(), None),
    };
    for text in texts {
        *text = redact(text).into_string();
    }
    if let Some(data) = data {
        *data = redact(data).into_string();
        // Programs that save the same JSON differ in spacing, escapes and the order of keys.
        if let Ok(mut value) = serde_json::from_str::<Value>(data) {
            value.sort_all_objects();
            *data = value.to_string();
        }
    }
    entry
}
