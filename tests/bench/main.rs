//! `make bench` runs every case, and `make bench CASE=name` one. Each that needs a fleet starts its own.

mod broker;
mod claim;
mod data;
mod documents;
mod erase;
mod library;
mod python;
mod recall;
mod redact;
mod report;
mod search;
mod snapshot;

use anyhow::{Result, ensure};

const CASES: [&str; 10] =
    ["recall", "documents", "search", "scale", "snapshot", "claim", "redact", "broker", "library", "erase"];

#[tokio::main]
async fn main() -> Result<()> {
    let asked: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    ensure!(asked.iter().all(|name| CASES.contains(&name.as_str())), "the cases are: {}", CASES.join(", "));
    let wanted = |name: &str| asked.is_empty() || asked.iter().any(|one| one == name);
    if wanted("recall") {
        recall::run().await?;
    }
    if wanted("documents") {
        documents::run().await?;
    }
    if wanted("search") {
        search::beside_mem0().await?;
    }
    if wanted("scale") {
        search::at_scale().await?;
    }
    if wanted("redact") {
        redact::run()?;
    }
    if wanted("snapshot") {
        snapshot::run().await?;
    }
    if wanted("claim") {
        claim::run().await?;
    }
    if wanted("broker") {
        broker::run().await?;
    }
    if wanted("library") {
        library::run().await?;
    }
    if wanted("erase") {
        erase::run().await?;
    }
    Ok(())
}
