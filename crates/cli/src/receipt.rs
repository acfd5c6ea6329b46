//! `custody receipt`.

use anyhow::Result;
use clap::{Subcommand, ValueEnum};
use custody_client::proto::credential_broker::v1::Receipt;
use serde_json::{Value, json};

use crate::{
    output::{Output, id_or_null, table, time},
    target::Target,
};

const COLUMNS: &[&str] = &["id", "status", "effect", "operation_id", "run_id", "update_time"];

#[derive(Subcommand)]
pub enum Command {
    /// List your calls, latest first
    List {
        /// Only those of this run
        #[arg(long, value_name = "ID")]
        run: Option<String>,
    },
    /// Show what became of one call
    Get { id: String },
    /// Say what became of a write whose outcome is unknown, once you have found out
    Settle { id: String, outcome: Outcome },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Outcome {
    Done,
    NotDone,
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let receipt = record(&match self {
            Self::List { run } => return output.list(COLUMNS, caller.list_receipts(run.as_deref()), record).await,
            Self::Get { id } => caller.get_receipt(&id).await?,
            Self::Settle { id, outcome } => caller.settle_receipt(&id, outcome == Outcome::Done).await?,
        });
        output.result(&receipt, &table(COLUMNS, std::slice::from_ref(&receipt)))
    }
}

pub fn record(receipt: &Receipt) -> Value {
    json!({
        "id": receipt.id,
        "status": status_word(receipt),
        "effect": receipt.effect().word(),
        "operation_id": receipt.operation_id,
        "digest": hex::encode(&receipt.schema_digest),
        "run_id": id_or_null(&receipt.run_id),
        "create_time": time(receipt.create_time),
        "update_time": time(receipt.update_time),
    })
}

pub fn status_word(receipt: &Receipt) -> String {
    receipt.status().word()
}
