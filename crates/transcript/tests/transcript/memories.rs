use custody_proto::retrieval::v1::MemoryType;
use custody_transcript::{Remembered, read_memories};
use serde_json::json;

fn read(file: &str) -> Vec<Remembered> {
    read_memories(file.as_bytes()).expect("the memories are valid").0
}

#[test]
fn a_file_gives_the_same_memories_however_it_is_saved() {
    let clean = r#"{"text":"a","type":"lesson","importance":0.25,"tags":["x"],"metadata":{"n":"1"},"created_at":"2025-03-04T00:00:00Z","updated_at":"2025-04-05T00:00:00Z"}"#;
    let untidy = r#"{"memory":"a","type":" Lesson","importance":"0.25","categories":"x","metadata":{"n":1},"created_at":"4 March 2025","updated_at":"2025-04-05","id":7}"#;
    let expected = Remembered { line: 2, ..read(clean).remove(0) };
    let memory = &expected.memory;
    assert_eq!((memory.r#type(), memory.importance, &*memory.metadata["n"]), (MemoryType::Lesson, Some(0.25), "1"));
    for file in
        [format!("\u{feff}\r\n{untidy}\r\n\r\n"), format!("[\n{untidy}]"), format!("{{\"results\":\n[{untidy}]}}")]
    {
        assert_eq!(read(&file), std::slice::from_ref(&expected));
    }
}

#[test]
fn a_bad_line_is_named_with_its_cause() {
    let refusal = |file: &str| read_memories(file.as_bytes()).unwrap_err().to_string();
    let second = |line: &str| refusal(&format!("{{\"text\":\"a\"}}\n{line}"));
    assert_eq!(second(r#"{"title":"a"}"#), "line 2: a memory has no \"text\"");
    assert!(second(r#"{"text":"a","importance":7}"#).ends_with("a number from 0 to 1"));
    assert!(second(r#"{"text":"a","type":"fact"}"#).contains("\"type\" must be conversation,"));
    assert_eq!(refusal("text,type"), "line 1: the file must be JSON");
    assert!(refusal("[]").ends_with("holds no memories"));
}

#[test]
fn each_memory_says_whose_it_was() {
    let file = json!({"results": [{"memory": "a", "user_id": "u1"}, {"memory": "b", "userId": 2}, {"memory": "c", "user_id": null}]});
    assert_eq!(Vec::from_iter(read(&file.to_string()).into_iter().map(|one| one.user_id)), ["u1", "2", ""]);
}

#[test]
fn a_memory_lasts_through_its_expiration_date() {
    let expiry = |date| {
        read(&json!({"memory": "a", "expiration_date": date}).to_string())[0].memory.expire_time.unwrap().to_string()
    };
    assert_eq!(expiry("2024-06-30"), "2024-06-30T23:59:59Z");
    assert_eq!(expiry("2024-06-30T00:00:00Z"), "2024-06-30T00:00:00Z");
}

#[test]
fn a_memorys_metadata_can_say_whose_it_was() {
    let file = json!({"user_id": "all", "memories": [{"text": "a", "metadata": {"user_id": "u1"}},
        {"text": "b", "user_id": "u2", "metadata": {"user_id": "u1"}}, {"text": "c"}]});
    assert_eq!(Vec::from_iter(read(&file.to_string()).into_iter().map(|one| one.user_id)), ["u1", "u2", "all"]);
}
