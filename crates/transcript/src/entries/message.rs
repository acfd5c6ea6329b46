//! Makes one message of adjacent texts and attachments.

use custody_proto::journal::v1::{DataPart, FilePart, LinkedResource, Message, Part, part::Content};
use prost::Message as _;

use crate::{
    Dropped, File,
    content::push_line,
    draft::{Piece, Turn},
};

/// The journal's limits on a message's parts and files.
const MAX_PARTS: usize = 1000;
const MAX_FILES: usize = 32;
/// What a message with parts may take up, which leaves room in the journal's 2 MiB for redaction's markers.
const MAX_BYTES: usize = 3 << 19;

pub(super) struct Said {
    /// The message as text and links alone.
    pub plain: Message,
    /// The message to store. It has parts unless it is one text, or they would not fit.
    pub full: Message,
    pub files: Vec<File>,
    /// Whether it has more than attachments.
    pub has_words: bool,
}

impl Said {
    pub fn new(turn: &Turn, pieces: impl Iterator<Item = Piece>, dropped: &mut Dropped) -> Self {
        let blank = Message { role: turn.role.into(), speaker: turn.speaker.clone(), ..Message::default() };
        let (mut plain, mut parts, mut files) = (blank.clone(), Vec::new(), Vec::new());
        let mut attached = 0;
        // The journal stores a text part twice: as a part, and in the message's text.
        let mut size = 0;
        for piece in pieces {
            match piece {
                Piece::Text(text) if !text.is_empty() => {
                    size += 2 * text.len();
                    if turn.is_fragmented {
                        plain.text.push_str(&text)
                    } else {
                        push_line(&mut plain.text, &text)
                    }
                    match parts.last_mut() {
                        Some(Content::Text(last)) if turn.is_fragmented => last.push_str(&text),
                        _ => parts.push(Content::Text(text)),
                    }
                }
                Piece::Link(link) => {
                    size += link.encoded_len();
                    plain.resources.push(link.clone());
                    let LinkedResource { title: name, uri, media_type } = link;
                    parts.push(Content::File(FilePart { item: None, uri, media_type, name }));
                }
                Piece::Attached(Content::Data(DataPart { json, .. })) if size + json.len() > MAX_BYTES => {
                    dropped.attachments += 1;
                }
                Piece::Attached(part) => {
                    size += part.encoded_len();
                    attached += 1;
                    parts.push(part);
                }
                Piece::File(_) if files.len() == MAX_FILES => dropped.attachments += 1,
                Piece::File(file) => files.push(File { place: parts.len(), ..file }),
                Piece::Text(_) | Piece::Call(_) | Piece::Result(_) => {}
            }
        }
        let has_words = !plain.text.is_empty() || !plain.resources.is_empty();
        let is_one_text = files.is_empty() && matches!(parts[..], [] | [Content::Text(_)]);
        let full = if is_one_text || size > MAX_BYTES || parts.len() + files.len() > MAX_PARTS {
            dropped.attachments += attached + std::mem::take(&mut files).len();
            plain.clone()
        } else {
            let parts = parts.into_iter().map(|content| Part { author_only: false, content: Some(content) });
            Message { parts: parts.collect(), ..blank }
        };
        Self { plain, full, files, has_words }
    }
}
