//! Precision and recall on labelled texts.

use anyhow::Result;
use custody_redact::Policy;
use serde::Deserialize;

use super::presidio::Presidio;
use crate::report::{Targets, heading};

const MOST_PERCENT_WRONG: f64 = 5.0;

/// A kind's name, and the bytes where it starts and ends.
type Found = (String, usize, usize);

#[derive(Deserialize)]
pub struct Labelled {
    pub text: String,
    labels: Vec<Label>,
}

#[derive(Deserialize)]
struct Label {
    kind: String,
    value: String,
}

pub fn measure(labelled: &[Labelled], presidio: &Presidio, targets: &mut Targets) -> Result<()> {
    let policy = Policy::all_kinds();
    let texts = Vec::from_iter(labelled.iter().map(|one| one.text.clone()));
    let find = |text: &String| -> Vec<Found> {
        policy.redact(text).spans().map(|span| (span.name.to_owned(), span.range.start, span.range.end)).collect()
    };
    let ours: Vec<Vec<Found>> = texts.iter().map(find).collect();
    let theirs: Vec<Vec<Found>> = presidio.ask("find", &texts)?;

    let title = format!("Custody, then Presidio, on {} labelled texts", texts.len());
    heading(&title, &["labels", "precision", "recall", "precision", "recall"]);
    for kind in ["email", "phone", "ip", "card", "iban", "ssn", "all"] {
        let [(labels, precision, recall), (_, their_precision, their_recall)] =
            [&ours, &theirs].map(|found| score(labelled, found, |name| kind == "all" || kind == name));
        println!("{kind:<28}{labels:>10}{precision:>10.3}{recall:>10.3}{their_precision:>10.3}{their_recall:>10.3}");
    }

    let (_, precision, recall) = score(labelled, &ours, |_| true);
    heading("Custody's errors", &["percent", "at most"]);
    targets.print("wrong findings", &[], 100.0 * (1.0 - precision), MOST_PERCENT_WRONG);
    targets.print("missed labels", &[], 100.0 * (1.0 - recall), MOST_PERCENT_WRONG);
    Ok(())
}

/// Scores findings against labels. A finding is right if it overlaps a label of its kind. A label is found only if one
/// such finding covers all of it.
fn score(labelled: &[Labelled], found: &[Vec<Found>], counts: impl Fn(&str) -> bool) -> (usize, f64, f64) {
    let mut right = Vec::new();
    let mut recalled = Vec::new();
    for (Labelled { text, labels }, found) in labelled.iter().zip(found) {
        let is_at = |label: &Label, (kind, start, end): &Found, whole: bool| {
            let mut places = text.match_indices(&label.value).map(|(at, value)| (at, at + value.len()));
            *kind == label.kind
                && places
                    .any(|(from, to)| if whole { *start <= from && to <= *end } else { *start < to && from < *end })
        };
        let counted = found.iter().filter(|found| counts(&found.0));
        right.extend(counted.map(|found| labels.iter().any(|label| is_at(label, found, false))));
        let counted = labels.iter().filter(|label| counts(&label.kind));
        recalled.extend(counted.map(|label| found.iter().any(|found| is_at(label, found, true))));
    }
    let share = |all: &[bool]| all.iter().filter(|&&one| one).count() as f64 / all.len().max(1) as f64;
    (recalled.len(), share(&right), share(&recalled))
}
