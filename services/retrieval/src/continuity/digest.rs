//! Writes the text of a distilled memory from a fixed template, with no model.

use std::collections::{HashMap, HashSet};

use custody_proto::journal::v1::{ProjectEvent, ProjectEventKind as Kind, ProjectEventStatus as Status};
use custody_runtime::input::text::gist;

/// The most things, such as files or commands, that one line of the text lists. `PART_BYTES` limits the length of each.
const NAMED: usize = 4;
const PART_BYTES: usize = 160;

/// Whether any of these events is a failure.
pub fn has_failure(events: &[&ProjectEvent]) -> bool {
    events.iter().any(|event| event.status() == Status::Failed || event.kind() == Kind::Failure)
}

/// Summarizes events, starting with what went wrong. `events` must be sorted as in the log. Returns an empty text if
/// the events do nothing but close earlier ones.
pub fn text(events: &[&ProjectEvent]) -> String {
    // Going from the latest event back, this tracks which tools and commands have since worked, and how each chain of
    // updates ended.
    let mut worked = HashSet::new();
    let mut endings = HashMap::new();
    let [mut failed, mut fixed, mut decided, mut changed, mut ran, mut used] = [const { Vec::new() }; 6];
    for event in events.iter().rev() {
        let name = || if event.subject.trim().is_empty() { event.text.clone() } else { event.subject.clone() };
        let line = if event.updates == 0 { event.sequence } else { event.updates };
        let (latest, ending) = *endings.entry(line).or_insert((event.sequence, event.status()));
        match (event.kind(), ending) {
            (_, Status::Failed) if worked.contains(&(event.kind, &event.subject)) => fixed.push(event.words()),
            (_, Status::Failed) | (Kind::Failure, Status::Open | Status::Blocked) => failed.push(event.words()),
            (Kind::Failure, Status::Done) => fixed.push(event.words()),
            (Kind::Decision, Status::Done) if latest == event.sequence => decided.push(event.words()),
            (Kind::FileChange, _) => changed.push(name()),
            (Kind::Command | Kind::ToolUse, _) => {
                worked.extend(Some((event.kind, &event.subject)).filter(|_| !event.subject.is_empty()));
                if event.kind() == Kind::Command { &mut ran } else { &mut used }.push(name());
            }
            _ => {}
        }
    }
    let parts = [("Failed", failed), ("Failed, then fixed", fixed), ("Decided", decided)];
    let parts = parts.into_iter().chain([("Changed", changed), ("Ran", ran), ("Used", used)]);
    Vec::from_iter(parts.filter_map(|(lead, things)| line(lead, &things))).join("\n")
}

/// Makes one line that names the first few distinct `things`, which must start with the latest.
fn line(lead: &str, things: &[String]) -> Option<String> {
    let mut seen = HashSet::new();
    let things = things.iter().map(|thing| gist(thing, PART_BYTES));
    let distinct = Vec::from_iter(things.filter(|thing| !thing.is_empty() && seen.insert(thing.clone())));
    let more = distinct.len().saturating_sub(NAMED);
    let more = if more > 0 { format!("; and {more} more") } else { String::new() };
    (!distinct.is_empty()).then(|| format!("{lead}: {}{more}", distinct[..distinct.len().min(NAMED)].join("; ")))
}
