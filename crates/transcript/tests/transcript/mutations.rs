//! Damages the samples at random. `CUSTODY_MUTATIONS` sets the number of seeds.

use custody_proto::journal::v1::entry::Content;
use custody_transcript::{Follows, Transcript, read_each, read_memories};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::samples;

const FRAGMENTS: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    "\"",
    ",",
    "\n",
    "\\",
    "\\ud83d",
    "é",
    "</think>",
    "```",
    "<details type=\\\"",
    "</details>",
    "\u{e200}",
];

/// Adds the JSON pointer of every value in `value`.
fn places(value: &Value, pointer: String, found: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| places(item, format!("{pointer}/{at}"), found))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(name, item)| places(item, format!("{pointer}/{name}"), found))
        }
        _ => {}
    }
    found.push(pointer);
}

/// Replaces a value with an odd one or with one from any sample, or gives an object the fields of another.
fn change_value(records: &mut Value, donors: &[Value], random: &mut StdRng) {
    let mut pointers = Vec::new();
    places(records, String::new(), &mut pointers);
    let odd = [json!(null), json!(""), json!([]), json!({}), json!([null]), json!(-1), json!(1e300), json!(true)];
    let new = if random.random_bool(0.3) { &odd[..] } else { donors }.choose(random).unwrap().clone();
    match (records.pointer_mut(pointers.choose(random).unwrap()), new) {
        (Some(Value::Object(old)), Value::Object(new)) => old.extend(new),
        (Some(Value::Object(old)), Value::String(_)) => old.retain(|_, _| random.random_bool(0.7)),
        (Some(old), new) => *old = new,
        (None, _) => {}
    }
}

fn change_bytes(file: &mut Vec<u8>, random: &mut StdRng) {
    let start = random.random_range(0..=file.len());
    let end = file.len().min(start + random.random_range(0..4));
    file.splice(start..end, FRAGMENTS.choose(random).unwrap().bytes());
}

/// Whether the journal could take the entries: each follows an earlier one, and each result has an earlier call.
fn is_sound(transcript: &Transcript) -> bool {
    let mut calls = Vec::new();
    transcript.entries.iter().enumerate().all(|(index, located)| {
        let is_paired = match &located.entry.content {
            Some(Content::ToolCall(call)) => {
                calls.push(&call.call_id);
                !call.name.is_empty() && (1..=128).contains(&call.call_id.len())
            }
            Some(Content::ToolResult(result)) => calls.contains(&&result.call_id),
            Some(Content::Message(message)) => located.files.iter().all(|file| file.place <= message.parts.len()),
            _ => false,
        };
        is_paired && !matches!(located.follows, Follows::Entry(parent) if parent >= index)
    })
}

#[test]
fn a_damaged_file_is_refused_or_gives_sound_entries() {
    let records = |file: &String| Value::from_iter(file.lines().map(|line| line.parse::<Value>().unwrap()));
    let mut samples = Value::from_iter(samples::all().iter().map(records));
    let others = json!([
        {"choices": [{"message": {"role": "assistant", "content": "a", "audio": {"transcript": "a"}}}]},
        {"input": "a", "model": "m", "output": [{"type": "mcp_call", "name": "f", "output": "a"}]},
        {"candidates": [{"content": {"parts": [{"text": "a"}]}}]},
        {"results": [{"memory": "a", "expiration_date": "2024-06-30", "metadata": {"a": 1}}]},
    ]);
    samples.as_array_mut().unwrap().extend(others.as_array().unwrap().iter().map(|one| json!([one])));
    let mut pointers = Vec::new();
    places(&samples, String::new(), &mut pointers);
    let donors =
        Vec::from_iter(pointers.iter().filter(|one| !one.is_empty()).filter_map(|one| samples.pointer(one).cloned()));

    let seeds = std::env::var("CUSTODY_MUTATIONS").map_or(2000, |count| count.parse().unwrap());
    let mut accepted = 0;
    for seed in 0..seeds {
        let random = &mut StdRng::seed_from_u64(seed);
        let mut records = samples.as_array().unwrap().choose(random).unwrap().clone();
        (0..random.random_range(1..5)).for_each(|_| change_value(&mut records, &donors, random));
        let mut file = samples::lines(records.as_array().map_or(&[], Vec::as_slice)).into_bytes();
        if random.random_bool(0.3) {
            change_bytes(&mut file, random);
        }
        let outcome = std::panic::catch_unwind(|| {
            drop(read_memories(&file[..]));
            Vec::from_iter(read_each(&file[..]).chain([custody_transcript::read(&file[..])]).flatten())
        });
        let shown = String::from_utf8_lossy(&file);
        let transcripts = outcome.unwrap_or_else(|_| panic!("seed {seed} panics: {shown}"));
        assert!(transcripts.iter().all(is_sound), "seed {seed} gives unsound entries: {shown}");
        accepted += u64::from(!transcripts.is_empty());
    }
    assert!(accepted > seeds / 10, "too few damaged files reach the readers");
}
