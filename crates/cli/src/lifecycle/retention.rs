//! `custody retention`.

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand, builder::BoolishValueParser};
use custody_client::{
    ErrorReason, Governance,
    proto::{
        Duration,
        journal::v1::{Fate, Order, OrderState, RetentionPolicy, change::Change},
    },
};
use futures::TryStreamExt;
use serde_json::json;

use super::{Who, erasure::wait, order, show};
use crate::{
    output::{self, Output},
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
    /// Show how long the tenant keeps each kind of thing
    Show,
    /// Change windows. It removes nothing
    Set {
        /// Such as conversations=90d, or traces=forever. `show` lists the names. Only the operator sets audit_floor
        #[arg(value_name = "NAME=TIME", required_unless_present_any = ["forbid_chat_deletion", "refuse_provider_blocks"])]
        windows: Vec<String>,
        /// Whether members are refused when they delete a chat
        #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        forbid_chat_deletion: Option<bool>,
        /// Whether models' hidden reasoning and signatures are dropped from later writes of private state
        #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        refuse_provider_blocks: Option<bool>,
        /// Ask a second person to approve it, as an administrator must to shorten a window, and print the order's id
        #[arg(long)]
        propose: bool,
    },
    /// Preview what has outlived its window
    Cleanup {
        /// Remove it too
        #[arg(long)]
        apply: bool,
        /// Apply the preview that has this id, and nothing newer
        #[arg(long, value_name = "ID", requires = "apply", conflicts_with_all = ["all_tenants", "max_count"])]
        preview: Option<String>,
        /// The most chats and items to take [default: 10000]
        #[arg(long, value_name = "N")]
        max_count: Option<i32>,
        /// Do so for each tenant, as the operator
        #[arg(long)]
        all_tenants: bool,
    },
}

fn windows(policy: &mut RetentionPolicy) -> [(&'static str, &mut Option<Duration>); 15] {
    [
        ("conversations", &mut policy.conversations),
        ("deleted", &mut policy.deleted),
        ("documents", &mut policy.documents),
        ("snapshots", &mut policy.snapshots),
        ("occurrences", &mut policy.occurrences),
        ("runs", &mut policy.runs),
        ("traces", &mut policy.traces),
        ("notifications", &mut policy.notifications),
        ("receipts", &mut policy.receipts),
        ("exports", &mut policy.exports),
        ("project_logs", &mut policy.project_logs),
        ("provider_blocks", &mut policy.provider_blocks),
        ("audit", &mut policy.audit),
        ("maximum", &mut policy.maximum),
        ("audit_floor", &mut policy.audit_floor),
    ]
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let governance = || self.who.governance(target);
        match &self.action {
            Action::Show => print(governance()?.get_retention_policy().await?, output),
            Action::Set { windows, forbid_chat_deletion, refuse_provider_blocks, propose } => {
                let mut policy = governance()?.get_retention_policy().await?;
                windows.iter().try_for_each(|window| set(&mut policy, window))?;
                policy.forbids_conversation_deletion =
                    forbid_chat_deletion.unwrap_or(policy.forbids_conversation_deletion);
                policy.refuses_provider_blocks = refuse_provider_blocks.unwrap_or(policy.refuses_provider_blocks);
                if *propose {
                    return order::propose(&governance()?, Change::RetentionPolicy(policy), output).await;
                }
                print(governance()?.update_retention_policy(policy).await?, output)
            }
            Action::Cleanup { all_tenants: true, apply, max_count, .. } => {
                clean_up_all(target, *apply, *max_count, output).await
            }
            Action::Cleanup { apply, preview, max_count, .. } => {
                let order = clean_up(&governance()?, preview.clone(), *apply, *max_count).await?;
                show::print(&order, output)?;
                if order.state() == OrderState::Planned && !output.json {
                    output::note(&format!(
                        "`custody retention cleanup --apply --preview {}` removes this, and nothing newer.",
                        order.id
                    ));
                }
                ensure!(!order.paused, "the clean-up is not complete");
                Ok(())
            }
        }
    }
}

