//! Turns due times into occurrences. Every replica runs it.
//!
//! A task's occurrences, its run and its next time commit together under its row lock, so neither
//! another replica nor a crash can repeat a due time or lose one.

use std::time::Duration;

use custody_proto::journal::v1::{OccurrenceKind, TaskState};
use custody_runtime::{
    Result,
    record::audit::Actor,
    store::{Db, Tx, sql},
};
use uuid::Uuid;

use super::{move_on, occurrence};
use crate::{
    model::due::Due,
    model::task::{self, Row},
    run::life,
};

const TASKS_AT_ONCE: i64 = 25;
/// After a long outage, a task's missed times are recorded over several rounds.
const MISSED_AT_ONCE: usize = 1000;

pub struct Scheduler;

impl Due for Scheduler {
    const NAME: &'static str = "scheduler";
    const PAUSE: Duration = Duration::from_millis(500);

    async fn tenants(db: &Db, paused: &[Uuid]) -> Result<Vec<Uuid>> {
        let tenants = sql::query_scalar!(r#"SELECT journal.tenants_with_due_tasks($1) AS "id!""#, paused);
        Ok(tenants.fetch_all(db.without_tenant()).await?)
    }

    async fn find(tx: &mut Tx, paused: &[Uuid]) -> Result<Vec<Uuid>> {
        let due = sql::query_scalar!(
            "SELECT id FROM journal.tasks WHERE tenant_id = $1 AND next_time <= now() AND id <> ALL ($3)
             ORDER BY next_time LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED",
            tx.tenant(),
            TASKS_AT_ONCE,
            paused,
        );
        Ok(due.fetch_all(&mut **tx).await?)
    }

    async fn serve(tx: &mut Tx, ids: &[Uuid]) -> Result<()> {
        let due = sql::query_scalar!(
            "SELECT id FROM journal.tasks WHERE tenant_id = $1 AND id = ANY ($2) AND next_time <= now()
             FOR NO KEY UPDATE SKIP LOCKED",
            tx.tenant(),
            ids,
        );
        let due = due.fetch_all(&mut **tx).await?;
        life::lock_all_open(tx, &due).await?;
        for task in task::rows(tx, &due).await? {
            advance(tx, &task).await?;
        }
        Ok(())
    }
}

async fn advance(tx: &mut Tx, task: &Row) -> Result<()> {
    let schedule = task.schedule()?;
    let mut missed = Vec::new();
    let mut next = task.next_time;
    while missed.len() < MISSED_AT_ONCE
        && let Some(due) = next.filter(|due| *due <= task.now)
    {
        next = schedule.after(due);
        if next.is_some_and(|next| next <= task.now) {
            missed.push(due);
        } else {
            let run = occurrence::begin_run(tx, task, Actor::Service).await?;
            let kind = run.map_or(OccurrenceKind::Overlapped, |_| OccurrenceKind::Scheduled);
            occurrence::add(tx, task, due, kind, run).await?;
        }
    }
    occurrence::add_missed(tx, task, &missed).await?;
    move_on(tx, task, next, TaskState::Finished).await
}
