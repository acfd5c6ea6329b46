//! Passwords and keys as people type them: in a sentence, in a table or on the next line, and in many languages.
//!
//! Each rule starts from a label, and reads a bounded distance from it. A table's rows are read once.

mod below;
mod cells;
mod generated;
mod label;
mod lead;
mod line;
mod memorable;
mod pair;
mod reversed;
mod sentence;
mod shape;
mod table;
mod terms;
mod words;
mod written;

use std::ops::Range;

pub(crate) use self::{below::is_blank_or_fence, table::Table, words::is_cased};
use self::{label::Label, sentence::Outcome, shape::Shape};
pub(super) use self::{
    label::Spelling,
    terms::{is_description, starts_with_length},
};
use super::{MAX_REREAD, cue::Cues, name::Name};
use crate::{Finding, Kind};

/// How many bytes before a label are read.
const LOOK_BACK: usize = 80;

pub(super) fn scan(text: &str, cues: &Cues, found: &mut Vec<Finding>) {
    let mut report = |secret| found.push(Finding::new(secret, Kind::Secret));
    let (mut read, mut tabled) = (0, 0);
    for label in label::among(text, cues) {
        if label.range.start >= tabled {
            tabled = scan_table(text, label.range.start, &mut report);
        }
        if label.range.start < read {
            continue;
        }
        let secret = match sentence::read(text, &label) {
            (_, Outcome::Value(secret)) => Some(secret),
            (lead, Outcome::LineEnds(at)) => below::secret(text, at, &label, &lead),
            (_, Outcome::Nothing) => None,
        };
        let paired = pair::secret(text, &label);
        read = secret.as_ref().map_or(read, |secret| secret.end);
        secret.into_iter().chain(paired).chain(reversed::secret(text, &label)).for_each(&mut report);
    }
}

/// Reads the line that holds `at` as a table's headings, and returns where that line or its table ends.
fn scan_table(text: &str, at: usize, mut report: impl FnMut(Range<usize>)) -> usize {
    let start = text[..at].rfind('\n').map_or(0, |at| at + 1);
    let mut lines = text[start..].split_inclusive('\n');
    let headings = lines.next().unwrap_or("");
    let mut end = start + headings.len();
    let Some(mut table) = (end < text.len()).then(|| Table::new(headings)).flatten() else { return end };
    for row in lines {
        let Some(candidates) = table.take(row) else { break };
        let secrets = candidates.into_iter().filter_map(|candidate| candidate.secret(row));
        secrets.for_each(|secret| report(end + secret.start..end + secret.end));
        end += row.len();
    }
    end
}

/// Whether the line has a label whose value can be on a later line.
pub(crate) fn awaits_value(line: &str) -> bool {
    label::find(line).iter().any(|label| matches!(sentence::read(line, label).1, Outcome::LineEnds(_)))
}

/// Returns where the first value could start that more text could still make a secret.
pub(crate) fn first_open(record: &str) -> Option<usize> {
    let last_line = record.rfind('\n').map_or(0, |at| at + 1);
    let is_open = |label: &Label| {
        label.range.end < last_line || record.len() - label.range.end < sentence::REACH + 2 * MAX_REREAD
    };
    let after = label::find(record).into_iter().find(is_open).map(|label| &record[label.range.end..]);
    let value = after.map(|after| record.len() - after.trim_start_matches([' ', ':', '=']).len());
    value.into_iter().chain(reversed::first_open(record)).min()
}

/// Returns where the text has a word for a password, in any language.
pub(super) fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    label::find(text).into_iter().filter(|label| label.name == Name::Password).map(|label| label.range)
}

/// Whether the value mixes letters with digits or marks as a password does, and is no code or technical term.
pub(super) fn looks_chosen(value: &str) -> bool {
    Shape::of(value) >= Shape::Chosen
}
