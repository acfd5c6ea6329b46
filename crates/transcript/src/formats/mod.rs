//! Recognizes a record's format by the fields that only that format has, and hands it to that format's reader.

mod ai_studio;
pub(crate) mod bedrock;
mod chatgpt;
mod claude;
mod claude_code;
mod codex;
mod exchange;
pub(crate) mod gemini;
mod injected;
mod langchain;
mod librechat;
mod list;
mod message;
mod open_webui;
mod openai;
mod sharegpt;
pub(crate) mod vercel;

use self::message::{CONTENT, ROLE};
use crate::{
    Cause, Error,
    draft::Draft,
    input::{Json, Lines, Object, Record},
    repeats,
};

/// How much of a conversation a record holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    /// All of it, as in an account's export.
    Whole,
    /// Its messages so far, as in a request. Later records can continue it.
    Opening,
    /// A message, a response or a line of a log.
    Piece,
    Unknown,
}

type Reader = fn(&Object, &mut Draft) -> Result<(), Cause>;

#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub extent: Extent,
    /// The product whose own format this is. It is empty for an API's or a library's.
    source: &'static str,
    reader: Reader,
}

impl Format {
    /// Recognizes a record. `previous` is the format of the record before it.
    pub fn of(record: &Object, previous: Option<Self>) -> Self {
        let holder = if record.has(ROLE) { None } else { Self::of_holder(record) };
        holder.unwrap_or_else(|| Self::of_piece(record, previous.map_or("", |previous| previous.source)))
    }

    /// Recognizes a record that holds a list of messages.
    fn of_holder(record: &Object) -> Option<Self> {
        let has_array = |names| record.get(names).is_some_and(Json::is_array);
        let (extent, source, reader): (_, _, Reader) = match () {
            () if record.has(&["mapping"]) => (Extent::Whole, "chatgpt", chatgpt::conversation),
            () if record.has(&["chat_messages"]) => (Extent::Whole, "claude", claude::conversation),
            () if record.has(&["chunkedPrompt"]) => (Extent::Whole, "ai-studio", ai_studio::prompt),
            () if open_webui::is_chat(record) => (Extent::Whole, "open-webui", open_webui::chat),
            () if librechat::is_conversation(record) => (Extent::Whole, "librechat", librechat::conversation),

            () if record.get(&["messages"]).is_some() || has_array(&["history"]) => {
                (Extent::Opening, "", list::request)
            }
            () if has_array(sharegpt::TURNS) => (Extent::Whole, "sharegpt", sharegpt::conversation),
            () if gemini::is_request(record) => (Extent::Opening, "", gemini::request),
            () if openai::is_request(record) => (Extent::Opening, "", openai::request),
            () => return None,
        };
        Some(Self { extent, source, reader })
    }

    /// Recognizes a record that is one step of a conversation. `log` is the source of the record before it.
    fn of_piece(record: &Object, log: &str) -> Self {
        let kind = record.keyword(&["type"]);
        let has_role = record.has(ROLE);
        let (source, reader): (_, Reader) = match () {
            () if log == "codex" || codex::is_record(record) => ("codex", codex::record),
            () if !has_role && (log == "claude-code" || claude_code::is_record(record)) => {
                ("claude-code", claude_code::record)
            }
            () if record.has(&["isCreatedByUser"]) => ("librechat", librechat::message),
            () if record.has(&["uuid"]) && record.has(&["sender"]) => ("claude", claude::message),
            () if has_role && record.has(&["parentId", "childrenIds"]) => ("", open_webui::message),
            () if has_role && ai_studio::is_chunk(record) => ("", ai_studio::chunk),
            () if langchain::is_message(record) => ("", langchain::message),
            () if has_role => ("", message::read),
            () if record.has(&["choices"]) => ("", openai::completion),
            () if record.has(&["candidates"]) => ("", gemini::response),
            () if bedrock::is_response(record) => ("", bedrock::response),
            () if openai::is_item(&kind) => ("", openai::item),
            () if record.get(&["output"]).is_some_and(Json::is_array) => ("", openai::response),
            () if record.object(&["message"]).is_some_and(|one| one.has(ROLE)) => ("", message::wrapped),
            () if record.has(CONTENT) || record.has(&["tool_calls"]) => ("", message::read),
            () => return Self { extent: Extent::Unknown, source: "", reader: |_, _| Err(Cause::Format) },
        };
        Self { extent: Extent::Piece, source, reader }
    }

    /// Reads one record of the file into `draft`.
    pub fn read(self, record: &Record, object: &Object, draft: &mut Draft) -> Result<(), Error> {
        if draft.first_line == 0 {
            draft.first_line = record.line;
        }
        draft.size.add(record.size, "one conversation").map_err(|cause| Error { line: record.line, cause })?;
        draft.dropped.surrogates += record.surrogates;
        (draft.line, draft.lines) = (record.line, Lines::of(record));
        let first = draft.turns.len();
        // A response can have its request beside it, in a form that is not read.
        let is_response = object.has(&["choices", "candidates"]) || bedrock::is_response(object);
        draft.dropped.other += usize::from(
            self.extent == Extent::Piece && is_response && object.filled(&["request", "prompt", "input"]).is_some(),
        );
        let read = match self.extent {
            Extent::Piece if object.filled(&["children"]).is_some() => list::tree(object.start, list::any, draft),
            _ => self.read_object(object, draft),
        };
        // A request that names an earlier response sends only what is new.
        if self.extent == Extent::Opening && object.filled(&["previous_response_id"]).is_none() {
            repeats::leave_out(first, draft);
        }
        read.map_err(|cause| {
            let has_understood = draft.turns.iter().any(|turn| !turn.pieces.is_empty());
            let cause = match cause {
                Cause::Missing { what: "the message" | "the record" | "the prompt", .. } | Cause::Role
                    if !has_understood =>
                {
                    Cause::FormatBecause(Box::new(cause))
                }
                cause => cause,
            };
            Error { line: draft.line, cause }
        })
    }

    fn read_object(self, object: &Object, draft: &mut Draft) -> Result<(), Cause> {
        if !draft.is_export() {
            draft.about.source = self.source;
        }
        (self.reader)(object, draft)
    }
}
