//! The forms that an import accepts, what it refuses, and when its keys repeat.

mod accounts;
mod agents;
mod apps;
mod chatgpt;
mod dates;
mod failures;
mod forms;
mod keys;
mod leftovers;
mod libraries;
mod logs;
mod memories;
mod mutations;
mod providers;
mod reasoning;
mod refusals;
mod samples;

use custody_proto::journal::v1::{Message, entry::Content, part};
use custody_transcript::{Follows, Transcript};

#[track_caller]
fn read(text: &str) -> Transcript {
    custody_transcript::read(text.as_bytes()).expect("the transcript is valid")
}

#[track_caller]
fn refusal(text: &str) -> String {
    custody_transcript::read(text.as_bytes()).expect_err("the transcript is invalid").to_string()
}

#[track_caller]
fn message(transcript: &Transcript, index: usize) -> &Message {
    match &transcript.entries[index].entry.content {
        Some(Content::Message(message)) => message,
        other => panic!("{other:?} is not a message"),
    }
}

/// A message's model, and its tokens in and out.
#[track_caller]
fn answer(transcript: &Transcript, index: usize) -> (&str, i64, i64) {
    let answer = message(transcript, index).answer.as_ref().expect("the message says how it was made");
    (&answer.model, answer.input_tokens, answer.output_tokens)
}

/// One line for each entry. One that starts a branch begins with `^` and the index of the entry that it follows.
fn outline(transcript: &Transcript) -> Vec<String> {
    let describe = |content: &Content| match content {
        Content::Message(message) => format!("{:?}({}): {}", message.role(), message.speaker, body(message)),
        Content::ToolCall(call) => format!("call {} {} {}", call.call_id, call.name, call.arguments),
        Content::ToolResult(result) => format!("{:?} {} {}", result.status(), result.call_id, result.output),
        other => format!("{other:?}"),
    };
    let lines = transcript.entries.iter().enumerate().map(|(index, located)| {
        let branch = match located.follows {
            Follows::Start if index > 0 => "^ ".to_owned(),
            Follows::Entry(parent) if parent + 1 != index => format!("^{parent} "),
            _ => String::new(),
        };
        branch + &describe(located.entry.content.as_ref().expect("an entry has content"))
    });
    lines.collect()
}

fn body(message: &Message) -> String {
    let parts =
        message.parts.iter().filter_map(|part| part.content.as_ref()).enumerate().map(|(at, part)| match part {
            part::Content::Text(text) => format!("{}{text}", if at == 0 { "" } else { "\n" }),
            part::Content::File(file) => format!(" <{}>", file.uri),
            part::Content::Data(data) => format!(" [{} {}]", data.r#type, data.json),
        });
    message.text.clone() + &String::from_iter(parts)
}
