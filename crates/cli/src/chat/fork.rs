//! `custody chat fork`.

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use custody_client::{ErrorReason, Member, proto::journal::v1::ForkConversationRequest, snapshot::Which};

use super::chat_record;
use crate::output::{self, Output};

#[derive(Args)]
pub struct Fork {
    id: String,
    /// Copy the branch that ends at this entry, and not the one that ends at the latest
    #[arg(long, value_name = "SEQUENCE", value_parser = value_parser!(i64).range(1..))]
    at: Option<i64>,
    /// One line
    #[arg(long)]
    title: Option<String>,
    /// Also copy your workspace: its latest snapshot, or with --at the one for that entry
    #[arg(long)]
    workspace: bool,
}

impl Fork {
    pub async fn run(self, caller: &Member, output: Output) -> Result<()> {
        let request = ForkConversationRequest {
            conversation_id: self.id.clone(),
            branch_sequence: self.at.unwrap_or(0),
            title: self.title.unwrap_or_default(),
            ..Default::default()
        };
        let fork = caller.fork_conversation(request).await?;
        if self.workspace {
            let which = self.at.map_or(Which::Latest, Which::AtSequence);
            match caller.workspace(&self.id).copy_to(which, &fork.id, Some(fork.head)).await {
                Err(error) if error.reason() == Some(ErrorReason::SnapshotNotFound) => {
                    output::note("There is no snapshot to copy.")
                }
                copied => drop(
                    copied.with_context(|| format!("made the fork {}, but could not copy the workspace", fork.id))?,
                ),
            }
        }
        output.result(&chat_record(&fork), &fork.id)
    }
}
