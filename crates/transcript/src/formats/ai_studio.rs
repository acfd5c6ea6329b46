//! A prompt that Google AI Studio saved. Its messages are called chunks.

use custody_proto::journal::v1::MessageRole;

use super::{gemini, list};
use crate::{
    Cause,
    content::{self, attachment, reasoning},
    draft::{Draft, TIME},
    input::Object,
};

const IN_DRIVE: &[&str] = &["driveDocument", "driveImage", "driveAudio", "driveVideo"];
const INLINE: &[&str] = &["inlineImage", "inlineFile", "inlineAudio"];

pub(super) fn prompt(prompt: &Object, draft: &mut Draft) -> Result<(), Cause> {
    draft.describe(prompt);
    list::system(prompt.object(&["systemInstruction"]).and_then(|one| one.filled(&["text", "parts"])), draft)?;
    let model = prompt.object(&["runSettings"]).map(|settings| settings.name(&["model"])).unwrap_or_default();
    let chunked = prompt.object(&["chunkedPrompt"]).ok_or(Cause::Missing { what: "the prompt", field: "chunks" })?;
    draft.dropped.other +=
        chunked.objects(&["pendingInputs"]).filter(|unsent| unsent.filled(&["text"]).is_some()).count();
    list::each(chunked.get(&["chunks"]), draft, |one, draft| {
        chunk(one, draft)?;
        draft.turn().answer.model.clone_from(&model);
        Ok(())
    })
}

pub(super) fn is_chunk(record: &Object) -> bool {
    let is_marked = record.has(&["isThought", "youtubeVideo"]) || record.has(IN_DRIVE) || record.has(INLINE);
    let is_streamed = record.has(&["text"]) && record.has(&["parts"]) && record.has(&["tokenCount", "finishReason"]);
    (is_marked || is_streamed) && !record.has(&["content"])
}

pub(super) fn chunk(chunk: &Object, draft: &mut Draft) -> Result<(), Cause> {
    draft.begin(match chunk.keyword(&["role"]).as_str() {
        "user" => MessageRole::User,
        "model" | "assistant" => MessageRole::Assistant,
        _ => return Err(Cause::Role),
    })?;
    if reasoning::is_block(chunk) {
        draft.dropped.count_reasoning(chunk.text(&["text"]).len());
        return Ok(());
    }
    draft.turn().time = draft.time(chunk, &[&["createTime"], TIME].concat())?;
    content::usage(chunk, draft);
    // The parts are the pieces in which the text was streamed. The text is newer if it was edited.
    let is_only_text = chunk.objects(&["parts"]).all(|part| part.has(&["text"]) && !reasoning::is_block(&part));
    draft.turn().is_fragmented = true;
    content::parts(chunk.filled(if is_only_text { &["text", "parts"] } else { &["parts"] }), draft)?;
    if is_only_text {
        gemini::part(chunk, draft);
        INLINE.iter().filter_map(|name| chunk.object(&[name])).for_each(|file| attachment::add(&file, draft));
    }
    let in_drive = IN_DRIVE.iter().map(|name| (*name, "https://drive.google.com/open?id="));
    for (name, address) in in_drive.chain([("youtubeVideo", "https://www.youtube.com/watch?v=")]) {
        if let Some(file) = chunk.object(&[name]) {
            let url = file.string(&["id"]).map(|id| format!("{address}{id}"));
            attachment::from_value(url, file.text(&["name"]), file.text(&["mimeType"]), draft);
        }
    }
    for source in chunk.object(&["grounding"]).iter().flat_map(|grounding| grounding.objects(&["groundingSources"])) {
        content::cite(&source, draft);
    }
    draft.dropped.other += usize::from(chunk.filled(&["errorMessage"]).is_some());
    draft.keep_blank();
    Ok(())
}
