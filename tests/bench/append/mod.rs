//! Appends: many callers beside pgbench, and one caller beside LangGraph.

use anyhow::Result;
use custody_tests::{Chats, Fleet, RETRIEVAL};
use serde_json::json;

use crate::{
    load::{self, CALLERS, ROUNDS, append, rate},
    python::Python,
    report::{Targets, heading, median, milliseconds, row},
};

const CHATS: usize = 16;
const BATCH: usize = 100;
pub const PACKAGES: [&str; 3] =
    ["langgraph==1.3.6", "langgraph-checkpoint-postgres==3.*", "psycopg[binary,pool]==3.3.11"];
/// The length to which LangGraph's thread grows.
const TURNS: usize = 300;
const LONG: usize = 100_000;

pub async fn beside_pgbench() -> Result<()> {
    let fleet = Fleet::own().await?;
    let mut targets = Targets::default();
    targets.print_peaks(&fleet, "Memory, idle", 64.0)?;
    let tenant = fleet.new_tenant().await?;
    let speakers = load::speakers(&tenant, CALLERS, CHATS).await?;
    let entries = async |size: usize| {
        let call = async |caller: usize, number: usize| {
            append(&speakers[caller].0, &speakers[caller].1[number % CHATS], number, size).await
        };
        anyhow::Ok(size as f64 * rate(CALLERS, call).await?)
    };

    let mut indexed = Vec::new();
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        indexed.push(entries(1).await?);
    }
    let catching_up = milliseconds(tenant.indexed()).await? / 1000.0;
    targets.print_peaks(&fleet, "Memory, with the indexer running", 256.0)?;
    fleet.stop(RETRIEVAL).await?;
    for _ in 0..ROUNDS {
        rounds.push([load::pgbench(&fleet, CALLERS).await?, entries(1).await?, entries(BATCH).await?]);
    }

    let [floor, single, batched] = [0, 1, 2].map(|at| median(rounds.iter().map(|round| round[at])));
    let indexed = median(indexed.into_iter());
    heading(&format!("Entries a second, from {CALLERS} callers"), &["Custody", "pgbench", "ratio", "at least"]);
    targets.print_least("one at a time, with the indexer", &[indexed, floor], indexed / floor, 0.3);
    targets.print_least("the same, without it", &[single, floor], single / floor, 0.45);
    targets.print_least("in batches of 100", &[batched, floor], batched / floor, 1.0);
    row("the index then caught up in, s", &[catching_up]);
    targets.print_peaks(&fleet, "Memory, after the batches", 256.0)?;
    targets.check()
}

pub async fn beside_langgraph() -> Result<()> {
    let python = Python::with_client(&PACKAGES)?;
    let fleet = Fleet::with(|options| options.model = true).await?;
    let mut targets = Targets::default();
    let tenant = fleet.new_tenant().await?;
    let given = json!({
        "database": fleet.database_url("postgres"),
        "environment": fleet.environment(),
        "texts": Vec::from_iter((0..TURNS).map(load::text)),
        "rounds": ROUNDS,
    });
    let [appends, steps, until_found]: [Vec<f64>; 3] = python.run(include_str!("thread.py"), &tenant.name, given)?;
    let [ours, theirs] = [appends, steps].map(|times| median(times.into_iter()));
    heading(
        &format!("One caller's append from Python, up to entry {TURNS}"),
        &["Custody", "LangGraph", "ratio", "at most"],
    );
    targets.print("median, ms", &[ours, theirs], ours / theirs, 0.2);
    let insert = 1000.0 / load::pgbench(&fleet, 1).await?;
    row("pgbench's insert, mean ms", &[insert, theirs, insert / theirs]);
    heading("From an append until a search by meaning finds it", &["ms", "at most"]);
    targets.print("the slowest", &[], until_found.into_iter().fold(0.0, f64::max), 1000.0);
    drop(fleet);

    let fleet = Fleet::own().await?;
    let member = fleet.new_tenant().await?.admin();
    let long = member.chat(&[]).await?;
    let mut pairs = Vec::new();
    for first in (0..LONG).step_by(1000) {
        append(&member, &long, first, 1000).await?;
    }
    for number in 0..TURNS {
        let short = member.chat(&[]).await?;
        append(&member, &short, 0, 9).await?;
        let time = async |chat| milliseconds(append(&member, chat, number, 1)).await;
        pairs.push([time(&short).await?, time(&long).await?]);
    }
    let [early, late] = [0, 1].map(|at| median(pairs.iter().map(|pair| pair[at])));
    heading("One caller's append, by its place", &["10", "100,000", "ratio", "at most"]);
    targets.print("median, ms", &[early, late], late / early, 1.2);
    targets.check()
}
