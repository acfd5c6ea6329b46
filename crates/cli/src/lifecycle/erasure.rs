//! `custody erasure`.

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use custody_client::{
    Governance,
    proto::journal::v1::{ChosenEntries, Order, OrderKind, OrderState, target::Target as Named},
};
use custody_trail::anchor;

use super::{What, Who, show};
use crate::{
    audit::Pinned,
    output::{self, Output, spinner},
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
    /// Count what an erasure would destroy, and print its id. It changes nothing
    Plan {
        #[command(flatten)]
        what: What,
        /// Only the entries of --chat with these sequences, separated by commas
        #[arg(long, value_name = "N", value_delimiter = ',', conflicts_with_all = ["member", "item", "whole_tenant"])]
        entries: Vec<i64>,
        /// Your own, such as a ticket's number. It is kept for good
        #[arg(long, default_value = "")]
        reference: String,
    },
    /// Start a planned erasure, as the second person. It cannot be undone
    Approve { id: String },
    /// Wait until every service has answered, and show what went and what remains
    Wait { id: String },
    /// Show how far an erasure is
    Show { id: String },
    /// List the erasures, latest first
    List,
    /// Drop an erasure that has not been approved
    Cancel { id: String },
    /// Print a complete erasure's receipt, once a proof has shown that the trail anchors it
    Receipt {
        id: String,
        #[command(flatten)]
        pinned: Pinned,
    },
    /// Search the stores for what a complete erasure should have removed, as the operator
    #[cfg(feature = "services")]
    Verify(crate::stores::verify::Verify),
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        // `verify` calls no service, so it needs no certificate.
        #[cfg(feature = "services")]
        if let Action::Verify(verify) = self.action {
            return verify.run(target, output).await;
        }
        let governance = self.who.governance(target)?;
        match self.action {
            #[cfg(feature = "services")]
            Action::Verify(_) => unreachable!("it has returned above"),
            Action::Plan { what, entries, reference } => {
                let named = match what.into() {
                    Named::ConversationId(conversation_id) if !entries.is_empty() => {
                        Named::Entries(ChosenEntries { conversation_id, sequences: entries, entry_ids: Vec::new() })
                    }
                    whole => whole,
                };
                let order = wait(&governance, &governance.plan_erasure(named, &reference).await?.id).await?;
                let next = format!("A second person can start it with `custody erasure approve {}`.", order.id);
                output.created(&show::record(&order), &format!("{} {next}", show::text(&order)))
            }
            Action::Approve { id } => {
                let order = governance.approve_order(&id).await?;
                let whom = if show::target(&order.target).0 == "tenant" { " --operator" } else { "" };
                output.result(
                    &show::record(&order),
                    &format!("It has begun. `custody erasure wait {id}{whom}` follows it."),
                )
            }
            Action::Wait { id } => {
                let order = wait(&governance, &id).await?;
                show::print(&order, output)?;
                ensure!(order.state() == OrderState::Complete, "the erasure is not complete");
                Ok(())
            }
            Action::Show { id } => show::print(&governance.get_order(&id).await?, output),
            Action::List => output.list(show::COLUMNS, governance.list_orders(OrderKind::Erasure), show::record).await,
            Action::Cancel { id } => output.result(&show::record(&governance.cancel_order(&id).await?), "Cancelled."),
            Action::Receipt { id, pinned } => {
                let order = governance.get_order(&id).await?;
                ensure!(order.state() == OrderState::Complete, "the erasure is not complete, so it has no receipt");
                let position = anchor(&governance, &order, &pinned.or_served(&governance).await?).await?;
                output::note(&format!("The trail anchors this receipt at position {position}."));
                output::line(&order.receipt)
            }
        }
    }
}

pub async fn wait(governance: &Governance, id: &str) -> Result<Order> {
    let _waiting = spinner("Waiting for the services");
    Ok(governance.wait_for_order(id).await?)
}
