use custody_transcript::{Dropped, FileSource};
use serde_json::{Value, json};

use crate::{
    answer, message, outline, read,
    samples::{self, node},
};

fn with_mapping(mapping: Value) -> Vec<String> {
    outline(&read(&json!({"id": "c", "mapping": mapping}).to_string()))
}

#[test]
fn every_branch_is_kept_and_the_one_in_use_comes_last() {
    let transcript = read(&json!([samples::chatgpt()]).to_string());
    let expected = [
        "User(): Why yellow?",
        "Assistant(): Too dry.",
        "^0 call code python 1/0",
        "Failed code ZeroDivisionError",
        "Assistant(): Too wet. (Guide)",
    ];
    assert_eq!(outline(&transcript), expected);
    assert_eq!(
        transcript.dropped,
        Dropped { reasoning_blocks: 1, reasoning_bytes: 3, hidden_messages: 1, ..Dropped::default() }
    );
    assert_eq!((answer(&transcript, 4).0, &*message(&transcript, 4).citations[0].title), ("m", "Guide"));
    let [file] = &transcript.entries[0].files[..] else { panic!("the question has one file") };
    assert_eq!((file.place, &*file.name, &file.source), (0, "leaf.jpg", &FileSource::Beside("file-Leaf1".into())));
}

#[test]
fn a_conversation_has_its_title_times_and_marks() {
    let about = read(&samples::chatgpt().to_string()).about;
    assert_eq!((about.source, &*about.title, about.archived), ("chatgpt", "Basil care", true));
    let times = [about.create_time, about.update_time].map(|time| time.unwrap().to_string());
    assert_eq!(times, ["2023-11-14T22:13:20.500Z", "2023-11-14T22:28:20Z"]);
}

#[test]
fn a_later_export_gives_the_conversation_and_its_entries_the_same_ids() {
    let mut later = samples::chatgpt();
    later["mapping"]["more"] = node("z-first", "user", "Sure?", Value::Null);
    (later["current_node"], later["title"]) = (json!("more"), json!("Renamed"));
    let [before, after] = [samples::chatgpt(), later].map(|export| read(&export.to_string()));
    let is_new = |id: &String| before.entries.iter().all(|old| old.entry.external_id != *id);
    let new = outline(&after).into_iter().zip(&after.entries).filter(|(_, one)| is_new(&one.entry.external_id));
    assert_eq!(Vec::from_iter(new.map(|(line, _)| line)), ["User(): Sure?"]);
    assert_eq!(before.id, after.id);
}

#[test]
fn a_tool_can_answer_twice_or_without_a_call() {
    let tool = |parent, name, text| node(parent, "tool", text, json!({"author": {"role": "tool", "name": name}}));
    let entries = with_mapping(json!({
        "a": node("", "assistant", "rain", json!({"recipient": "web.run"})),
        "b": tool("a", "web.run", "one"),
        "c": tool("b", "web", "two"),
        "d": tool("c", "file_search", "three"),
    }));
    let orphan = ["call imported-call-2 file_search ", "Succeeded imported-call-2 three"];
    assert_eq!(entries, [&["call a web.run rain", "Succeeded a one", "Succeeded a two"][..], &orphan].concat());
}

#[test]
fn speech_is_its_transcript_and_every_form_of_reasoning_is_dropped() {
    let speech =
        json!({"content_type": "multimodal_text", "parts": [{"content_type": "audio_transcription", "text": "Hello"}]});
    let entries = with_mapping(json!({
        "a": node("", "user", "", json!({"content": speech})),
        "b": node("a", "tool", "hm", json!({"author": {"role": "tool", "name": "a8km123"}})),
        "c": node("b", "assistant", "hm", json!({"channel": "analysis"})),
        "d": node("c", "assistant", "", json!({"content": {"content_type": "reasoning_recap", "content": "Thought"}})),
    }));
    assert_eq!(entries, ["User(): Hello"]);
}
