//! Reads an answer that is still in Harmony, the format in which gpt-oss writes its channels.

use super::{code::outside_code, push_line};
use crate::Dropped;

const START: &str = "<|start|>assistant";
const CHANNEL: &str = "<|channel|>";
const MESSAGE: &str = "<|message|>";
const ENDS: &[&str] = &["<|end|>", "<|return|>", "<|call|>"];

/// Returns what the model said to the person, or `None` if the text is not in this format.
pub(super) fn answer(text: &str, dropped: &mut Dropped) -> Option<String> {
    // A decoder that skips special tokens leaves only the channels' names.
    if let Some((reasoning, answer)) = text.strip_prefix("analysis").and_then(|rest| rest.split_once("assistantfinal"))
    {
        dropped.count_reasoning(reasoning.len());
        return Some(answer.to_owned());
    }
    let (before, mut rest) = outside_code(text, CHANNEL).find_map(|at| first_header(text, at))?;
    let mut said = String::new();
    match before.strip_suffix(ENDS[0]) {
        // The chat template supplied the first header.
        Some(reasoning) => dropped.count_reasoning(reasoning.len()),
        None => said.push_str(before),
    }
    while let Some((header, body)) = rest.split_once(MESSAGE) {
        let channel = header.rsplit(CHANNEL).next().unwrap_or_default();
        if channel.starts_with("final") {
            push_line(&mut said, ENDS.iter().find_map(|end| body.trim_end().strip_suffix(end)).unwrap_or(body));
            return Some(said);
        }
        let (words, after) = split_at_end(body);
        if channel.starts_with("analysis") {
            dropped.count_reasoning(words.len());
        } else if header.contains("to=") {
            dropped.other += 1;
        } else {
            push_line(&mut said, words);
        }
        rest = after;
    }
    let rest = rest.trim().trim_start_matches(START);
    if !rest.is_empty() {
        push_line(&mut said, rest);
    }
    Some(said)
}

/// Splits a text before the channel token at `at`, if that is a header's and not part of a sentence or an example.
fn first_header(text: &str, at: usize) -> Option<(&str, &str)> {
    let (before, rest) = text.split_at(at);
    let name = ["analysis", "commentary", "final"].iter().find_map(|name| rest[CHANNEL.len()..].strip_prefix(name))?;
    let before = before.strip_suffix(START).unwrap_or(before);
    let is_apart = before.ends_with('\n') || before.ends_with(ENDS[0]) || before.trim_end().is_empty();
    let is_header = name.starts_with(MESSAGE) || name.starts_with(" to=");
    (is_header && is_apart && !before.trim_end().ends_with(':')).then(|| (before.trim_end(), rest))
}

/// Splits a message from what follows it. It ends at an end token, or at the next header.
fn split_at_end(body: &str) -> (&str, &str) {
    let split = body.match_indices("<|").find_map(|(at, _)| {
        let (words, rest) = body.split_at(at);
        let after = ENDS.iter().find_map(|end| rest.strip_prefix(end));
        Some((words, after.or([START, CHANNEL].iter().any(|token| rest.starts_with(token)).then_some(rest))?))
    });
    split.unwrap_or((body, ""))
}
