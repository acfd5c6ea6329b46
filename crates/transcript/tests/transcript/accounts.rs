use std::io::{self, Read};

use custody_transcript::read_each;
use serde_json::json;

use crate::{read, samples};

/// Each conversation's number of entries, or its error.
fn sizes(file: impl Read) -> Vec<String> {
    read_each(file).map(|one| one.map_or_else(|error| error.to_string(), |one| one.entries.len().to_string())).collect()
}

#[test]
fn one_chat_does_not_take_an_export_of_several_conversations() {
    let file = json!([samples::claude(), samples::claude()]).to_string();
    assert!(custody_transcript::read(file.as_bytes()).unwrap_err().is_several());
    assert_eq!(sizes(file.as_bytes()), ["5", "5"]);
}

#[test]
fn each_format_is_one_conversation_however_it_is_read() {
    for file in samples::all() {
        assert_eq!(Vec::from_iter(read_each(file.as_bytes()).map(Result::unwrap)), [read(&file)]);
    }
}

#[test]
fn a_bad_conversation_costs_only_itself() {
    let good = samples::chatgpt();
    let file =
        format!("[{good},\n{{\"mapping\": 7}},\n{{\"mapping\": nul}},\nnull,\n{{}},\n{good},\n{{\"mapping\": {{\"a\"");
    let found = sizes(file.as_bytes());
    let expected = [
        "5",
        "line 2: \"mapping\" must",
        "line 3: invalid JSON",
        "line 4: each item",
        "line 5: the format",
        "5",
        "line 7: invalid JSON",
    ];
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(|(found, start)| found.starts_with(start)),
        "{found:?}"
    );
}

#[test]
fn each_line_of_a_data_set_is_a_conversation_even_after_one_that_was_cut() {
    let line = json!({"messages": [{"role": "user", "content": "hi"}]}).to_string();
    for cut in [line.len() - 1, line.len() - 5] {
        let found = sizes(format!("{line}\n{}\n{line}\n", &line[..cut]).as_bytes());
        assert_eq!(found, ["1", "line 2: invalid JSON: the value is cut short; close its quotes and brackets", "1"]);
    }
}

#[test]
fn a_conversation_is_given_before_the_rest_of_the_file_is_read() {
    let start = format!("[{},", samples::claude());
    let endless = start.as_bytes().chain(io::repeat(b' '));
    assert_eq!(read_each(endless).next().unwrap().unwrap().about.title, "Soil");
}

#[test]
fn an_endless_conversation_is_refused_at_the_limit() {
    let endless = br#"{"role":"user","content":""#.chain(io::repeat(b'x'));
    assert!(custody_transcript::read(endless).unwrap_err().to_string().ends_with("over the limit of 256 MiB"));
}

#[test]
fn rows_of_two_data_sets_that_have_one_number_are_two_conversations() {
    let row = |texts: &[&str]| {
        let turns = Vec::from_iter(texts.iter().map(|text| json!({"from": "human", "value": text})));
        read(&json!({"id": "0", "system": "be brief", "conversations": turns}).to_string()).id
    };
    assert_ne!(row(&["a"]), row(&["b"]));
    assert_eq!(row(&["a"]), row(&["a", "b"]));
}
