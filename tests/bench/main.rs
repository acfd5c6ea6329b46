//! `make bench` runs every case, and `make bench CASE=name` one. Each starts a fleet of its own.

mod claim;
mod recall;
mod report;
mod snapshot;

use anyhow::{Result, ensure};

const CASES: [&str; 3] = ["recall", "snapshot", "claim"];

#[tokio::main]
async fn main() -> Result<()> {
    let asked: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    ensure!(asked.iter().all(|name| CASES.contains(&name.as_str())), "the cases are: {}", CASES.join(", "));
    let wanted = |name: &str| asked.is_empty() || asked.iter().any(|one| one == name);
    if wanted("recall") {
        recall::run().await?;
    }
    if wanted("snapshot") {
        snapshot::run().await?;
    }
    if wanted("claim") {
        claim::run().await?;
    }
    Ok(())
}
