//! Reasoning in an answer's text is dropped, and talk about it is kept.

use serde_json::json;

use crate::{message, read};

fn stored(text: &str) -> (String, usize) {
    let transcript = read(&json!({"role": "assistant", "content": text}).to_string());
    (message(&transcript, 0).text.clone(), transcript.dropped.reasoning_blocks)
}

#[test]
fn reasoning_is_dropped_wherever_it_stands() {
    for (text, answer, blocks) in [
        ("Here:\n\n<antThinking>hm</antThinking>\n\nRoses.", "Here:\n\nRoses.", 1),
        ("weigh it</think>Roses.", "Roses.", 1),
        ("Weigh it. </think> Roses.", "Roses.", 1),
        ("hm\n</think>\n\nroses", "roses", 1),
        ("<think> weigh it </think> Roses.", "Roses.", 1),
        ("Well.\n<think>hm</think>\nRoses. <think>more</think> Red.", "Well.\nRoses. Red.", 2),
        ("<think>a</think><think>b</think>Roses.", "Roses.", 2),
        ("Roses.\n<think>\nOr maybe", "Roses.", 1),
        ("<think> is it red?</think>Roses.", "Roses.", 1),
        ("[THINK]hm[/THINK]Roses.", "Roses.", 1),
        (
            "<|channel|>analysis<|message|>hm<|end|><|start|>assistant<|channel|>final<|message|>Roses.<|return|>",
            "Roses.",
            1,
        ),
        ("hm<|end|><|start|>assistant<|channel|>final<|message|>End with `<|end|>`.", "End with `<|end|>`.", 1),
        ("analysisWeigh it.assistantfinalRoses.", "Roses.", 1),
    ] {
        assert_eq!(stored(text), (answer.to_owned(), blocks), "{text}");
    }
}

#[test]
fn reasoning_that_was_cut_short_is_dropped() {
    for text in ["<think>\nOkay, so", "<think>first I", "<|channel|>analysis<|message|>We need"] {
        let file = json!([{"role": "user", "content": "Go"}, {"role": "assistant", "content": text}]);
        let transcript = read(&file.to_string());
        assert_eq!((transcript.entries.len(), transcript.dropped.reasoning_blocks), (1, 1), "{text}");
    }
}

#[test]
fn an_answer_about_the_tags_is_whole() {
    for text in [
        "<think> starts the hidden part.",
        "<think> and </think> wrap the hidden part.",
        "Wrap it in <think>these</think> tags.",
        "Close it with:\n</think>\nThen answer.",
        "Split on \"</think>\" first.",
        "It ends at\n</think>\nand the answer follows.",
        "Do this.\n1. ```html\n</think>\n```\nDone.",
        "See.\n> ```\n> <think>x</think>\n> ```",
        "See.\n\n    <think>x</think>\n\nDone.",
        "Use ``a.</think>B`` here.",
        "The header <|channel|>analysis<|message|> opens it.",
        "```\n<|channel|>analysis<|message|>x<|end|>\n```",
    ] {
        assert_eq!(stored(text), (text.to_owned(), 0));
    }
}
