//! Turns due times into occurrences. Every replica runs it.
//!
//! A task's occurrences, its run and its next time commit together under its row lock, so neither
//! another replica nor a crash can repeat a due time or lose one.

use std::time::Duration;

use custody_proto::journal::v1::{OccurrenceKind, TaskState};
use custody_runtime::{
    Result,
    audit::Actor,
    background::Job,
    ids::TenantId,
    store::{Db, Tx},
};

use super::{Row, move_on, occurrence};
use crate::run::life;

const TASKS_AT_ONCE: i64 = 25;
/// After a long outage, a task's missed times are recorded over several rounds.
const MISSED_AT_ONCE: usize = 1000;
const PAUSE: Duration = Duration::from_millis(500);

pub struct Scheduler(pub Db);

impl Job for Scheduler {
    const NAME: &'static str = "scheduler";

    async fn round(&mut self) -> Result<()> {
        custody_runtime::epoch::settled().await;
        let tenants = sqlx::query_scalar!(r#"SELECT journal.tenants_with_due_tasks() AS "id!""#);
        let (mut served, mut outcome) = (0, Ok(()));
        for tenant in tenants.fetch_all(self.0.without_tenant()).await? {
            // One tenant's failure holds up no other.
            match self.serve(TenantId(tenant)).await {
                Ok(count) => served += count,
                Err(error) => outcome = Err(error),
            }
        }
        if served == 0 {
            tokio::time::sleep(PAUSE).await;
        }
        outcome
    }
}

impl Scheduler {
    async fn serve(&self, tenant: TenantId) -> Result<usize> {
        let mut tx = self.0.begin(tenant).await?;
        let due = sqlx::query_scalar!(
            "SELECT id FROM journal.tasks WHERE tenant_id = $1 AND next_time <= now()
             ORDER BY next_time LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED",
            tenant.0,
            TASKS_AT_ONCE,
        );
        let due = due.fetch_all(&mut *tx).await?;
        life::lock_all_open(&mut tx, &due).await?;
        for task in super::rows(&mut tx, &due).await? {
            advance(&mut tx, &task).await?;
        }
        tx.commit().await?;
        Ok(due.len())
    }
}

async fn advance(tx: &mut Tx, task: &Row) -> Result<()> {
    let (schedule, mut missed, mut next) = (task.schedule()?, Vec::new(), task.next_time);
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
