//! `custody order`, and asking a second person for a change.

use anyhow::Result;
use clap::{Args, Subcommand};
use custody_client::{
    Governance,
    proto::journal::v1::{Order, OrderKind, OrderState, Passing, change::Change},
};
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::{Who, retention, show};
use crate::{output::Output, target::Target};

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    who: Who,
}

#[derive(Subcommand)]
enum Action {
    /// List the orders of every kind, latest first
    List,
    /// Show what an order asks for, and where it stands
    Show { id: String },
    /// Approve an order, as the second person
    Approve { id: String },
    /// Drop an order that has not been approved
    Cancel { id: String },
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let governance = self.who.governance(target)?;
        let order = match self.action {
            Action::List => {
                let columns = ["id", "kind", "state", "target", "target_id", "reference", "create_time"];
                return output.list(&columns, governance.list_orders(OrderKind::Unspecified), show::record).await;
            }
            Action::Show { id } => governance.get_order(&id).await?,
            Action::Approve { id } => governance.approve_order(&id).await?,
            Action::Cancel { id } => governance.cancel_order(&id).await?,
        };
        match governance.get_change(&order.id).await? {
            Some(change) => {
                let (record, text) = describe(&governance, &order, change).await?;
                output.result(&record, &text)
            }
            None => show::print(&order, output),
        }
    }
}

/// Carries out `--propose`: makes an order for a second person to approve, and prints its id.
pub async fn propose(governance: &Governance, change: Change, output: Output) -> Result<()> {
    let order = governance.plan_change(change.clone(), "").await?;
    let (record, text) = describe(governance, &order, change).await?;
    output.created(&record, &text)
}

async fn describe(governance: &Governance, order: &Order, change: Change) -> Result<(Value, String)> {
    let (asked, text) = match change {
        Change::RetentionPolicy(policy) => {
            let (record, table) = retention::describe(policy);
            (json!({ "retention_policy": record }), format!("It asks for this retention policy.\n\n{table}"))
        }
        Change::ReleaseHoldId(id) => {
            let holds: Vec<_> = governance.list_holds().try_collect().await?;
            let covered = holds.iter().find(|hold| hold.id == id).map(|hold| show::target(&hold.target));
            let covered = covered.map(|(kind, id)| format!(", which covers the {kind} {}", id.unwrap_or("itself")));
            (
                json!({ "release_hold_id": id }),
                format!("It asks to release the hold {id}{}.", covered.unwrap_or_default()),
            )
        }
        Change::Passing(Passing { from_subject, to_subject, ids }) => {
            let what = if ids.is_empty() { "up to 1,000 rooms, projects and items".to_owned() } else { ids.join(", ") };
            let text = format!("It asks to pass {what} from {from_subject} to {to_subject}.");
            (json!({ "passing": { "from": from_subject, "to": to_subject, "ids": ids } }), text)
        }
        Change::PatternScan(scan) => {
            let verb = if scan.apply { "preview and apply" } else { "preview" };
            let revision = scan.revision;
            let text = format!(
                "It asks to {verb} revision {revision} of the redaction policy, which `custody redaction show` prints."
            );
            (json!({ "pattern_scan": { "revision": revision, "apply": scan.apply } }), text)
        }
    };
    let standing = match order.state() {
        OrderState::Complete => "It is approved, and in force.".to_owned(),
        OrderState::Cancelled => "It is cancelled.".to_owned(),
        _ => format!("Nothing has changed. A second person can approve it with `custody order approve {}`.", order.id),
    };
    let mut record = show::record(order);
    record["change"] = asked;
    Ok((record, format!("{text}\nIts planner has the id {}.\n{standing}", order.planner_id)))
}
