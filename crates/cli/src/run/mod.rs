//! `custody run`.

mod trace;
mod work;

use anyhow::Result;
use clap::Subcommand;
use custody_client::proto::journal::v1::{self as pb, ErrorClass, list_runs_request::Scope};
use serde_json::{Value, json};

use crate::{
    grant::{self, Grant},
    output::{self, Output, id_or_null, time},
    target::Target,
};

const COLUMNS: &[&str] = &["id", "kind", "state", "attempts", "error_class", "create_time", "chat_id", "task_id"];

#[derive(Subcommand)]
pub enum Command {
    /// Start a turn in a chat, and print its id
    Start {
        #[arg(long, value_name = "ID")]
        chat: String,
        /// Your saved instructions. A General room leaves them out.
        #[arg(long, value_name = "TEXT")]
        instructions: Option<String>,
        /// Whatever else the assistant may know of you. A General room leaves it out.
        #[arg(long, value_name = "TEXT")]
        private_context: Option<String>,
        #[command(flatten)]
        grant: Grant,
    },
    /// List your runs, latest first
    List {
        /// Everyone's turns in this chat
        #[arg(long, value_name = "ID")]
        chat: Option<String>,
        /// The runs of this task
        #[arg(long, value_name = "ID", conflicts_with = "chat")]
        task: Option<String>,
    },
    /// Show a run, with its grant
    Get { id: String },
    /// End one of your runs
    Cancel { id: String },
    /// List a run's steps
    Trace { id: String },
    /// Show what a step refers to, if you may read it
    Follow {
        id: String,
        step: i32,
        /// Which of the step's references, from 1
        #[arg(default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
        reference: i32,
    },
    #[command(flatten)]
    Work(work::Command),
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        match self {
            Self::Start { chat, instructions, private_context, grant } => {
                let request = pb::StartTurnRequest {
                    request_id: String::new(),
                    grant: Some(grant.for_chat(Some(&chat))?),
                    conversation_id: chat,
                    instructions: instructions.unwrap_or_default(),
                    private_context: private_context.unwrap_or_default(),
                    max_attempts: grant.attempts,
                };
                let run = target.member()?.start_turn(request).await?;
                output.result(&record(&run), &run.id)
            }
            Self::List { chat, task } => {
                let scope = chat.map(Scope::ConversationId).or(task.map(Scope::TaskId));
                output.list(COLUMNS, target.member()?.list_runs(scope), record).await
            }
            Self::Get { id } => {
                let run = target.member()?.get_run(&id).await?;
                let text = output::table(COLUMNS, &[record(&run)]) + "\n" + &grant::lines(run.grant.as_ref());
                output.result(&record(&run), text.trim_end())
            }
            Self::Cancel { id } => output.table(COLUMNS, &[record(&target.member()?.cancel_run(&id).await?)]),
            Self::Trace { id } => trace::list(&target.member()?, &id, output).await,
            Self::Follow { id, step, reference } => {
                trace::follow(&target.member()?, &id, step, reference - 1, output).await
            }
            Self::Work(command) => command.run(target, output).await,
        }
    }
}

fn record(run: &pb::Run) -> Value {
    json!({
        "id": run.id,
        "kind": if run.task_id.is_empty() { "turn" } else { "task" },
        "member_id": run.member_id,
        "chat_id": id_or_null(&run.conversation_id),
        "task_id": id_or_null(&run.task_id),
        "profile": run.profile().word(),
        "state": run.state().word(),
        "error_class": class_or_null(run.error_class()),
        "attempts": run.attempt_count,
        "max_attempts": run.max_attempts,
        "grant": grant::record(run.grant.as_ref()),
        "create_time": time(run.create_time),
        "deadline_time": time(run.deadline_time),
        "end_time": time(run.end_time),
    })
}

pub fn class_or_null(class: ErrorClass) -> Option<String> {
    (class != ErrorClass::Unspecified).then(|| class.word())
}
