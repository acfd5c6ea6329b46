//! `make bench` runs every case, and `make bench CASE=name` one. Each starts a fleet of its own.

mod recall;

use anyhow::{Result, ensure};

const CASES: [&str; 1] = ["recall"];

#[tokio::main]
async fn main() -> Result<()> {
    let asked: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    ensure!(asked.iter().all(|name| CASES.contains(&name.as_str())), "the cases are: {}", CASES.join(", "));
    let wanted = |name: &str| asked.is_empty() || asked.iter().any(|one| one == name);
    if wanted("recall") {
        recall::run().await?;
    }
    Ok(())
}
