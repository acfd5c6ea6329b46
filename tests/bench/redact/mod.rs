//! Redaction beside Presidio's pattern recognizers: accuracy on labelled texts, throughput on chat, and findings in
//! source code and logs. It calls the crate, and needs no fleet.

mod accuracy;
mod code;
mod presidio;
mod throughput;

use anyhow::Result;

use self::{accuracy::Labelled, presidio::Presidio};
use crate::{
    data,
    report::{Targets, heading},
};

const LEAST_SPEEDUP: f64 = 500.0;
const MB: usize = 1_000_000;

pub fn run() -> Result<()> {
    let presidio = Presidio::install()?;
    let mut targets = Targets::default();
    if let Some(folder) = data::folder("pii", "redact: accuracy") {
        let labelled: Vec<Labelled> = data::read_lines(&folder.join("texts.jsonl"))?;
        accuracy::measure(&labelled, &presidio, &mut targets)?;
        throughput::measure("labelled texts", &Vec::from_iter(labelled.into_iter().map(|one| one.text)), &presidio)?;
    }
    if let Some(folder) = data::folder("locomo", "redact: throughput on chat") {
        let speedup = throughput::measure("chat", &data::texts(&folder, "messages", "content")?, &presidio)?;
        heading("Custody's time on chat, as a share of Presidio's", &["percent", "at most"]);
        targets.print("time on chat", &[], 100.0 / speedup, 100.0 / LEAST_SPEEDUP);
    }
    code::measure(&presidio)?;
    targets.check()
}
