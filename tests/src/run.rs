//! Grants, turns, tasks and steps, and a room to use them in.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use custody_client::{Claim, Member, Worker};
use futures::TryStreamExt;
use uuid::Uuid;

pub use crate::pb::{
    Effect::{Invoke, Read, Write},
    ErrorClass, ResourceKind as Kind, RunState,
};
use crate::{
    Chats, Fleet, Tenant, eventually,
    pb::{self, Allowance, Effect, reference::Target, task::Schedule},
};

/// A lease that outlasts any test. `Fleet::lapse` ends it early.
pub const LEASE: Duration = Duration::from_secs(900);

pub fn new_id() -> String {
    Uuid::new_v4().to_string()
}

pub fn resource(kind: Kind, id: &str) -> pb::Resource {
    pb::Resource { kind: kind.into(), id: id.into(), ..Default::default() }
}

pub fn allow(kind: Kind, id: &str, effects: &[Effect]) -> Allowance {
    let effects = effects.iter().map(|effect| *effect as i32).collect();
    Allowance { resource: Some(resource(kind, id)), effects, ..Default::default() }
}

pub fn using(kind: Kind, id: &str, effect: Effect) -> pb::Use {
    pb::Use { resource: Some(resource(kind, id)), effect: effect.into(), ..Default::default() }
}

/// Returns a grant that allows reading and writing the chat, and also `more`.
pub fn grant(chat: &str, more: &[Allowance]) -> Option<pb::Grant> {
    let allowances = [&[allow(Kind::Conversation, chat, &[Read, Write])], more].concat();
    Some(pb::Grant { allowances, ..Default::default() })
}

pub fn turn(chat: &str, more: &[Allowance]) -> pb::StartTurnRequest {
    pb::StartTurnRequest { conversation_id: chat.into(), grant: grant(chat, more), ..Default::default() }
}

pub fn cron(expression: &str, time_zone: &str) -> Option<Schedule> {
    Some(Schedule::Cron(pb::Cron { expression: expression.into(), time_zone: time_zone.into() }))
}

pub fn once(time: SystemTime) -> Option<Schedule> {
    Some(Schedule::OnceTime(time.into()))
}

/// Returns a task that is not due for a day.
pub fn task(chat: &str) -> pb::Task {
    pb::Task {
        instructions: "count down".into(),
        schedule: once(SystemTime::now() + Duration::from_secs(24 * 3600)),
        conversation_id: chat.into(),
        grant: grant(chat, &[]),
        ..Default::default()
    }
}

pub fn step(targets: impl IntoIterator<Item = Target>) -> pb::Step {
    let kind = pb::StepKind::ModelCall.into();
    let status = pb::StepStatus::Succeeded.into();
    let references = targets.into_iter().map(|target| pb::Reference { target: Some(target) }).collect();
    let now = Some(SystemTime::now().into());
    pb::Step { kind, status, start_time: now, end_time: now, references, ..Default::default() }
}

pub fn pointer(chat: &str, entry: &pb::Entry) -> Target {
    let conversation_id = chat.into();
    let entry_id = entry.id.clone();
    Target::Entry(pb::EntryReference { conversation_id, sequence: entry.sequence, entry_id })
}

pub fn token(claim: &Claim) -> String {
    claim.granted().token.clone().unwrap_or_default().value
}

pub fn run_of(claim: &Claim) -> pb::Run {
    claim.granted().run.clone().unwrap_or_default()
}

/// A chat of `owner`'s with one message, in a tenant of its own, and a worker.
pub struct Room<'a> {
    pub fleet: &'a Fleet,
    pub tenant: Tenant,
    pub owner: Member,
    pub chat: String,
    pub worker: Worker,
}

impl<'a> Room<'a> {
    pub async fn new(fleet: &'a Fleet) -> Result<Self> {
        let room = Self::empty(fleet).await?;
        room.owner.say(&room.chat, "when is the launch?").await?;
        Ok(room)
    }

    /// Makes a room whose chat has no entry.
    pub async fn empty(fleet: &'a Fleet) -> Result<Self> {
        let tenant = fleet.new_tenant().await?;
        let owner = tenant.member("owner");
        let chat = owner.chat(&[]).await?;
        Ok(Self { fleet, tenant, owner, chat, worker: fleet.client("worker")?.worker() })
    }

    pub async fn shared() -> Result<Self> {
        Self::new(Fleet::shared().await?).await
    }

    /// Shares the chat with a member, and returns them.
    pub async fn join(&self, subject: &str, role: crate::Role) -> Result<Member> {
        self.owner.share_conversation(&self.chat, subject, role).await?;
        Ok(self.tenant.member(subject))
    }

    pub async fn claim(&self, run_id: &str) -> custody_client::Result<Claim> {
        self.worker.claim_run(&self.tenant.name, run_id, LEASE).await
    }

    pub async fn claim_next(&self) -> custody_client::Result<Option<Claim>> {
        self.worker.claim_next_run(Some(&self.tenant.name), LEASE).await
    }

    pub async fn start_and_claim(&self, member: &Member, turn: pb::StartTurnRequest) -> custody_client::Result<Claim> {
        self.claim(&member.start_turn(turn).await?.id).await
    }

    /// Starts a turn as the owner, and claims it.
    pub async fn turn(&self, more: &[Allowance]) -> custody_client::Result<Claim> {
        self.start_and_claim(&self.owner, turn(&self.chat, more)).await
    }

    /// Creates a task as the owner, runs it, and claims that run.
    pub async fn run_task(&self, task: pb::Task) -> Result<Claim> {
        self.owner.run_task(&self.owner.create_task(task).await?.id).await?;
        self.claim_next().await?.context("the run should be waiting")
    }

    /// Waits until the task has at least `count` occurrences, and returns them oldest first.
    pub async fn occurrences(&self, task_id: &str, count: usize) -> Result<Vec<pb::Occurrence>> {
        eventually("the task has come due", async || {
            let found: Vec<_> = self.owner.list_occurrences(task_id).try_collect().await?;
            Ok((found.len() >= count).then(|| found.into_iter().rev().collect()))
        })
        .await
    }

    /// Returns how one of the owner's runs ended, once it has.
    pub async fn ended(&self, run_id: &str) -> Result<(RunState, ErrorClass)> {
        eventually("the run has ended", async || {
            let run = self.owner.get_run(run_id).await?;
            Ok(run.end_time.map(|_| (run.state(), run.error_class())))
        })
        .await
    }
}

impl Fleet {
    /// Moves a run's clock to the end of its lease, or of its wait in the queue.
    pub async fn lapse(&self, run_id: &str) -> Result<()> {
        self.sql(&format!("UPDATE journal.runs SET wait_time = now() WHERE id = '{run_id}'")).await
    }

    pub async fn pass_deadline(&self, run_id: &str) -> Result<()> {
        self.sql(&format!("UPDATE journal.runs SET deadline_time = now() WHERE id = '{run_id}'")).await
    }

    /// Makes the task due at `time`, which is an SQL expression.
    pub async fn make_due(&self, task_id: &str, time: &str) -> Result<()> {
        self.sql(&format!("UPDATE journal.tasks SET next_time = {time} WHERE id = '{task_id}'")).await
    }
}
