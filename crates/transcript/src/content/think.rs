//! Takes out the reasoning that a model wrote into its answer between tags, and leaves talk about such tags.

use std::borrow::Cow;

use super::{
    code::{find_outside_code, outside_code},
    harmony,
};
use crate::Dropped;

/// Claude's tag, which it writes anywhere in an answer, also after a colon.
const CLAUDE: &str = "<antThinking>";
const TAGS: &[(&str, &str)] = &[
    ("<think>", "</think>"),
    ("<thinking>", "</thinking>"),
    (CLAUDE, "</antThinking>"),
    ("<antthinking>", "</antthinking>"),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
];
/// LibreChat's marks, which only open an answer.
const LIBRECHAT: (&str, &str) = (":::thinking", ":::");
/// Words that follow a tag when the text is about the tag.
const TALK: &[&str] = &["tag", "block", "element", "token", "marker", "is", "and", "or", "open", "close", "mark"];

/// Returns an assistant's text without the reasoning in it.
pub(crate) fn without_reasoning<'t>(text: &'t str, dropped: &mut Dropped) -> Cow<'t, str> {
    if let Some(answer) = harmony::answer(text, dropped) {
        return answer.into();
    }
    let rest = after_first_block(text, dropped).or_else(|| after_lone_closing(text, dropped));
    let mut text = Cow::from(rest.unwrap_or(text));
    for (opening, closing) in TAGS {
        if let Some(rest) = without_blocks(&text, opening, closing, dropped) {
            text = rest.into();
        }
    }
    text
}

/// Returns what follows the block that opens a text. A block that never closes is reasoning that was cut short.
fn after_first_block<'t>(text: &'t str, dropped: &mut Dropped) -> Option<&'t str> {
    let mut tags = TAGS.iter().chain([&LIBRECHAT]);
    let (rest, closing) =
        tags.find_map(|(opening, closing)| Some((text.trim_start().strip_prefix(opening)?, closing)))?;
    let end = block_end(rest, closing);
    let is_talk = match end {
        Some(end) => is_about_tag(rest) && !ends_reasoning(&rest[..end], &rest[end + closing.len()..]),
        None => continues_sentence(rest),
    };
    if is_talk {
        return None;
    }
    dropped.count_reasoning(end.unwrap_or(rest.len()));
    Some(end.map_or("", |end| rest[end + closing.len()..].trim_start()))
}

/// Returns what follows a closing tag whose opening tag was in the chat template.
fn after_lone_closing<'t>(text: &'t str, dropped: &mut Dropped) -> Option<&'t str> {
    let (opening, closing) = TAGS[0];
    let around = |at: usize| (&text[..at], &text[at + closing.len()..]);
    let (before, after) =
        outside_code(text, closing).map(around).find(|(before, after)| ends_reasoning(before, after))?;
    if find_outside_code(before, opening).is_some() {
        return None;
    }
    dropped.count_reasoning(before.strip_suffix('\n').unwrap_or(before).len());
    Some(after.trim_start())
}

/// Whether a closing tag between these texts ends reasoning, and is not a word in a sentence.
fn ends_reasoning(before: &str, after: &str) -> bool {
    let is_example = before.trim_end().ends_with(':') && !after.starts_with("\n\n");
    if is_example || is_indented(before) {
        return false;
    }
    if before.ends_with('\n') && after.starts_with(['\n', '\r']) {
        let next_line = after.trim_start_matches('\r').strip_prefix('\n').unwrap_or(after);
        let runs_through = !ends_sentence(before) && next_line.starts_with(char::is_lowercase);
        return !runs_through;
    }
    let is_a_word = before.ends_with(['"', '\'', '“', '‘', '(', '*', '|', ' ', '\t']) && !ends_sentence(before);
    !is_a_word && !continues_sentence(after)
}

/// Takes out each block that starts a line or a sentence. Returns `None` if there is none.
fn without_blocks(text: &str, opening: &str, closing: &str, dropped: &mut Dropped) -> Option<String> {
    let (mut kept, mut rest) = (String::new(), text);
    let starts_block = |before: &str, after: &str| {
        let is_example = before.trim_end().ends_with(':') || is_indented(before);
        let is_apart = before.is_empty() || before.trim_end_matches(' ').ends_with('\n') || ends_sentence(before);
        !is_about_tag(after) && (opening.eq_ignore_ascii_case(CLAUDE) || (is_apart && !is_example))
    };
    loop {
        let around = |at: usize| (&rest[..at], &rest[at + opening.len()..]);
        let found = outside_code(rest, opening).map(around).find(|(before, after)| starts_block(before, after));
        let Some((before, inside)) = found else { break };
        let end = block_end(inside, closing);
        if end.is_none() && (inside.trim().is_empty() || continues_sentence(inside)) {
            break;
        }
        dropped.count_reasoning(end.unwrap_or(inside.len()));
        let after = end.map_or("", |end| &inside[end + closing.len()..]);
        kept.push_str(before);
        rest = if kept.is_empty() || kept.ends_with(char::is_whitespace) { after.trim_start() } else { after };
    }
    (rest.len() < text.len()).then(|| if rest.is_empty() { kept.trim_end().to_owned() } else { kept + rest })
}

/// Finds a block's closing tag. Reasoning can mention it in code, and can also leave code open. Only the nearest tags
/// are tried, so that the time stays linear in a text of many blocks.
fn block_end(inside: &str, closing: &str) -> Option<usize> {
    let (last, _) = inside.match_indices(closing).take(64).last()?;
    find_outside_code(&inside[..last + closing.len()], closing).or_else(|| inside.find(closing))
}

fn ends_sentence(before: &str) -> bool {
    before.trim_end().ends_with(['.', '!', '?', '。', '！', '？'])
}

/// Whether what follows this text is indented as code is.
fn is_indented(before: &str) -> bool {
    (before.ends_with("    ") || before.ends_with('\t')) && before.trim_end_matches([' ', '\t']).ends_with('\n')
}

fn continues_sentence(after: &str) -> bool {
    after.starts_with([',', '.', ';', ':', ')'])
        || after.strip_prefix(' ').is_some_and(|word| word.starts_with(char::is_lowercase))
}

fn is_about_tag(after: &str) -> bool {
    let word = after.strip_prefix(' ').and_then(|after| after.split(|c: char| !c.is_alphabetic()).next());
    word.is_some_and(|word| TALK.contains(&word) || word.strip_suffix('s').is_some_and(|word| TALK.contains(&word)))
}
