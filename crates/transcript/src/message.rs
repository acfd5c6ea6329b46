//! Turns one message of the file into entries, in the order in which things happened.

use custody_proto::journal::v1::{Entry, Message, MessageRole, entry::Content};

use crate::{
    Cause, Dropped,
    content::{self, Part},
    date,
    file::Item,
    json::{Json, Object},
    tool::{self, Calls},
};

/// The longest speaker's name. Each entry made from a message copies it, so with no limit memory could be quadratic.
const MAX_SPEAKER: usize = 1024;

pub(crate) const ROLE: &[&str] = &["role", "from", "sender"];
const CONTENT: &[&str] = &["content", "parts", "text", "value"];
pub(crate) const TIME: &[&str] = &["created_at", "createdAt", "create_time", "timestamp"];
/// The fields that hold reasoning. Providers that fill several of them put the same reasoning in each.
const REASONING: &[&str] =
    &["reasoning_content", "reasoning", "thinking", "reasoning_details", "thinking_blocks", "redacted_thinking"];

/// What must be remembered from one message to the next.
#[derive(Default)]
pub(crate) struct Reader {
    pub dropped: Dropped,
    calls: Calls,
}

impl Reader {
    pub fn read(&mut self, item: Item) -> Result<Vec<Entry>, Cause> {
        self.calls.start_message();
        let (contents, occur_time) = match item {
            Item::System(content) => (self.parts(&said_by(MessageRole::System, None), Some(content))?, None),
            Item::Message(message) => {
                (self.message(&message)?, message.get(TIME).map(date::parse).transpose()?.flatten())
            }
        };
        Ok(contents
            .into_iter()
            .map(|content| Entry { content: Some(content), occur_time, ..Entry::default() })
            .collect())
    }

    fn message(&mut self, message: &Object) -> Result<Vec<Content>, Cause> {
        let kind = message.keyword(&["type"])?;
        let role = message.keyword(ROLE)?;
        if content::is_reasoning(&kind) || (role == "assistant" && message.keyword(&["channel"])? == "analysis") {
            self.dropped.count_reasoning(content::reasoning_size(message));
            return Ok(Vec::new());
        }
        if role.is_empty() && tool::is_call(&kind) {
            return self.calls.call(message, &mut self.dropped);
        }
        if role.is_empty() && tool::is_result(&kind) {
            return Ok(vec![self.calls.result(message, &mut self.dropped)?]);
        }
        let role = match if role.is_empty() { kind.as_str() } else { role.as_str() } {
            "user" | "human" => MessageRole::User,
            "assistant" | "ai" | "model" | "bot" | "chatbot" | "agent" | "gpt" => MessageRole::Assistant,
            "system" | "developer" => MessageRole::System,
            "tool" | "function" | "ipython" => return self.tool_message(message),
            _ if role.is_empty() => return Err(Cause::Missing { what: "the message", field: "role" }),
            _ => return Err(Cause::Role),
        };
        self.spoken(message, role)
    }

    fn tool_message(&mut self, message: &Object) -> Result<Vec<Content>, Cause> {
        let parts = message.get(CONTENT).and_then(Json::array).unwrap_or_default();
        let is_result = |part: &Object| part.keyword(&["type"]).is_ok_and(|kind| tool::is_result(&kind));
        let results: Vec<_> = parts.iter().filter_map(|part| part.object()).filter(is_result).collect();
        if results.is_empty() || results.len() < parts.len() {
            return Ok(vec![self.calls.result(message, &mut self.dropped)?]);
        }
        results.iter().map(|result| self.calls.result(result, &mut self.dropped)).collect()
    }

    fn spoken(&mut self, message: &Object, role: MessageRole) -> Result<Vec<Content>, Cause> {
        let reasoning_before = self.dropped.reasoning_blocks;
        let sizes = REASONING.iter().filter_map(|field| message.get(&[field])).map(content::text_size);
        if let Some(size @ 1..) = sizes.max() {
            self.dropped.count_reasoning(size);
        }

        let blank = said_by(role, message.string(&["name", "speaker"])?);
        if blank.speaker.len() > MAX_SPEAKER {
            return Err(Cause::TooLong { what: "the speaker's name", size: blank.speaker.len(), limit: MAX_SPEAKER });
        }
        let mut contents = self.parts(&blank, message.get(CONTENT).or(message.get(&["refusal"])))?;
        let calls = [message.get(&["tool_calls"]), message.get(&["function_call"])];
        for call in calls.into_iter().flatten().flat_map(Json::items) {
            let call = call.object().ok_or(Cause::Type { what: "a tool call", expected: "a JSON object" })?;
            contents.extend(self.calls.call(&call, &mut self.dropped)?);
        }

        if contents.is_empty() && self.dropped.reasoning_blocks == reasoning_before {
            if !message.has(CONTENT) {
                return Err(Cause::Missing { what: "the message", field: "content" });
            }
            contents.push(Content::Message(blank));
        }
        Ok(contents)
    }

    /// Converts content parts to entries. Adjacent texts and links make one message, which starts as a copy of `blank`.
    /// A tool call or result ends that message.
    fn parts(&mut self, blank: &Message, content: Option<Json>) -> Result<Vec<Content>, Cause> {
        let mut contents = Vec::new();
        let parts = content.map(Json::items).unwrap_or_default();
        // Anthropic starts a new part wherever a citation begins or ends, even inside a sentence.
        let cited = parts
            .iter()
            .any(|part| part.object().is_some_and(|part| part.get(&["citations"]).and_then(Json::array).is_some()));
        let join = if cited { String::push_str } else { content::push_line };
        for part in parts {
            match Part::read(part, &mut self.dropped)? {
                Part::Text(text) => {
                    let is_answer = blank.role() == MessageRole::Assistant;
                    let text = if is_answer { content::after_think_tag(&text, &mut self.dropped) } else { &text };
                    if !text.is_empty() {
                        extend_message(&mut contents, blank, |message| join(&mut message.text, text));
                    }
                }
                Part::Link(link) => extend_message(&mut contents, blank, |message| message.resources.push(link)),
                Part::Call(call) => contents.extend(self.calls.call(&call, &mut self.dropped)?),
                Part::Result(result) => contents.push(self.calls.result(&result, &mut self.dropped)?),
                Part::Dropped => {}
                Part::Unknown if part.object().is_some() => return Err(Cause::Part),
                Part::Unknown => {
                    return Err(Cause::Type { what: "content", expected: "a string, null or an array of parts" });
                }
            }
        }
        Ok(contents)
    }
}

fn said_by(role: MessageRole, speaker: Option<String>) -> Message {
    Message { role: role.into(), speaker: speaker.unwrap_or_default(), ..Message::default() }
}

fn extend_message(contents: &mut Vec<Content>, blank: &Message, extend: impl FnOnce(&mut Message)) {
    if let Some(Content::Message(message)) = contents.last_mut() {
        return extend(message);
    }
    let mut message = blank.clone();
    extend(&mut message);
    contents.push(Content::Message(message));
}
