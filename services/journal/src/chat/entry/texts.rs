//! Lists the text fields of an entry. Every message is destructured with no `..`, so a new field does not compile until
//! it is given a redaction boundary or marked as holding no text.

use custody_proto::journal::v1::{self as pb, entry::Content};
use custody_redact::Policy;
use custody_runtime::input::redaction::Redactor;

/// Returns each of the entry's non-empty text fields, with the redaction policy of its boundary.
pub fn texts<'a>(
    entry: &'a mut pb::Entry,
    redactor: &'a Redactor,
) -> impl Iterator<Item = (&'a mut String, &'a Policy)> {
    let (texts, policy) = match &mut entry.content {
        Some(Content::Message(message)) => (of_message(message), redactor.authored.policy()),
        Some(Content::ToolCall(pb::ToolCall { call_id: _, name, arguments, withheld: _ })) => {
            (vec![name, arguments], redactor.authored.policy())
        }
        Some(Content::ToolResult(pb::ToolResult { call_id: _, status: _, output, withheld: _, call_sequence: _ })) => {
            (vec![output], redactor.authored.policy())
        }
        Some(Content::Summary(pb::Summary { text, first_sequence: _, last_sequence: _, read_head: _ })) => {
            (vec![text], redactor.derived.policy())
        }
        Some(Content::Retraction(pb::Retraction { sequence: _ })) | None => (Vec::new(), redactor.authored.policy()),
    };
    texts.into_iter().filter(|text| !text.is_empty()).map(move |text| (text, policy))
}

fn of_message(message: &mut pb::Message) -> Vec<&mut String> {
    let pb::Message { role: _, speaker, text, citations, resources, answer, attachments: _ } = message;
    let mut texts = vec![speaker, text];
    texts.extend(citations.iter_mut().flat_map(|pb::Citation { title, uri, quote }| [title, uri, quote]));
    texts.extend(
        resources.iter_mut().flat_map(|pb::LinkedResource { title, uri, media_type }| [title, uri, media_type]),
    );
    if let Some(pb::Answer { agent, model, effort, input_tokens: _, output_tokens: _, visible_thinking }) = answer {
        texts.extend([agent, model, effort, visible_thinking]);
    }
    texts
}
