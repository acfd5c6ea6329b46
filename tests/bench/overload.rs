//! One tenant floods the journal with ten times the calls, and then the bytes, that it takes at once. Then it reads as hard,
//! there and at each other service.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use custody_tests::{Chats, Fleet, JOURNAL, Member, Process, RETRIEVAL, Service, entry, flood, pb};
use tonic::{Code, Status};

use crate::{
    load::{self, ROUND},
    report::{MIB, Targets, heading, median, milliseconds, peak_bytes, row},
};

/// Each flood's name, its number of callers, and the bytes of each append. `None` means that the callers read.
const FLOODS: [(&str, usize, Option<usize>); 3] = [
    ("5,120 callers of 200 B", CALLERS, Some(200)),
    ("320 callers of 1 MiB", 320, Some(1 << 20)),
    ("5,120 readers of full pages", CALLERS, None),
];
const IDLERS: usize = 200;
/// Ten times `limits.in_flight`.
const CALLERS: usize = 5120;

pub async fn run() -> Result<()> {
    let mut targets = Targets::default();
    journal(&mut targets).await?;
    others(&mut targets).await?;
    targets.check()
}

async fn journal(targets: &mut Targets) -> Result<()> {
    let fleet = Fleet::own().await?;
    fleet.stop(RETRIEVAL).await?;
    let flooders = load::speakers(&fleet.new_tenant().await?, 64, 1).await?;
    let bystander = fleet.new_tenant().await?.admin();
    let before = appends(&bystander).await?[0];
    let peak = || anyhow::Ok(peak_bytes(&fleet, JOURNAL)? as f64 / MIB);
    let reader = &flooders[0].0;
    let long = flooders[0].0.chat(&[]).await?;
    for _ in 0..16 {
        reader.append(&long, [entry::message(&"word ".repeat(100_000))]).await?;
    }

    heading(
        "A flood with no pauses, and another tenant's appends in ms",
        &["calls", "shed", "median", "slowest", "peak, MiB"],
    );
    for (name, callers, bytes) in FLOODS {
        let text = bytes.map(|bytes| "word ".repeat(bytes / 5));
        let call = async |caller: usize| match (&text, &flooders[caller % flooders.len()]) {
            (Some(text), (member, chats)) => say(member, &chats[0], text).await,
            (None, _) => flood::read(Service::Journal, reader, &long).await,
        };
        let ([calls, shed], [median, slowest]) = tokio::try_join!(press(callers, call), appends(&bystander))?;
        row(name, &[calls, shed, median, slowest, peak()?]);
    }
    let mut idlers = Vec::new();
    for _ in 0..IDLERS {
        let request =
            pb::WatchEntriesRequest { conversation_id: long.clone(), after_sequence: Some(0), ..Default::default() };
        idlers.push(reader.entries().watch_entries(request).await?);
    }
    let meanwhile = appends(&bystander).await?;
    heading("Watchers who read nothing", &["watchers", "median", "slowest", "peak, MiB"]);
    row("8 MB behind", &[IDLERS as f64, meanwhile[0], meanwhile[1], peak()?]);
    drop(idlers);
    fleet.sql("CHECKPOINT").await?;
    let after = appends(&bystander).await?[0];

    heading("The other tenant's median append", &["before", "after", "ratio", "at most"]);
    targets.print("ms", &[before, after], after / before, 1.5);
    targets.print_peaks(&fleet, "Memory", 256.0)
}

/// Floods the services other than the journal. Retrieval has its models loaded, so what it holds before the flood
/// counts as the 64 MiB of an idle service.
async fn others(targets: &mut Targets) -> Result<()> {
    let fleet = Fleet::with(|options| options.model = true).await?;
    let mut pair = Vec::new();
    for _ in 0..2 {
        let tenant = fleet.new_tenant().await?;
        let chat = tenant.admin().chat(&[]).await?;
        load::append(&tenant.admin(), &chat, 0, 100).await?;
        tenant.indexed().await?;
        pair.push((tenant.admin(), chat));
    }
    heading(
        "5,120 readers, another tenant's reads in ms, and the peak",
        &["calls", "shed", "before", "median", "slowest", "MiB", "at most"],
    );
    let mut recoveries = Vec::new();
    for service in flood::BEHIND_THE_JOURNAL {
        let read = async |who: usize| flood::read(service, &pair[who].0, &pair[who].1).await;
        let peak = || anyhow::Ok(peak_bytes(&fleet, Process::Service(service, 0))? as f64 / MIB);
        let [before, _] = times(async || read(1).await).await?;
        let calm = peak()?;
        let ([calls, shed], [median, slowest]) =
            tokio::try_join!(press(CALLERS, async |_| read(0).await), times(async || read(1).await))?;
        let [after, _] = times(async || read(1).await).await?;
        let models = if service == Service::Retrieval { calm - 64.0 } else { 0.0 };
        targets.print(service.name(), &[calls, shed, before, median, slowest], peak()? - models, 256.0);
        recoveries.push((service, before, after));
    }
    heading("The other tenant's median read, ms", &["before", "after", "ratio", "at most"]);
    for (service, before, after) in recoveries {
        targets.print(service.name(), &[before, after], after / before, 1.5);
    }
    Ok(())
}

/// Returns how many calls one round made, and how many of them were shed. Any other failure fails the case.
async fn press(callers: usize, call: impl AsyncFn(usize) -> Result<(), Status>) -> Result<[f64; 2]> {
    let calls = Cell::new(0);
    let shed = Cell::new(0);
    let counted = async |caller, _| {
        calls.update(|calls| calls + 1);
        if let Err(refusal) = call(caller).await {
            ensure!(refusal.code() == Code::ResourceExhausted, "a call was not shed, and failed: {refusal}");
            shed.update(|shed| shed + 1);
        }
        Ok(())
    };
    load::rate(callers, counted).await?;
    ensure!(shed.get() > 0, "nothing was shed");
    Ok([calls.get().into(), shed.get().into()])
}

/// Appends a message through the generated stub, which does not retry.
async fn say(member: &Member, chat: &str, text: &str) -> Result<(), Status> {
    member.entries().append_entries(entry::append(chat, [entry::message(text)])).await.map(drop)
}

async fn appends(member: &Member) -> Result<[f64; 2]> {
    let chat = member.chat(&[]).await?;
    times(async || say(member, &chat, &load::text(0)).await).await
}

/// Returns the median and the slowest latency over one round. One refusal fails the case.
async fn times(call: impl AsyncFn() -> Result<(), Status>) -> Result<[f64; 2]> {
    let started = Instant::now();
    let mut times = Vec::new();
    while started.elapsed() < ROUND {
        times.push(milliseconds(call()).await?);
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok([median(times.iter().copied()), times.into_iter().fold(0.0, f64::max)])
}
