//! Redacts the text fields of an entry. Every message is destructured with no `..`, so a new field does not compile until
//! it is given a redaction boundary or marked as holding no text.

use custody_proto::journal::v1::{self as pb, entry::Content, part};
use custody_redact::{Policy, Redaction};
use custody_runtime::{
    Result,
    input::{metadata, redaction::Redactor},
};

use super::parts;

/// Redacts each of the entry's texts at its boundary, and shows `observe` what was found.
pub fn redact(entry: &mut pb::Entry, redactor: &Redactor, observe: impl FnMut(&Redaction)) -> Result<()> {
    let pb::Entry {
        id: _,
        sequence: _,
        author_id: _,
        create_time: _,
        retracted: _,
        erased: _,
        occur_time: _,
        token_count: _,
        import_key: _,
        run_id: _,
        external_id: _,
        parent_sequence: _,
        metadata,
        content,
    } = entry;
    let is_derived = matches!(content, Some(Content::Summary(_)));
    let policy = if is_derived { redactor.derived.policy() } else { redactor.authored.policy() };
    let mut pass = Pass { policy, observe };
    if !metadata.is_empty() {
        *metadata = metadata::from_json(pass.run(&metadata::to_json(metadata)).as_str())?;
    }
    match content {
        Some(Content::Message(message)) => pass.message(message),
        Some(Content::ToolCall(pb::ToolCall { call_id: _, name, arguments, withheld: _ })) => {
            pass.all([name, arguments])
        }
        Some(Content::ToolResult(pb::ToolResult { call_id: _, status: _, output, withheld: _, call_sequence: _ })) => {
            pass.all([output])
        }
        Some(Content::Summary(pb::Summary { text, first_sequence: _, last_sequence: _, read_head: _ })) => {
            pass.all([text])
        }
        Some(Content::Retraction(pb::Retraction { sequence: _ })) | None => {}
    }
    Ok(())
}

struct Pass<'a, F> {
    policy: &'a Policy,
    observe: F,
}

impl<F: FnMut(&Redaction)> Pass<'_, F> {
    fn run(&mut self, text: &str) -> Redaction {
        let redaction = self.policy.redact(text);
        (self.observe)(&redaction);
        redaction
    }

    fn all<'t>(&mut self, texts: impl IntoIterator<Item = &'t mut String>) {
        for text in texts.into_iter().filter(|text| !text.is_empty()) {
            *text = self.run(text).into_string();
        }
    }

    fn message(&mut self, message: &mut pb::Message) {
        let pb::Message { role: _, speaker, text, citations, resources, answer, attachments: _, parts } = message;
        self.all([speaker]);
        if parts.is_empty() {
            self.all([text]);
        } else {
            parts.iter_mut().for_each(|part| self.part(part));
            self.across(parts);
            *text = parts::joined(parts);
        }
        self.all(citations.iter_mut().flat_map(|pb::Citation { title, uri, quote }| [title, uri, quote]));
        self.all(
            resources.iter_mut().flat_map(|pb::LinkedResource { title, uri, media_type }| [title, uri, media_type]),
        );
        if let Some(pb::Answer { agent, model, effort, input_tokens: _, output_tokens: _, visible_thinking }) = answer {
            self.all([agent, model, effort, visible_thinking]);
        }
    }

    fn part(&mut self, pb::Part { author_only: _, content }: &mut pb::Part) {
        match content {
            Some(part::Content::Text(text)) => self.all([text]),
            Some(part::Content::File(pb::FilePart { item: _, uri, media_type, name })) => {
                self.all([uri, media_type, name])
            }
            Some(part::Content::Data(pb::DataPart { r#type, json })) => {
                self.all([r#type]);
                // The brackets make a lone number read as JSON too, so that its marker is quoted.
                let array = self.run(&format!("[{json}]")).into_string();
                *json = array[1..array.len() - 1].to_owned();
            }
            None => {}
        }
    }

    /// Redacts the room's text parts as the one text that they make, in which a secret can follow its name or span two
    /// parts.
    fn across(&mut self, parts: &mut [pb::Part]) {
        if parts::shared_texts(parts).count() < 2 {
            return;
        }
        let whole = self.run(&parts::joined(parts));
        let mut start = 0;
        for text in parts::shared_texts(parts) {
            let end = start + text.len();
            *text = whole.as_str()[whole.offset_of(start)..whole.offset_of(end)].to_owned();
            start = end + parts::SEPARATOR.len();
        }
    }
}
