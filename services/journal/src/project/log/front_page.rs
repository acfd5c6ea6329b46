//! Renders a project's state as Markdown.

use std::fmt::Write;

use custody_proto::journal::v1::{ProjectEvent, ProjectEventStatus as Status, ProjectState};
use custody_runtime::input::text::gist;
use custody_wiki::escaped;

const LINE_BYTES: usize = 500;

pub fn render(name: &str, state: &ProjectState) -> String {
    let mut page = format!("# {}\n", escaped(name));
    let sections: [(_, Vec<&ProjectEvent>); 9] = [
        ("Goals", state.goals.iter().collect()),
        ("Last failure", state.last_failure.iter().collect()),
        ("Checkpoint", state.checkpoint.iter().collect()),
        ("Hand-off", state.hand_off.iter().collect()),
        ("Work", state.work_items.iter().collect()),
        ("Other open failures", state.other_failures().collect()),
        ("Decisions", state.decisions.iter().collect()),
        ("Changed files", state.file_changes.iter().collect()),
        ("Summary", state.summary.iter().collect()),
    ];
    for (heading, events) in sections.iter().filter(|(_, events)| !events.is_empty()) {
        _ = write!(page, "\n## {heading}\n\n");
        for event in events {
            let blocked = if event.status() == Status::Blocked { ", blocked" } else { "" };
            _ = writeln!(page, "- Event {}{blocked}: {}", event.sequence, escaped(&gist(&event.words(), LINE_BYTES)));
        }
    }
    if state.omitted_count > 0 {
        _ = writeln!(page, "\nOlder goals, work, failures and decisions that are not shown: {}.", state.omitted_count);
    }
    let summarized = state.summary.as_ref().and_then(|summary| summary.range).map(|range| range.last_sequence);
    let summarized = summarized.map_or(String::new(), |last| format!(" The summary ends at event {last}."));
    match state.head {
        0 => page + "\nThe log is empty.\n",
        head => page + &format!("\nThe log ends at event {head}.{summarized}\n"),
    }
}
