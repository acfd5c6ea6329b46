//! `custody notification`.

use anyhow::Result;
use clap::Subcommand;
use custody_client::proto::journal::v1::Notification;
use serde_json::{Value, json};

use crate::{
    output::{Output, time},
    run::class_or_null,
    target::Target,
};

const COLUMNS: &[&str] = &["id", "create_time", "read", "run_state", "error_class", "task_id", "text"];

#[derive(Subcommand)]
pub enum Command {
    /// List how your tasks' runs ended, latest first
    List {
        /// Only those that are not marked read
        #[arg(long)]
        unread: bool,
    },
    /// Show one and mark it read; it stays in the list
    Read { id: String },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        match self {
            Self::List { unread } => output.list(COLUMNS, caller.list_notifications(unread), record).await,
            Self::Read { id } => output.table(COLUMNS, &[record(&caller.mark_notification_read(&id).await?)]),
        }
    }
}

fn record(notification: &Notification) -> Value {
    json!({
        "id": notification.id,
        "task_id": notification.task_id,
        "run_id": notification.run_id,
        "run_state": notification.run_state().word(),
        "error_class": class_or_null(notification.error_class()),
        "text": (!notification.withheld).then_some(&notification.text),
        "withheld": notification.withheld,
        "read": notification.read_time.is_some(),
        "create_time": time(notification.create_time),
        "read_time": time(notification.read_time),
    })
}
