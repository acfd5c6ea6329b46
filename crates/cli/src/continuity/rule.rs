//! `custody rule`.

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use custody_client::proto::journal::v1::{AgentRule, agent_rule_scope::Scope};
use custody_records::project::rule_record;
use serde_json::json;

use super::Place;
use crate::{output::Output, project, target::Target};

const COLUMNS: &[&str] = &["scope", "name", "priority", "fixed", "text"];

#[derive(Args)]
pub struct Command {
    #[command(subcommand)]
    action: Action,
    /// The rule is for the whole tenant, which takes an administrator
    #[arg(long, global = true, conflicts_with_all = ["project", "chat"], help_heading = "Scope")]
    whole_tenant: bool,
    #[command(flatten)]
    place: Place,
}

#[derive(Subcommand)]
enum Action {
    /// Set the rule of this name, for one of --whole-tenant, --project and --chat
    Set {
        name: String,
        text: String,
        /// From -1000 to 1000. A higher one comes first
        #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
        priority: i32,
        /// No narrower rule of this name overrides it
        #[arg(long)]
        fixed: bool,
    },
    /// Remove a rule from one scope
    Delete { name: String },
    /// List the tenant's rules with those of --project and --chat, and show which apply
    List,
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let caller = target.member()?;
        let Place { project, chat } = self.place;
        let project = match project {
            Some(named) => Some(project::id(&caller, &named).await?),
            None => None,
        };
        let scope = || match (self.whole_tenant, project.clone(), chat.clone()) {
            (true, ..) => Ok(Scope::Tenant(true)),
            (_, Some(id), None) => Ok(Scope::ProjectId(id)),
            (_, None, Some(id)) => Ok(Scope::ConversationId(id)),
            _ => bail!("say where the rule applies, with one of --whole-tenant, --project PROJECT and --chat ID"),
        };
        match self.action {
            Action::Set { name, text, priority, fixed } => {
                let rule = AgentRule { name, text, priority, fixed, ..Default::default() };
                output.table(COLUMNS, &[rule_record(&caller.put_agent_rule(scope()?, rule).await?)])
            }
            Action::Delete { name } => {
                let deleted = caller.delete_agent_rule(scope()?, &name).await?;
                let text = if deleted { "Deleted." } else { "This scope has no such rule, so nothing changed." };
                output.result(&json!({ "id": name, "deleted": deleted }), text)
            }
            Action::List => {
                let found = caller.resolve_agent_rules(&project.unwrap_or_default(), &chat.unwrap_or_default()).await?;
                let all = found
                    .rules
                    .iter()
                    .map(|rule| (rule, true))
                    .chain(found.overridden.iter().map(|rule| (rule, false)));
                let rows = all.map(|(rule, applies)| {
                    let mut row = rule_record(rule);
                    row["applies"] = applies.into();
                    row
                });
                output.table(&[&["applies"], COLUMNS].concat(), &Vec::from_iter(rows))
            }
        }
    }
}
