//! The texts, files and references in a message of ChatGPT's.

use std::collections::{BTreeMap, HashMap, VecDeque};

use custody_proto::journal::v1::{DataPart, part::Content};
use serde_json::json;

use crate::{
    File, FileSource, content,
    draft::{Draft, Piece},
    input::Object,
};

/// The characters between which a text refers to a source or a name.
const REFERENCE: [char; 2] = ['\u{e200}', '\u{e201}'];

/// The words that stand for each use of a reference.
type References = HashMap<String, VecDeque<String>>;

/// Returns a message's texts and files, in order.
pub(super) fn pieces(content: &Object, metadata: &Object, draft: &mut Draft) -> Vec<Piece> {
    // The metadata has the names of the pictures in the content, and the other files.
    let mut listed: BTreeMap<_, _> = metadata.objects(&["attachments"]).map(|one| (one.text(&["id"]), one)).collect();
    let mut pieces = Vec::new();
    if !content.has(&["parts"]) {
        let fields = ["title", "url", "text", "result", "summary"];
        pieces.extend(fields.iter().filter_map(|field| content.string(&[field])).map(Piece::Text));
        draft.dropped.other += usize::from(!content.has(&fields));
    }
    for part in content.items(&["parts"]) {
        let Some(part) = part.object() else {
            pieces.extend(part.is_string().then(|| Piece::Text(part.text())));
            continue;
        };
        let sound = part.object(&["audio_asset_pointer"]);
        draft.dropped.attachments +=
            part.items(&["video_container_asset_pointer"]).len() + part.items(&["frames_asset_pointers"]).len();
        if let Some(pointer) = sound.as_ref().unwrap_or(&part).string(&["asset_pointer"]) {
            let id = pointer.rsplit('/').next().unwrap_or_default();
            pieces.push(file(id.to_owned(), listed.remove(id).as_ref()));
        } else if let Some(text) = part.get(&["text"]) {
            pieces.push(Piece::Text(text.text()));
        } else {
            draft.dropped.other += 1;
        }
    }
    pieces.extend(listed.into_iter().map(|(id, details)| file(id, Some(&details))));
    // The passage that the person selected and replied to.
    if let Some(text) = metadata.string(&["targeted_reply"]) {
        let json = json!({ "text": text }).to_string();
        pieces.push(Piece::Attached(Content::Data(DataPart { r#type: "quote".to_owned(), json })));
    }
    // An app's answer, such as a report of deep research, is the state of its widget.
    pieces.extend(
        metadata
            .object(&["chatgpt_sdk"])
            .and_then(|app| app.filled(&["widget_state"]))
            .map(|state| Piece::Text(state.text())),
    );
    draft.dropped.other += usize::from(metadata.filled(&["search_result_groups"]).is_some());
    let run = metadata.object(&["aggregate_result"]);
    let charts = run.iter().flat_map(|run| run.objects(&["messages"])).filter_map(|one| one.string(&["image_url"]));
    pieces.extend(charts.map(|pointer| file(pointer.rsplit('/').next().unwrap_or_default().to_owned(), None)));
    pieces
}

fn file(id: String, details: Option<&Object>) -> Piece {
    let field = |names| details.map(|details| details.text(names)).unwrap_or_default();
    let (name, media_type) = (field(&["name"]), field(&["mime_type", "mimeType"]));
    Piece::File(File { place: 0, name, media_type, source: FileSource::Beside(id) })
}

/// Adds the sources that a message cites, and returns the words that stand for each reference in its text.
pub(super) fn references(metadata: &Object, draft: &mut Draft) -> References {
    let mut words = References::new();
    for reference in metadata.objects(&["content_references"]) {
        reference.objects(&["items"]).for_each(|source| content::cite(&source, draft));
        words.entry(reference.text(&["matched_text"])).or_default().push_back(reference.text(&["alt"]));
    }
    for source in metadata.objects(&["citations"]).filter_map(|citation| citation.object(&["metadata"])) {
        content::cite(&source, draft);
    }
    words
}

/// Replaces each reference with its words. One that the export does not explain stays as it is.
pub(super) fn with_references(text: &str, words: &mut References) -> String {
    let replaced = text.split_inclusive(REFERENCE[1]).flat_map(|piece| {
        let (before, reference) = piece.split_at(piece.rfind(REFERENCE[0]).unwrap_or(piece.len()));
        let found = words.get_mut(reference).filter(|_| !reference.is_empty()).and_then(VecDeque::pop_front);
        [before.to_owned(), found.unwrap_or_else(|| reference.to_owned())]
    });
    replaced.collect()
}
