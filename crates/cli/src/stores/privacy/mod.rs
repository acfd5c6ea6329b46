//! `custody privacy-check`: plants canaries in a throwaway tenant, and looks for them in every store before and after
//! their member's erasure.

mod canary;
mod report;
mod scan;

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use custody_client::{
    Governance,
    proto::journal::v1::{Order, OrderState, target::Target as Named},
};
use custody_trail::Keys;
use uuid::Uuid;

use self::{canary::Canary, report::Report, scan::Scanner};
use super::Access;
use crate::{
    lifecycle::erasure::anchor,
    output::{self, Output, spinner},
    target::Target,
};

const ADMINISTRATOR: &str = "administrator";

#[derive(Args)]
pub struct Check {
    /// A file of logs to search too; can be repeated. A local fleet's are searched anyway
    #[arg(long = "log", value_name = "FILE")]
    logs: Vec<PathBuf>,
    /// Where to write the page for a reviewer
    #[arg(long, value_name = "FILE", default_value = "privacy-check.html")]
    html: PathBuf,
    #[command(flatten)]
    access: Access,
}

impl Check {
    pub async fn run(mut self, target: &Target, output: Output) -> Result<()> {
        let (stores, operator) = (self.access.open(target)?, target.operator()?);
        self.logs.extend(
            stores.local.iter().flat_map(|fleet| fleet.status().into_iter().map(|one| fleet.log_path(one.process))),
        );
        let (name, mut scanner) = (
            format!("privacy-check-{}", &Uuid::new_v4().simple().to_string()[..12]),
            Scanner::open(&stores, self.logs).await?,
        );
        let (working, gateway) = (spinner("Checking"), target.gateway()?);
        let (tenant, governance) = (operator.create_tenant(&name, ADMINISTRATOR).await?, operator.governance(&name)?);
        let trial = async {
            let (canaries, mut skipped) = canary::plant(&gateway, &name, stores.settings.valkey.is_some())
                .await
                .context("cannot plant the canaries")?;
            skipped.extend(scanner.skipped());
            let before = scanner.scan(&tenant.id, &canaries).await?;
            let order = erase(&governance, Named::MemberSubject(Canary::subject(&canaries).to_owned())).await?;
            let after = scanner.scan(&tenant.id, &canaries).await?;
            let anchored = match governance.get_checkpoint().await?.verifier_keys {
                none if none.is_empty() => Err("no key signs the checkpoints".to_owned()),
                keys => anchor(&governance, &order, &Keys::new(&keys)?).await.map_err(|error| format!("{error:#}")),
            };
            anyhow::Ok(Report {
                tenant: name.clone(),
                canaries,
                before,
                after,
                order,
                anchored,
                skipped,
                map: scanner.data_map(),
            })
        };
        let (report, cleared) = (trial.await, erase(&governance, Named::Tenant(true)).await);
        drop(working);
        let report = report?;
        fs::write(&self.html, report.html()?).with_context(|| format!("cannot write {}", self.html.display()))?;
        report.print(output)?;
        output::note(&format!("The page for a reviewer is {}.", self.html.display()));
        cleared.with_context(|| format!("cannot erase the tenant {name}"))?;
        ensure!(report.passes(), "the privacy check failed");
        Ok(())
    }
}

async fn erase(governance: &Governance, what: Named) -> Result<Order> {
    let id = governance.plan_erasure(what, "privacy-check").await?.id;
    governance.wait_for_order(&id).await?;
    governance.approve_order(&id).await?;
    let order = governance.wait_for_order(&id).await?;
    ensure!(order.state() == OrderState::Complete, "the erasure {id} did not complete");
    Ok(order)
}

/// For each canary, the places where it was found.
type Sightings = Vec<BTreeSet<String>>;
