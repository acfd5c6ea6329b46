//! Makes the entries of one turn after another.

use custody_proto::journal::v1::{Answer, Entry, MessageRole, ToolResult, entry::Content};

use super::{
    calls::Calls,
    import_key::{Chain, derived_id},
    message::Said,
};
use crate::{
    Cause, Dropped, File, FileSource, Follows, Located,
    draft::{Piece, Turn},
    input::MAX_NAME,
};

const MAX_ENTRIES: usize = 1_000_000;

/// Returns as many of the words as fit in a name, on one line. No word is cut, since redaction could miss half a secret.
pub(super) fn one_line(text: &str) -> String {
    let mut size = 0;
    let words = text.split(|c: char| c == ' ' || c.is_control()).filter(|word| !word.is_empty());
    let fitting = words.take_while(|word| {
        size += word.len() + 1;
        size <= MAX_NAME
    });
    Vec::from_iter(fitting).join(" ")
}

#[derive(Default)]
pub(super) struct Made {
    pub entries: Vec<Located>,
    pub calls: Calls,
    pub keys: Chain,
    pub dropped: Dropped,
}

impl Made {
    /// Adds a turn's entries. Adjacent texts and attachments make one message, which a tool call or result ends.
    pub fn turn(&mut self, mut turn: Turn) -> Result<(), Cause> {
        if turn.speaker.len() > MAX_NAME {
            return Err(Cause::TooLong { what: "the speaker's name", size: turn.speaker.len(), limit: MAX_NAME });
        }
        let start = self.entries.len();
        let mut pieces = std::mem::take(&mut turn.pieces).into_iter().peekable();
        while let Some(piece) = pieces.next() {
            if self.entries.len() >= MAX_ENTRIES {
                return Err(Cause::TooLarge { what: "one conversation", limit: "1,000,000 entries" });
            }
            match piece {
                Piece::Call(call) => {
                    let call = Content::ToolCall(self.calls.call(call)?);
                    self.add(&turn, Some(call.clone()), call, Vec::new());
                }
                Piece::Result(mut outcome) => {
                    let wrapped = outcome.wrapped.take();
                    let (call, result) = self.calls.result(outcome)?;
                    if let Some(call) = call.map(Content::ToolCall) {
                        self.add(&turn, Some(call.clone()), call, Vec::new());
                    }
                    let keyed =
                        ToolResult { output: wrapped.unwrap_or_else(|| result.output.clone()), ..result.clone() };
                    self.add(&turn, Some(Content::ToolResult(keyed)), Content::ToolResult(result), Vec::new());
                }
                first => {
                    let rest =
                        std::iter::from_fn(|| pieces.next_if(|one| !matches!(one, Piece::Call(_) | Piece::Result(_))));
                    let said = Said::new(&turn, std::iter::once(first).chain(rest), &mut self.dropped);
                    let is_alone = self.entries.len() == start && pieces.peek().is_none();
                    let keyed = (said.has_words || is_alone).then_some(Content::Message(said.plain));
                    self.add(&turn, keyed, Content::Message(said.full), said.files);
                    self.calls.note_message(turn.role);
                }
            }
        }
        self.annotate(start, turn);
        Ok(())
    }

    fn add(&mut self, turn: &Turn, keyed: Option<Content>, content: Content, files: Vec<File>) {
        let occur_time = turn.time;
        let import_key = match keyed {
            Some(keyed) => self.keys.next(Entry { content: Some(keyed), occur_time, ..Entry::default() }),
            None => self.keys.aside(self.entries.len()),
        };
        let external_id = files.first().map_or_else(String::new, |file| match &file.source {
            FileSource::Bytes(bytes) => derived_id(&[import_key.as_bytes(), bytes]),
            FileSource::Beside(id) => derived_id(&[import_key.as_bytes(), id.as_bytes()]),
        });
        let entry = Entry { content: Some(content), occur_time, import_key, external_id, ..Entry::default() };
        self.entries.push(Located { line: turn.line, entry, follows: Follows::End, files });
    }

    /// Gives a turn's model, token counts and citations to its last message. If it only called tools, the model and
    /// the counts become the metadata of its first entry.
    fn annotate(&mut self, start: usize, Turn { role, mut answer, token_count, citations, .. }: Turn) {
        for name in [&mut answer.agent, &mut answer.model, &mut answer.effort] {
            *name = one_line(name);
        }
        let answer = Some(answer).filter(|answer| role == MessageRole::Assistant && *answer != Answer::default());
        let entries = &mut self.entries[start..];
        for Located { entry, .. } in entries.iter_mut().rev() {
            if let Some(Content::Message(message)) = &mut entry.content {
                (message.answer, message.citations, entry.token_count) = (answer, citations, token_count);
                return;
            }
        }
        self.dropped.other += citations.len();
        if let (Some(first), Some(Answer { model, input_tokens, output_tokens, .. })) = (entries.first_mut(), answer) {
            let pairs = [
                ("model", model),
                ("input_tokens", input_tokens.to_string()),
                ("output_tokens", output_tokens.to_string()),
            ];
            let given = pairs.into_iter().filter(|(_, value)| !matches!(value.as_str(), "" | "0"));
            first.entry.metadata.extend(given.map(|(key, value)| (key.to_owned(), value)));
        }
    }
}
