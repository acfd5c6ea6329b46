//! `custody privacy-check`.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use custody_stores::privacy::{self, Seal};
use serde_json::{Value, json};

use super::Access;
use crate::{
    audit::Pinned,
    output::{self, Output, spinner, time},
    target::Target,
};

#[derive(Args)]
pub struct Check {
    /// A file of logs to search too; can be repeated. A local fleet's are searched anyway
    #[arg(long = "log", value_name = "FILE")]
    logs: Vec<PathBuf>,
    /// Where to write the page for a reviewer
    #[arg(long, value_name = "FILE", default_value = "privacy-check.html")]
    html: PathBuf,
    /// What the page calls this deployment [default: its journal's address]
    #[arg(long, value_name = "NAME")]
    deployment: Option<String>,
    /// Run no check, and prove that the trail anchors this page of an earlier one
    #[arg(long, value_name = "FILE", conflicts_with_all = ["logs", "html", "deployment"])]
    verify: Option<PathBuf>,
    #[command(flatten)]
    pinned: Pinned,
    #[command(flatten)]
    access: Access,
}

impl Check {
    pub async fn run(mut self, target: &Target, output: Output) -> Result<()> {
        if let Some(page) = &self.verify {
            return verify(page, &self.pinned, target, output).await;
        }
        let (stores, local) = self.access.open(target)?;
        let operator = target.operator()?;
        let gateway = target.gateway()?;
        self.logs
            .extend(local.iter().flat_map(|fleet| fleet.status().into_iter().map(|one| fleet.log_path(one.process))));
        let journal = target.operator_config()?.journal_url;
        let address = if local.is_some() { format!("A local fleet at {journal}") } else { journal.clone() };
        let name = self.deployment.unwrap_or(address);
        let working = spinner("Checking");
        let check = privacy::Check { stores: &stores, operator, gateway, name, journal, logs: self.logs };
        let outcome = check.run(async |governance| self.pinned.or_served(governance).await).await?;
        drop(working);
        print_canaries(outcome.canaries, output)?;
        output::note("");
        output.table(&["check", "verdict"], &outcome.checks)?;
        output::note("");
        outcome.remarks.iter().for_each(|remark| output::note(remark));
        fs::write(&self.html, outcome.page).with_context(|| format!("cannot write {}", self.html.display()))?;
        output::note(&format!("The page for a reviewer is {}.", self.html.display()));
        if let Some(Seal { tenant, order, .. }) = outcome.seal {
            output::note(&format!("The trail of the tenant {tenant} anchors it, by the receipt of {}.", order.id));
        }
        ensure!(outcome.passes, "the privacy check failed");
        Ok(())
    }
}

fn print_canaries(mut rows: Vec<Value>, output: Output) -> Result<()> {
    for row in rows.iter_mut().filter(|_| !output.json) {
        row["goes_with"] = json!(row["goes_with"].as_str().map(|stage| stage.trim_start_matches("the erasure of ")));
        for when in ["before", "after"] {
            // Show only the tables' names. The terminal has no room for their columns.
            let places = row[when].as_array().into_iter().flatten().filter_map(Value::as_str);
            let tables = places.map(|place| place.rsplit_once('.').map_or(place, |(table, _)| table).to_owned());
            let unsearched = row["not_searched"].as_str().map(|store| format!("{store} not searched"));
            let stores = Vec::from_iter(BTreeSet::from_iter(tables.chain(unsearched)));
            row[when] = json!(Some(stores.join(", ")).filter(|all| !all.is_empty()));
        }
    }
    output.table(&["canary", "class", "before", "goes_with", "after", "verdict"], &rows)
}

async fn verify(page: &Path, pinned: &Pinned, target: &Target, output: Output) -> Result<()> {
    let page = fs::read(page).with_context(|| format!("cannot read {}", page.display()))?;
    let operator = target.operator()?;
    let tenant = Seal::tenant_of(&page)?;
    let keys = pinned.or_served(&operator.governance(&tenant)?).await?;
    let Seal { order, position, .. } = Seal::find(&operator, &tenant, &page, &keys).await?;
    let anchored = time(order.end_time);
    let when = output::to_the_second(anchored.as_deref().unwrap_or_default());
    let text = format!(
        "The page is unchanged since {when}. The trail of the tenant {tenant} anchors it at position {position}."
    );
    output.result(
        &json!({ "tenant": tenant, "order_id": order.id, "position": position, "anchor_time": anchored }),
        &text,
    )
}
