//! The content blocks and responses of Amazon Bedrock's Converse API. A block is an object with one field.

use super::message;
use crate::{
    Cause, Dropped,
    content::{self, attachment, push_line, reasoning, status, tool},
    draft::{Draft, Outcome, Piece},
    input::{Json, Object},
};

const MEDIA: &[&str] = &["image", "document", "video", "audio"];

pub(super) fn is_response(record: &Object) -> bool {
    record.object(&["output"]).is_some_and(|output| output.has(&["message"]))
}

pub(super) fn response(response: &Object, draft: &mut Draft) -> Result<(), Cause> {
    message::wrapped(&response.object(&["output"]).ok_or(Cause::Format)?, draft)?;
    content::usage(response, draft);
    Ok(())
}

/// Adds a block if it is Bedrock's and is more than text. Returns whether it was.
pub(crate) fn part(block: &Object, draft: &mut Draft) -> bool {
    if let Some(call) = block.object(&["toolUse"]) {
        draft.push(Piece::Call(tool::read_call(&call)));
    } else if let Some(result) = block.object(&["toolResult"]) {
        let (call_id, status) = (result.string(&["toolUseId"]), status::of(&result));
        let output = output(&result, &mut draft.dropped);
        draft.push(Piece::Result(Outcome { call_id, status, output, ..Outcome::default() }));
    } else if let Some(thought) = block.object(&["reasoningContent"]) {
        reasoning::count_block(&thought, &mut draft.dropped);
    } else if let Some(media) = block.object(MEDIA) {
        attachment::add(&media, draft);
    } else if let Some(guarded) = block.object(&["guardContent"]) {
        match guarded.object(&["image"]) {
            Some(image) => attachment::add(&image, draft),
            None => {
                content::text(&content::words(&guarded.object(&["text"]).unwrap_or(guarded)).unwrap_or_default(), draft)
            }
        }
    } else if let Some(cited) = block.object(&["citationsContent"]) {
        draft.turn().is_fragmented = true;
        cited.objects(&["content"]).for_each(|one| content::text(&one.text(&["text"]), draft));
        content::citations(&cited, draft);
    } else if let Some(found) = block.object(&["searchResult"]) {
        content::text(&content::search_result(&found), draft);
    } else if block.get(&["cachePoint", "toolAddition", "toolRemoval"]).is_some() && !block.has(&["text"]) {
        draft.dropped.other += 1;
    } else {
        return false;
    }
    true
}

fn output(result: &Object, dropped: &mut Dropped) -> String {
    let mut text = String::new();
    for item in result.items(&["content"]) {
        match item.object() {
            Some(block) if block.get(MEDIA).is_some() => dropped.attachments += 1,
            block => {
                push_line(&mut text, &Json::text(block.and_then(|block| block.get(&["text", "json"])).unwrap_or(item)))
            }
        }
    }
    text
}
