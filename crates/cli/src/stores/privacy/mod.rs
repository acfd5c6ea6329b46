//! `custody privacy-check`: plants canaries in a throwaway tenant, reads them as those who may not, erases them by every
//! kind of order, and looks for them in every store after each.

mod canary;
mod export;
mod finding;
mod guards;
mod orders;
mod plant;
mod reads;
mod report;
mod scan;
mod seal;
mod trial;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use chrono::Utc;
use clap::Args;
use custody_client::proto::journal::v1::target::Target as Named;
use serde_json::json;
use uuid::Uuid;

use self::{
    finding::Topic,
    plant::{ADMINISTRATOR, Scene},
    report::{Deployment, Report},
    scan::Scanner,
    seal::Seal,
    trial::Trial,
};
use super::{Access, Stores};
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
        let (stores, operator, gateway) = (self.access.open(target)?, target.operator()?, target.gateway()?);
        self.logs.extend(
            stores.local.iter().flat_map(|fleet| fleet.status().into_iter().map(|one| fleet.log_path(one.process))),
        );
        let name = format!("privacy-check-{}", &Uuid::new_v4().simple().to_string()[..12]);
        // So that stores which cannot be reached leave no tenant behind.
        stores.connect().await?;
        let (started, working) = (Utc::now(), spinner("Checking"));
        let (tenant, governance) = (operator.create_tenant(&name, ADMINISTRATOR).await?, operator.governance(&name)?);
        let checked = async {
            let mut scanner = Scanner::open(&stores, self.logs.clone(), tenant.id.parse()?).await?;
            let deployment = self.describe(target, &stores, governance.get_checkpoint().await?.verifier_keys)?;
            let is_signed = !deployment.keys.is_empty();
            let keys = if is_signed { Some(self.pinned.or_served(&governance).await?) } else { None };
            let scene = Scene::plant(&gateway, &name, governance.clone(), stores.settings.valkey.is_some()).await;
            let scene = scene.context("cannot plant the canaries")?;
            let trial = Trial::run(&scene, &stores, &mut scanner, keys.as_ref()).await?;
            let report =
                Report { deployment, tenant: &name, times: [started, Utc::now()], flock: scene.flock, trial, scanner };
            anyhow::Ok((report, keys))
        };
        let (mut report, keys) = match checked.await {
            Ok(checked) => checked,
            Err(error) => {
                let cleared = async {
                    orders::release_holds(&governance).await?;
                    orders::erase(&governance, Named::Tenant(true), orders::REFERENCE).await
                };
                if let Err(cause) = cleared.await {
                    output::note(&format!("note: cannot erase the tenant {name}: {cause:#}"));
                }
                return Err(error);
            }
        };

        let sealing_tenant = format!("{name}-page");
        let mut page = report.html(Some(&sealing_tenant))?;
        let seal = Seal::make(&operator, &sealing_tenant, page.as_bytes(), keys.as_ref()).await;
        if let Err(cause) = &seal {
            let fault = Some(format!("NOT ANCHORED: {cause:#}"));
            report.trial.findings.push(Topic::Evidence.finding("The signed trail anchors this page", fault));
            page = report.html(None)?;
        }
        drop(working);
        report.print(output)?;
        fs::write(&self.html, page).with_context(|| format!("cannot write {}", self.html.display()))?;
        output::note(&format!("The page for a reviewer is {}.", self.html.display()));
        if let Ok(Seal { tenant, order, .. }) = seal {
            output::note(&format!("The trail of the tenant {tenant} anchors it, by the receipt of {}.", order.id));
        }
        ensure!(report.passes(), "the privacy check failed");
        Ok(())
    }

    fn describe(&self, target: &Target, stores: &Stores, keys: Vec<String>) -> Result<Deployment> {
        let (journal, url) = (target.operator_config()?.journal_url, url::Url::parse(&stores.settings.database)?);
        // Without the user and the options, which are the operator's own business.
        let database = url[url::Position::BeforeHost..url::Position::AfterPath].to_owned();
        let address = if stores.local.is_some() { format!("A local fleet at {journal}") } else { journal.clone() };
        Ok(Deployment { name: self.deployment.clone().unwrap_or(address), journal, database, keys })
    }
}

async fn verify(page: &Path, pinned: &Pinned, target: &Target, output: Output) -> Result<()> {
    let page = fs::read(page).with_context(|| format!("cannot read {}", page.display()))?;
    let (operator, tenant) = (target.operator()?, Seal::tenant_of(&page)?);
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
