//! A member's erasure at two sizes, and another tenant's appends meanwhile.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use custody_tests::{
    Chats, Fleet, Member, Tenant, entry, memory,
    order::{Fate, OrderState, subject},
};
use futures::{StreamExt, TryStreamExt, stream};

use crate::report::{Targets, heading, median, milliseconds};

const CHATS: [usize; 2] = [200, 2000];
const ENTRIES: usize = 100;
const MEMORIES: usize = 10;

pub async fn run() -> Result<()> {
    let fleet = Fleet::own().await?;
    let other = fleet.new_tenant().await?.admin();
    let chat = other.chat(&[]).await?;
    let mut sides = Vec::new();
    for chats in CHATS {
        let tenant = fleet.new_tenant().await?;
        fill(&tenant, chats).await?;
        for statement in ["VACUUM ANALYZE", "CHECKPOINT"] {
            fleet.sql(statement).await?;
        }
        let planned = tenant.plan(subject("leaver")).await?;
        let mut before = Vec::new();
        let mut during = Vec::new();
        _ = tokio::time::timeout(Duration::from_secs(3), append(&other, &chat, &mut before)).await;
        let started = Instant::now();
        let governance = tenant.governance();
        governance.approve_order(&planned.id).await?;
        let order = tokio::select! {
            order = governance.wait_for_order(&planned.id) => order?,
            failure = append(&other, &chat, &mut during) => return failure,
        };
        ensure!(order.state() == OrderState::Complete, "the erasure is not complete");
        let rows: i64 = order.done.iter().filter(|one| one.fate() == Fate::Removed).map(|one| one.count).sum();
        let slowest = during.iter().copied().fold(0.0, f64::max);
        sides.push([
            rows as f64 / 1000.0,
            started.elapsed().as_secs_f64(),
            median(before.into_iter()),
            median(during.into_iter()),
            slowest,
        ]);
    }

    let mut targets = Targets::default();
    heading("A member's erasure, by their chats", &[&CHATS[0].to_string(), &CHATS[1].to_string(), "ratio", "at most"]);
    let names = [
        "rows, thousands",
        "seconds",
        "append before, p50 ms",
        "append meanwhile, p50 ms",
        "append meanwhile, most ms",
    ];
    for (at, name) in names.into_iter().enumerate() {
        let [small, large] = [sides[0][at], sides[1][at]];
        targets.print(name, &[small, large], large / small, if name == "seconds" { 13.0 } else { f64::INFINITY });
    }
    targets.check()
}

async fn fill(tenant: &Tenant, chats: usize) -> Result<()> {
    let leaver = tenant.member("leaver");
    let one = async |number: usize| {
        let text = |at| format!("note {at} of chat {number} says that the launch moved");
        leaver
            .append(&leaver.chat(&[]).await?, Vec::from_iter((0..ENTRIES).map(|at| entry::message(&text(at)))))
            .await?;
        leaver.own_memories().save_all((0..MEMORIES).map(|at| memory::note(&text(at))).collect()).await?;
        anyhow::Ok(())
    };
    stream::iter(0..chats).map(one).buffer_unordered(4).try_collect::<()>().await?;
    while tenant.operator.get_index_status(&tenant.name).await?.pending_change_count > 0 {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Ok(())
}

/// Appends in a loop and records each latency. It returns only if an append fails.
async fn append(member: &Member, chat: &str, times: &mut Vec<f64>) -> Result<()> {
    loop {
        times.push(milliseconds(member.say(chat, "still here")).await?);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
