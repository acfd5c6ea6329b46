//! Logs of an API, which hold requests and their responses.

use custody_transcript::read_each;
use serde_json::{Value, json};

use crate::{outline, read, refusal, samples};

fn request(texts: &[&str]) -> Value {
    let said = texts.iter().zip(["user", "assistant"].iter().cycle());
    json!({"messages": Vec::from_iter(said.map(|(text, role)| json!({"role": role, "content": text})))})
}

fn response(text: &str) -> Value {
    json!({"choices": [{"message": {"role": "assistant", "content": text}}]})
}

#[test]
fn an_answer_beside_its_request_is_kept() {
    let answer = json!({"role": "assistant", "content": "b"});
    let candidates = json!([{"content": {"parts": [{"text": "b"}]}}]);
    for (field, value) in [
        ("response", answer.clone()),
        ("response", response("b")),
        ("completion", json!("b")),
        ("output", json!({"message": answer})),
        ("output", json!([answer])),
        ("candidates", candidates),
    ] {
        for mut file in [request(&["a"]), json!({"contents": [{"parts": [{"text": "a"}]}]})] {
            file[field] = value.clone();
            assert_eq!(outline(&read(&file.to_string())), ["User(): a", "Assistant(): b"], "{file}");
        }
    }
}

#[test]
fn an_answer_that_is_not_read_is_counted() {
    let mut file = request(&["a"]);
    (file["chosen"], file["rejected"], file["response"]) = (json!("b"), json!("c"), json!({"blob": "d"}));
    assert_eq!(read(&file.to_string()).dropped.other, 3);
    for (texts, field) in [(&["a"][..], "message"), (&["a", "b"], "answer")] {
        let mut file = request(texts);
        file[field] = json!("b");
        let transcript = read(&file.to_string());
        assert_eq!((transcript.entries.len(), transcript.dropped.other), (texts.len(), 1));
    }
}

#[test]
fn what_a_request_sends_again_is_stored_once() {
    let file = samples::lines(&[request(&["a"]), response("b"), request(&["a", "b", "a"]), response("c")]);
    let transcript = read(&file);
    assert_eq!(transcript.entries.len(), 4);
    let key = |one: &custody_transcript::Transcript| one.entries[3].entry.import_key.clone();
    assert_eq!(key(&transcript), key(&read(&request(&["a", "b", "a", "c"]).to_string())));
    assert_eq!(Vec::from_iter(read_each(file.as_bytes()).map(Result::unwrap)), [transcript]);
}

#[test]
fn a_request_that_is_sent_again_starts_a_branch() {
    let file = samples::lines(&[request(&["a"]), response("b"), request(&["a"]), response("c")]);
    assert_eq!(outline(&read(&file)), ["User(): a", "Assistant(): b", "^0 Assistant(): c"]);
}

#[test]
fn unrelated_requests_stay_whole() {
    let file = samples::lines(&[request(&["a"]), response("b"), request(&["c"]), response("b")]);
    assert_eq!((read(&file).entries.len(), read_each(file.as_bytes()).count()), (4, 2));
}

#[test]
fn a_stream_or_another_agents_log_is_an_unknown_format() {
    for file in [
        json!({"choices": [{"delta": {"content": "private"}}]}),
        json!({"messages": [{"type": "user", "content": "a"}, {"type": "private", "content": "b"}]}),
    ] {
        let error = refusal(&file.to_string());
        assert!(error.contains("the format is unknown") && !error.contains("private"), "{error}");
    }
}
