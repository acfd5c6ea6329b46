//! The forms that an import accepts, what it refuses, and when its keys repeat.

mod dates;
mod forms;
mod keys;
mod providers;
mod refusals;

use custody_proto::journal::v1::entry::Content;
use custody_transcript::{Transcript, parse};

#[track_caller]
fn read(text: &str) -> Transcript {
    parse(text).expect("the transcript is valid")
}

#[track_caller]
fn refusal(text: &str) -> String {
    parse(text).expect_err("the transcript is invalid").to_string()
}

/// One line for each entry.
fn outline(transcript: &Transcript) -> Vec<String> {
    let describe = |content: &Content| match content {
        Content::Message(message) => {
            let links: String = message.resources.iter().map(|link| format!(" <{}>", link.uri)).collect();
            format!("{:?}({}): {}{links}", message.role(), message.speaker, message.text)
        }
        Content::ToolCall(call) => format!("call {} {} {}", call.call_id, call.name, call.arguments),
        Content::ToolResult(result) => format!("{:?} {} {}", result.status(), result.call_id, result.output),
        other => format!("{other:?}"),
    };
    transcript.entries.iter().filter_map(|located| located.entry.content.as_ref()).map(describe).collect()
}
