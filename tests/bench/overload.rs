//! One tenant floods the journal with ten times the calls, and then the bytes, that it takes at once.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use custody_tests::{Chats, Fleet, Member, RETRIEVAL, entry};
use tonic::Code;

use crate::{
    load::{self, ROUND},
    report::{Targets, heading, median, milliseconds, row},
};

/// Callers, and the bytes of each append.
const FLOODS: [(&str, usize, usize); 2] =
    [("5,120 callers of 200 B", 5120, 200), ("320 callers of 1 MiB", 320, 1 << 20)];

pub async fn run() -> Result<()> {
    let (fleet, mut targets, mut rows) = (Fleet::own().await?, Targets::default(), Vec::new());
    fleet.stop(RETRIEVAL).await?;
    let (flooders, bystander) =
        (load::speakers(&fleet.new_tenant().await?, 64, 1).await?, fleet.new_tenant().await?.admin());
    let before = usual_time(&bystander).await?;
    for (name, callers, bytes) in FLOODS {
        let (shed, flooders, text) = (Cell::new(0), &flooders, "word ".repeat(bytes / 5));
        let calls = Cell::new(0);
        let call = async |caller: usize, _| {
            let (member, chats) = &flooders[caller % flooders.len()];
            calls.update(|calls| calls + 1);
            if let Err(refusal) =
                member.entries().append_entries(entry::append(&chats[0], [entry::message(&text)])).await
            {
                ensure!(refusal.code() == Code::ResourceExhausted, "a call was not shed, and failed: {refusal}");
                shed.update(|shed| shed + 1);
            }
            Ok(())
        };
        let (_, meanwhile) = tokio::try_join!(load::rate(callers, call), usual_time(&bystander))?;
        ensure!(shed.get() > 0, "nothing was shed");
        rows.push((name, [calls.get().into(), shed.get().into(), meanwhile]));
    }
    fleet.sql("CHECKPOINT").await?;
    let after = usual_time(&bystander).await?;

    heading("A flood with no pauses, and another tenant's median append", &["calls", "shed", "other, ms"]);
    rows.iter().for_each(|(name, figures)| row(name, figures));
    heading("The other tenant's median append", &["before", "after", "ratio", "at most"]);
    targets.print("ms", &[before, after], after / before, 1.5);
    targets.print_peaks(&fleet, "Memory", 256.0)?;
    targets.check()
}

/// Over one round. The stub does not try again, so one refusal fails the case.
async fn usual_time(member: &Member) -> Result<f64> {
    let (chat, started, mut times) = (member.chat(&[]).await?, Instant::now(), Vec::new());
    while started.elapsed() < ROUND {
        let request = entry::append(&chat, [entry::message(&load::text(0))]);
        times.push(milliseconds(member.entries().append_entries(request)).await?);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(median(times.into_iter()))
}
