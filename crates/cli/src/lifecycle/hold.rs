//! `custody hold`.

use anyhow::Result;
use clap::{Args, Subcommand};
use custody_client::proto::journal::v1::{Hold, change::Change};
use serde_json::{Value, json};

use super::{What, Who, order, show};
use crate::{
    output::{Output, id_or_null, time},
    target::Target,
};

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    who: Who,
}

#[derive(Subcommand)]
enum Action {
    /// Keep something from every removal, and print the hold's id
    Place {
        #[command(flatten)]
        what: What,
        /// Your own, such as a case's number
        #[arg(long, default_value = "")]
        reference: String,
    },
    /// End a hold, as the operator. What was deleted or erased under it is then removed
    Release {
        id: String,
        /// Ask a second person to approve it, as an administrator must, and print the order's id
        #[arg(long)]
        propose: bool,
    },
    /// List the holds in force
    List,
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let governance = self.who.governance(target)?;
        match self.action {
            Action::Place { what, reference } => {
                output.created(&record(&governance.place_hold(what.into(), &reference).await?), "The hold is in force.")
            }
            Action::Release { id, propose: true } => {
                order::propose(&governance, Change::ReleaseHoldId(id), output).await
            }
            Action::Release { id, .. } => {
                governance.release_hold(&id).await?;
                output.result(&json!({ "id": id, "released": true }), "Released.")
            }
            Action::List => {
                output
                    .list(&["id", "target", "target_id", "reference", "create_time"], governance.list_holds(), record)
                    .await
            }
        }
    }
}

fn record(hold: &Hold) -> Value {
    let (kind, id) = show::target(&hold.target);
    json!({ "id": hold.id, "target": kind, "target_id": id, "reference": id_or_null(&hold.reference), "create_time": time(hold.create_time) })
}