fn set(policy: &mut RetentionPolicy, given: &str) -> Result<()> {
    let given = given.to_ascii_lowercase();
    let (name, time) = given.split_once('=').context("write each window as NAME=TIME, such as conversations=90d")?;
    let names = windows(policy).map(|(name, _)| name).join(", ");
    let (_, window) = windows(policy)
        .into_iter()
        .find(|(known, _)| *known == name)
        .with_context(|| format!("the windows are {names}"))?;
    // `humantime` reads M as months and m as minutes. The text is in lower case by now, so either may have been meant.
    let is_ambiguous = time.trim_end().ends_with('m')
        && time.trim_end().trim_end_matches('m').trim_end().ends_with(|c: char| c.is_ascii_digit());
    ensure!(!is_ambiguous, "`m` could be minutes or months; write `min` or `months`");
    *window = match time {
        "forever" if ["audit_floor", "provider_blocks"].contains(&name) => {
            bail!("{name} must be a time, of at most 100years")
        }
        "forever" => None,
        _ => Some(
            humantime::parse_duration(time)
                .context("write a time like 90d, 12h or 2years, or `forever`")?
                .try_into()?,
        ),
    };
    Ok(())
}

fn print(policy: RetentionPolicy, output: Output) -> Result<()> {
    let (record, text) = describe(policy);
    output.result(&record, &text)
}

/// Returns the policy as JSON and as text.
pub fn describe(mut policy: RetentionPolicy) -> (serde_json::Value, String) {
    policy.audit_floor.get_or_insert(Duration { seconds: 365 * 86_400, nanos: 0 });
    policy.provider_blocks.get_or_insert(Duration { seconds: 30 * 86_400, nanos: 0 });
    let refuses = policy.refuses_provider_blocks;
    let revision = policy.revision;
    let forbids = policy.forbids_conversation_deletion;
    let windows = windows(&mut policy).map(|(name, window)| (name, window.map(|window| window.seconds as u64)));
    let spell = |seconds: u64| match seconds % 86_400 {
        0 => format!("{}d", seconds / 86_400),
        _ => humantime::format_duration(std::time::Duration::from_secs(seconds)).to_string(),
    };
    let rows =
        windows.map(|(name, seconds)| json!({ "window": name, "kept": seconds.map_or("forever".to_owned(), spell) }));
    let seconds = serde_json::Value::from_iter(windows);
    let deletion = if forbids { "Members may not delete chats." } else { "Members may delete chats." };
    let blocks = if refuses { " Providers' blocks are refused." } else { "" };
    let record = json!({ "revision": revision, "seconds": seconds, "forbids_conversation_deletion": forbids, "refuses_provider_blocks": refuses });
    (record, format!("{}\n\n{deletion}{blocks}", output::table(&["window", "kept"], &rows)))
}

async fn clean_up(governance: &Governance, preview: Option<String>, apply: bool, most: Option<i32>) -> Result<Order> {
    let id = match preview {
        Some(id) => id,
        None => governance.plan_clean_up(most.unwrap_or_default()).await?.id,
    };
    let planned = wait(governance, &id).await?;
    ensure!(
        planned.kind() == custody_client::proto::journal::v1::OrderKind::CleanUp,
        "that id is not of a clean-up's preview"
    );
    if !apply {
        return Ok(planned);
    }
    governance.approve_order(&id).await?;
    wait(governance, &id).await
}

/// Cleans up every tenant. A hold or a failure in one tenant does not stop the others.
async fn clean_up_all(target: &Target, apply: bool, most: Option<i32>, output: Output) -> Result<()> {
    let operator = target.operator()?;
    let mut rows = Vec::new();
    let mut failures = 0;
    for tenant in operator.list_tenants().try_collect::<Vec<_>>().await? {
        let governance = operator.governance(&tenant.name)?;
        if governance.get_retention_policy().await?.revision == 0 {
            continue;
        }
        match clean_up(&governance, None, apply, most).await {
            Ok(order) => {
                let counts = if apply { &order.done } else { &order.planned };
                let rows_gone: i64 = counts.iter().filter(|one| one.fate() == Fate::Removed).map(|one| one.count).sum();
                rows.push(json!({ "tenant": tenant.name, "id": order.id, "state": show::record(&order)["state"], "count": rows_gone }));
            }
            Err(error) => {
                let reason = error.downcast_ref::<custody_client::Error>().and_then(custody_client::Error::reason);
                failures += usize::from(reason != Some(ErrorReason::OnHold));
                output::note(&format!("{}: {error:#}", tenant.name));
            }
        }
    }
    output.table(&["tenant", "id", "state", "count"], &rows)?;
    ensure!(failures == 0, "{failures} of the tenants were not cleaned up");
    Ok(())
}
