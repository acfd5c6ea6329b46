//! `custody task`.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use clap::{ArgGroup, Args, Subcommand};
use custody_client::proto::{
    journal::v1::{self as pb, task::Schedule},
    timestamp,
};
use serde_json::{Value, json};

use crate::{
    grant::{self, Grant},
    output::{self, Output, id_or_null, time},
    target::Target,
};

const COLUMNS: &[&str] = &["id", "state", "cron", "time_zone", "next_time", "title"];
const OCCURRENCE_COLUMNS: &[&str] = &["due_time", "kind", "run_id"];

#[derive(Subcommand)]
pub enum Command {
    /// Schedule a task, and print its id
    Create(Create),
    /// List your tasks
    List,
    /// Show a task, with its instructions and its grant
    Get { id: String },
    /// Stop scheduling for now
    Pause { id: String },
    /// Schedule a paused task again
    Resume { id: String },
    /// Make a run now, and print its id
    Run { id: String },
    /// Stop scheduling for good, and cancel the run that has not ended
    Cancel { id: String },
    /// Cancel a task and take it off your list; its history stays
    Delete { id: String },
    /// List what became of each due time
    Occurrences { id: String },
}

#[derive(Args)]
#[command(group = ArgGroup::new("schedule").required(true))]
pub struct Create {
    /// What the worker is told
    instructions: String,
    /// Once: at 2027-03-04T09:30:00+01:00, after a time such as 2h, or now
    #[arg(long, group = "schedule", value_name = "TIME", value_parser = |text: &str| parse_time(text, Utc::now()))]
    at: Option<DateTime<Utc>>,
    /// Repeatedly: minute, hour, day of the month, month and day of the week, such as '30 9 * * MON-FRI'
    #[arg(long, group = "schedule", value_name = "EXPRESSION")]
    cron: Option<String>,
    /// The time zone of --cron, such as Europe/Paris [default: UTC]
    #[arg(long, conflicts_with = "at")]
    zone: Option<String>,
    /// One line, for lists
    #[arg(long)]
    title: Option<String>,
    /// The chat that its runs take place in
    #[arg(long, value_name = "ID")]
    chat: Option<String>,
    /// The wait before a failed run's second attempt, which doubles for each one after [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    retry_delay: Option<Duration>,
    #[command(flatten)]
    grant: Grant,
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let changed = match self {
            Self::Create(create) => {
                let task = caller.create_task(create.task()?).await?;
                return output.result(&record(&task), &task.id);
            }
            Self::List => return output.list(COLUMNS, caller.list_tasks(), record).await,
            Self::Get { id } => {
                let task = caller.get_task(&id).await?;
                let more = format!("{}\n\n{}", grant::lines(task.grant.as_ref()), task.instructions);
                return output.result(&record(&task), &(output::table(COLUMNS, &[record(&task)]) + "\n" + &more));
            }
            Self::Run { id } => {
                let occurrence = caller.run_task(&id).await?;
                let record = json!({ "id": occurrence.run_id, "occurrence_id": occurrence.id, "task_id": id });
                return output.result(&record, &occurrence.run_id);
            }
            Self::Delete { id } => {
                caller.delete_task(&id).await?;
                return output.result(&json!({ "id": id, "deleted": true }), "Deleted. Its history stays.");
            }
            Self::Occurrences { id } => {
                return output.list(OCCURRENCE_COLUMNS, caller.list_occurrences(&id), occurrence_record).await;
            }
            Self::Pause { id } => caller.pause_task(&id).await?,
            Self::Resume { id } => caller.resume_task(&id).await?,
            Self::Cancel { id } => caller.cancel_task(&id).await?,
        };
        output.table(COLUMNS, &[record(&changed)])
    }
}

impl Create {
    fn task(self) -> Result<pb::Task> {
        let cron = self.cron.map(|expression| pb::Cron { expression, time_zone: self.zone.unwrap_or_default() });
        Ok(pb::Task {
            title: self.title.unwrap_or_default(),
            instructions: self.instructions,
            schedule: cron.map(Schedule::Cron).or(self.at.map(timestamp).map(Schedule::OnceTime)),
            grant: Some(self.grant.for_chat(self.chat.as_deref())?),
            conversation_id: self.chat.unwrap_or_default(),
            max_attempts: self.grant.attempts,
            retry_delay: self.retry_delay.map(TryInto::try_into).transpose()?,
            ..Default::default()
        })
    }
}

fn parse_time(text: &str, now: DateTime<Utc>) -> Result<DateTime<Utc>, &'static str> {
    let later = || now.checked_add_signed(TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?);
    let parsed = text.parse().ok().or_else(later).or((text == "now").then_some(now));
    parsed.ok_or("write it with its offset, like 2027-03-04T09:30:00Z, or as 2h or now")
}

fn record(task: &pb::Task) -> Value {
    let (once, cron) = match &task.schedule {
        Some(Schedule::OnceTime(time)) => (Some(*time), None),
        Some(Schedule::Cron(cron)) => (None, Some(cron)),
        None => (None, None),
    };
    json!({
        "id": task.id,
        "title": task.title,
        "instructions": task.grant.as_ref().map(|_| &task.instructions),
        "state": task.state().word(),
        "once_time": time(once),
        "cron": cron.map(|cron| &cron.expression),
        "time_zone": cron.map(|cron| &cron.time_zone),
        "next_time": time(task.next_time),
        "chat_id": id_or_null(&task.conversation_id),
        "max_attempts": task.max_attempts,
        "retry_delay_seconds": task.retry_delay.map(|delay| delay.seconds),
        "grant": grant::record(task.grant.as_ref()),
        "create_time": time(task.create_time),
    })
}

fn occurrence_record(occurrence: &pb::Occurrence) -> Value {
    json!({
        "id": occurrence.id,
        "task_id": occurrence.task_id,
        "due_time": time(occurrence.due_time),
        "kind": occurrence.kind().word(),
        "run_id": id_or_null(&occurrence.run_id),
    })
}
