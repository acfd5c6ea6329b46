//! How an entry is shown to a person.

use custody_client::proto::journal::v1::{Entry, Part, entry::Content, part};
use custody_records::{entry::kind_without_content, resource_text, time};

use crate::output::{one_line, to_the_second};

const WITHHELD: &str = "(only its author can read this)";

/// Formats an entry as a heading and its content. The content is indented, so that it cannot imitate a heading.
pub fn text(entry: &Entry, author: &str) -> String {
    let mut links = Vec::new();
    let (what, body) = match &entry.content {
        Some(Content::Message(message)) => {
            links.extend(message.citations.iter().map(|one| format!("cites: {} <{}>", one.title, one.uri)));
            links.extend(message.resources.iter().map(|one| format!("links: {} <{}>", one.title, one.uri)));
            links.extend(message.attachments.iter().map(|one| format!("attaches: {}", resource_text(one))));
            links.extend(message.parts.iter().filter_map(other_part));
            let speaker = if message.speaker.is_empty() { String::new() } else { format!(": {}", message.speaker) };
            (format!("{}{speaker}", message.role().word()), message.text.as_str())
        }
        Some(Content::ToolCall(call)) => {
            (format!("tool call: {}", call.name), if call.withheld { WITHHELD } else { &call.arguments })
        }
        Some(Content::ToolResult(result)) => (
            format!("result of #{}: {}", result.call_sequence, result.status().word()),
            if result.withheld { WITHHELD } else { &result.output },
        ),
        Some(Content::Summary(summary)) => {
            (format!("summary of #{} to #{}", summary.first_sequence, summary.last_sequence), summary.text.as_str())
        }
        Some(Content::Retraction(retraction)) => (format!("retraction of #{}", retraction.sequence), ""),
        None => (kind_without_content(entry).to_owned(), ""),
    };
    let when = to_the_second(&time(entry.occur_time.or(entry.create_time)).unwrap_or_default());
    let branch = match entry.parent_sequence {
        Some(0) => " (starts afresh)".to_owned(),
        Some(parent) => format!(" (follows #{parent})"),
        None => String::new(),
    };
    let heading = format!("#{}{branch}  {when}  by {author}  {what}", entry.sequence);
    let body = body.lines().chain(links.iter().map(String::as_str));
    let lines = [heading].into_iter().chain(body.map(|line| format!("    {}", line.replace('\t', "    "))));
    lines.map(|line| one_line(&line)).collect::<Vec<_>>().join("\n")
}

/// Describes a part that the message's text and attachments do not show.
fn other_part(part: &Part) -> Option<String> {
    let what = match part.content.as_ref()? {
        part::Content::Text(text) => part.author_only.then(|| text.clone())?,
        part::Content::File(file) => match &file.item {
            Some(item) => part.author_only.then(|| format!("file: {}", resource_text(item)))?,
            None => format!("links: {} <{}>", file.name, file.uri),
        },
        part::Content::Data(data) => format!("{}: {}", data.r#type, data.json),
    };
    Some(if part.author_only { format!("(only you) {what}") } else { what })
}

#[cfg(test)]
mod tests {
    use custody_client::proto::{
        Timestamp,
        journal::v1::{Message, MessageRole},
    };

    use super::*;

    #[test]
    fn a_message_cannot_forge_a_heading_or_drive_the_terminal() {
        let message = Message {
            role: MessageRole::User.into(),
            speaker: "a\nb".to_owned(),
            text: "hello\x1b[2J\r\n#3  by admin".to_owned(),
            ..Default::default()
        };
        let create_time = Some(Timestamp { seconds: 0, nanos: 5_000_000 });
        let entry = Entry { sequence: 2, create_time, content: Some(Content::Message(message)), ..Default::default() };
        let expected =
            [r"#2  1970-01-01T00:00:00Z  by designer  user: a\nb", r"    hello\u{1b}[2J", "    #3  by admin"];
        assert_eq!(text(&entry, "designer"), expected.join("\n"));
    }
}
