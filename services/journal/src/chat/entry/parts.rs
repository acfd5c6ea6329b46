//! A message's parts, and the fields `text` and `attachments`, which repeat the parts that the whole room may read.

use custody_proto::journal::v1::{self as pb, part::Content};

/// What stands between two text parts in a message's `text`.
pub const SEPARATOR: &str = "\n";

fn shared(parts: &mut [pb::Part]) -> impl Iterator<Item = &mut Content> {
    parts.iter_mut().filter(|part| !part.author_only).filter_map(|part| part.content.as_mut())
}

/// Returns the texts of the parts that the whole room may read.
pub fn shared_texts(parts: &mut [pb::Part]) -> impl Iterator<Item = &mut String> {
    shared(parts).filter_map(|content| if let Content::Text(text) = content { Some(text) } else { None })
}

/// Returns the Library's items in the parts that the whole room may read.
pub fn shared_items(parts: &mut [pb::Part]) -> impl Iterator<Item = &mut pb::Resource> {
    shared(parts).filter_map(|content| if let Content::File(file) = content { file.item.as_mut() } else { None })
}

/// Returns the `text` of a message that has these parts.
pub fn joined(parts: &mut [pb::Part]) -> String {
    Vec::from_iter(shared_texts(parts).map(|text| text.as_str())).join(SEPARATOR)
}

/// Removes the parts that only the author may read, and returns whether there were any.
pub fn remove_private(message: &mut pb::Message) -> bool {
    let count = message.parts.len();
    message.parts.retain(|part| !part.author_only);
    message.parts.len() < count
}
