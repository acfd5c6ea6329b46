//! Reads the reasoning and the tool calls that Open WebUI writes into an answer's text, as `<details>` elements.

use custody_proto::journal::v1::ToolStatus;

use super::{code, tool};
use crate::{
    draft::{Call, Draft, Piece},
    input::Json,
};

const OPENING: &str = "<details type=\"";
const CLOSING: &str = "</details>";

/// Adds an assistant's text, and reads the `<details>` in it that are not code.
pub(super) fn answer(mut rest: &str, draft: &mut Draft) {
    let mut words = String::new();
    while let Some(at) = code::find_outside_code(rest, OPENING) {
        words.push_str(&rest[..at]);
        rest = &rest[at..];
        let kind = ["reasoning\"", "tool_calls\"", "code_interpreter\""]
            .into_iter()
            .find(|kind| rest[OPENING.len()..].starts_with(kind));
        let Some(kind) = kind else {
            words.push_str(OPENING);
            rest = &rest[OPENING.len()..];
            continue;
        };
        let end = closing(rest).or_else(|| rest.rfind(CLOSING));
        let (block, after) = end.map_or((rest, ""), |end| (&rest[..end], &rest[end + CLOSING.len()..]));
        let (tag, body) = block.split_once('>').unwrap_or((block, ""));
        let body = body.split_once("</summary>").map_or(body, |(_, body)| body).trim();
        flush(words.trim_end(), draft);
        words.clear();
        if kind.starts_with("reasoning") {
            draft.dropped.count_reasoning(body.len())
        } else {
            call(tag, body, draft)
        }
        rest = after.trim_start();
    }
    flush(&(words + rest), draft);
}

/// Finds the tag that closes a block. Reasoning is quoted line by line, and can mention the tag.
fn closing(block: &str) -> Option<usize> {
    let mut is_quoted = false;
    let mut scanned = 0;
    block.match_indices(CLOSING).map(|(at, _)| at).find(|&at| {
        if let Some((_, line)) = block[scanned..at].rsplit_once('\n') {
            is_quoted = line.starts_with('>') || line.starts_with("&gt;");
        }
        scanned = at;
        !is_quoted
    })
}

fn flush(text: &str, draft: &mut Draft) {
    if !text.is_empty() {
        draft.push(Piece::Text(text.to_owned()));
    }
}

fn call(tag: &str, body: &str, draft: &mut Draft) {
    let attribute = |name: &str| Some(decoded(tag.split_once(&format!(" {name}=\""))?.1.split_once('"')?.0));
    let body = Some(decoded(body)).filter(|body| !body.is_empty());
    let (name, arguments, output) = match attribute("name").filter(|name| !name.is_empty()) {
        Some(name) => (name, attribute("arguments"), attribute("result").or(body)),
        None => (
            attribute("type").unwrap_or_default(),
            body.or_else(|| attribute("content")),
            attribute("output").or_else(|| attribute("results")),
        ),
    };
    draft.push(Piece::Call(Call {
        id: attribute("id").filter(|id| !id.is_empty()),
        name,
        arguments: arguments.unwrap_or_default(),
    }));
    draft.dropped.attachments += attribute("files")
        .and_then(|files| Some(serde_json::from_str::<Json>(&files).ok()?.array()?.len()))
        .unwrap_or(0);
    if let Some(output) = output {
        tool::answer(ToolStatus::Succeeded, output, draft);
    }
}

/// Undoes HTML's escapes, and then JSON's if the value is a JSON string.
fn decoded(value: &str) -> String {
    let value = quick_xml::escape::unescape(value).unwrap_or(value.into());
    serde_json::from_str(&value).unwrap_or_else(|_| value.into_owned())
}
