//! `custody preference` and `custody compression`.

use anyhow::Result;
use clap::Subcommand;
use custody_client::proto::journal::v1 as pb;
use serde_json::json;

use crate::{output::Output, target::Target};

#[derive(Subcommand)]
pub enum Preference {
    /// Set one
    Set { key: String, value: String },
    /// Remove one
    Unset { key: String },
    /// List yours
    List,
}

impl Preference {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let (key, value) = match self {
            Self::Set { key, value } => (key, Some(value)),
            Self::Unset { key } => (key, None),
            Self::List => {
                let record = |one: &pb::Preference| json!({ "key": one.key, "value": one.value });
                return output.list(&["key", "value"], caller.list_preferences(), record).await;
            }
        };
        caller.set_preference(&key, value.as_deref()).await?;
        output.result(&json!({ "id": key, "set": value.is_some() }), "Done.")
    }
}

#[derive(Subcommand)]
pub enum Compression {
    /// Count one compression of a context window
    Report { tokens_before: i32, tokens_after: i32 },
    /// List your sums for each day
    List,
}

impl Compression {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let Self::Report { tokens_before, tokens_after } = self else {
            let record = |day: &pb::CompressionDay| json!({ "day": day.day, "count": day.compression_count, "tokens_before": day.tokens_before, "tokens_after": day.tokens_after });
            return output
                .list(&["day", "count", "tokens_before", "tokens_after"], caller.list_compression_days(), record)
                .await;
        };
        caller.report_compression(tokens_before, tokens_after).await?;
        output.result(&json!({ "reported": true }), "Counted.")
    }
}
