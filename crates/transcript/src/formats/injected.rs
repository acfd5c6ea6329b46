//! Takes out the context that Claude Code writes into the person's messages and into tools' results.

use crate::{
    content::code::outside_code,
    draft::{Draft, Piece},
};

const REMINDER: &str = "system-reminder";
const TAGS: &[&str] = &[
    REMINDER,
    "local-command-stdout",
    "local-command-stderr",
    "local-command-caveat",
    "bash-stdout",
    "bash-stderr",
    "ide_opened_file",
    "ide_selection",
    "ide_diagnostics",
    "task-notification",
    "user-prompt-submit-hook",
];

/// Drops and counts the injected context in the last turn.
pub(super) fn leave_out(draft: &mut Draft) {
    let mut count = 0;
    draft.turn().pieces.retain_mut(|piece| match piece {
        Piece::Text(text) => {
            count += TAGS.iter().map(|tag| remove(text, tag)).sum::<usize>();
            !text.is_empty()
        }
        Piece::Result(outcome) => {
            count += remove_last_reminders(&mut outcome.output);
            true
        }
        _ => true,
    });
    draft.dropped.hidden_messages += count;
}

/// Removes each element that starts a line outside code, and returns their number.
fn remove(text: &mut String, tag: &str) -> usize {
    let (opening, closing) = (format!("<{tag}>"), format!("</{tag}>"));
    let (mut kept, mut rest, mut count) = (String::new(), text.as_str(), 0);
    loop {
        let start = outside_code(rest, &opening).find(|&at| at == 0 || rest[..at].ends_with('\n'));
        let Some((at, (_, after))) = start.and_then(|at| Some((at, rest[at..].split_once(&closing)?))) else { break };
        kept.push_str(&rest[..at]);
        (rest, count) = (after.trim_start(), count + 1);
    }
    if count > 0 {
        *text = if rest.is_empty() { kept.trim_end().to_owned() } else { kept + rest };
    }
    count
}

/// Removes the reminders that end an output. One anywhere else can be the text of a file.
fn remove_last_reminders(output: &mut String) -> usize {
    let (opening, closing) = (format!("\n<{REMINDER}>"), format!("</{REMINDER}>"));
    let mut count = 0;
    while let Some(at) = output.trim_end().strip_suffix(&closing).and_then(|rest| rest.rfind(&opening)) {
        output.truncate(output[..at].trim_end_matches('\n').len());
        count += 1;
    }
    count
}
