//! `custody presence`.

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use custody_client::proto::journal::v1::Presence;
use futures::TryStreamExt;
use serde_json::json;

use crate::{
    output::{Output, id_or_null},
    target::Target,
};

const UNAVAILABLE: &str = "presence is unavailable, since the fleet has no Valkey just now";

#[derive(Subcommand)]
pub enum Command {
    /// Say that you are in a chat, until that expires
    Set {
        chat: String,
        /// And that you are typing
        #[arg(long)]
        typing: bool,
        /// The platform's own id for a run that is under way for you
        #[arg(long, value_name = "REFERENCE")]
        run: Option<String>,
    },
    /// Say that you have left
    Clear { chat: String },
    /// List who is in a chat now
    List { chat: String },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let (chat, presence) = match self {
            Self::Set { chat, typing, run } => {
                (chat, Presence { here: true, typing, run_reference: run.unwrap_or_default(), ..Default::default() })
            }
            Self::Clear { chat } => (chat, Presence::default()),
            Self::List { chat } => {
                let present = caller.list_presence(&chat).await?.context(UNAVAILABLE)?;
                let subjects: HashMap<_, _> =
                    caller.list_participants(&chat).map_ok(|one| (one.member_id, one.subject)).try_collect().await?;
                let records = present.iter().map(|one| {
                    json!({
                        "member_id": one.member_id,
                        "subject": subjects.get(&one.member_id),
                        "here": one.here,
                        "typing": one.typing,
                        "run": id_or_null(&one.run_reference),
                    })
                });
                return output.table(&["subject", "here", "typing", "run"], &Vec::from_iter(records));
            }
        };
        let here = presence.here;
        ensure!(caller.set_presence(&chat, presence).await?, UNAVAILABLE);
        output.result(&json!({ "id": chat, "here": here }), "Done.")
    }
}
