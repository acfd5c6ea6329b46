//! `make bench` runs every case, and `make bench CASE=name` one. Each that needs a fleet starts its own.

mod append;
mod audit;
mod broker;
mod claim;
mod data;
mod documents;
mod erase;
mod languages;
mod library;
mod load;
mod overload;
mod python;
mod read;
mod recall;
mod redact;
mod report;
mod restore;
mod saver;
mod search;
mod sidebar;
mod snapshot;
mod watch;

use anyhow::{Result, ensure};
use futures::FutureExt;

/// Runs on one thread, as each of pgbench's jobs does, so that no call is handed between threads.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cases = [
        ("append", append::beside_pgbench().boxed_local()),
        ("latency", append::beside_langgraph().boxed_local()),
        ("saver", saver::beside_postgres_saver().boxed_local()),
        ("read", read::run().boxed_local()),
        ("sidebar", sidebar::run().boxed_local()),
        ("audit", audit::run().boxed_local()),
        ("watch", watch::run().boxed_local()),
        ("overload", overload::run().boxed_local()),
        ("recall", recall::run().boxed_local()),
        ("documents", documents::run().boxed_local()),
        ("languages", languages::run().boxed_local()),
        ("search", search::peers::of_memories().boxed_local()),
        ("corpus", search::peers::of_documents().boxed_local()),
        ("scale", search::scale::run().boxed_local()),
        ("chats", search::chats::run().boxed_local()),
        ("redact", async { redact::run() }.boxed_local()),
        ("snapshot", snapshot::run().boxed_local()),
        ("claim", claim::run().boxed_local()),
        ("broker", broker::run().boxed_local()),
        ("library", library::run().boxed_local()),
        ("pages", library::first_page().boxed_local()),
        ("erase", erase::run().boxed_local()),
        ("restore", restore::run().boxed_local()),
    ];
    let names = cases.each_ref().map(|(name, _)| *name);
    let asked: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    ensure!(asked.iter().all(|name| names.contains(&name.as_str())), "the cases are: {}", names.join(", "));
    let mut failed = Vec::new();
    for (name, case) in cases.into_iter().filter(|(name, _)| asked.is_empty() || asked.iter().any(|one| one == name)) {
        failed.extend(case.await.err().map(|error| format!("{name}: {error:#}")));
    }
    ensure!(failed.is_empty(), "{}", failed.join("\n"));
    Ok(())
}
