//! What a claim costs in a fleet that holds a million finished runs, beside one that starts with none.

use std::time::Instant;

use anyhow::{Context, Result};
use custody_tests::{
    Fleet,
    run::{LEASE, Room, task},
};

use crate::report::{Targets, heading, median};

const FINISHED: usize = 1_000_000;
const ROUNDS: usize = 300;
const WAYS: [&str; 3] = ["by id", "next in a tenant", "next in any tenant"];

pub async fn run() -> Result<()> {
    let fleets = [Fleet::own().await?, Fleet::own().await?];
    let mut sides = Vec::new();
    for fleet in &fleets {
        let room = Room::new(fleet).await?;
        let task_id = room.owner.create_task(task(&room.chat)).await?.id;
        sides.push((room, task_id, WAYS.map(|_| Vec::new())));
    }
    add_finished_runs(&fleets[1]).await?;

    for _ in 0..ROUNDS {
        for way in 0..WAYS.len() {
            for (room, task_id, times) in &mut sides {
                times[way].push(claim(room, task_id, way).await?);
            }
        }
    }

    let mut targets = Targets::default();
    heading(&format!("One claim, by finished runs, median of {ROUNDS}"), &["none", "a million", "ratio", "at most"]);
    for (way, name) in WAYS.into_iter().enumerate() {
        let [none, many] = [0, 1].map(|side| median(sides[side].2[way].iter().copied()));
        targets.print(&format!("{name}, ms"), &[none, many], many / none, 1.2);
    }
    targets.check()
}

/// Inserts finished runs of the fleet's one task, each with its claim.
async fn add_finished_runs(fleet: &Fleet) -> Result<()> {
    let insert = format!(
        "WITH made AS (
             INSERT INTO journal.runs (tenant_id, member_id, conversation_id, task_id, profile, grant_id, state, attempt_count,
                                       max_attempts, retry_seconds, wait_time, deadline_time, create_time, end_time)
             SELECT tenant_id, member_id, conversation_id, id, 1, grant_id, 3, 1, 3, 30, time, time, time, time
             FROM journal.tasks, generate_series(now() - {FINISHED} * interval '1s', now() - interval '1s', '1s') AS time
             RETURNING tenant_id, id)
         INSERT INTO journal.claims (tenant_id, run_id, worker_id, token_digest)
         SELECT tenant_id, id, id, sha256(uuid_send(id)) FROM made"
    );
    // The last two would otherwise run beside the measurement.
    for statement in [&insert, "VACUUM ANALYZE", "CHECKPOINT"] {
        fleet.sql(statement).await?;
    }
    Ok(())
}

/// Runs the task and claims its run. Returns the milliseconds that the claim took.
async fn claim(room: &Room<'_>, task_id: &str, way: usize) -> Result<f64> {
    let run_id = room.owner.run_task(task_id).await?.run_id;
    let started = Instant::now();
    let claim = match way {
        0 => Some(room.claim(&run_id).await?),
        1 => room.claim_next().await?,
        _ => room.worker.claim_next_run(None, LEASE).await?,
    };
    let milliseconds = started.elapsed().as_secs_f64() * 1000.0;
    claim.context("the run should be waiting")?.complete(Default::default()).await?;
    Ok(milliseconds)
}
