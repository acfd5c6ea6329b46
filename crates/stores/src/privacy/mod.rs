//! The privacy check: plants canaries in a throwaway tenant, reads them as those who may not, erases them by every kind of
//! order, and looks for them in every store after each.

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

use std::path::PathBuf;

use anyhow::{Context, Result};
use chrono::Utc;
use custody_client::{Client, Governance, Operator, proto::journal::v1::target::Target as Named};
use custody_trail::Keys;
use serde_json::Value;
use uuid::Uuid;

pub use self::seal::Seal;
use self::{
    finding::Topic,
    plant::{ADMINISTRATOR, Scene},
    report::{Deployment, Report},
    scan::Scanner,
    trial::Trial,
};
use crate::Stores;

pub struct Check<'a> {
    pub stores: &'a Stores,
    pub operator: Operator,
    pub gateway: Client,
    /// What the page calls this deployment, and its journal's address.
    pub name: String,
    pub journal: String,
    /// Log files to search as well.
    pub logs: Vec<PathBuf>,
}

pub struct Outcome {
    /// A row for each canary, and for each other check.
    pub canaries: Vec<Value>,
    pub checks: Vec<Value>,
    pub remarks: Vec<String>,
    pub page: String,
    /// `None` if the page could not be anchored in the trail.
    pub seal: Option<Seal>,
    pub passes: bool,
}

impl Check<'_> {
    /// Runs the check. `trusted` returns the keys that the trail must be signed with.
    pub async fn run(self, trusted: impl AsyncFnOnce(&Governance) -> Result<Keys>) -> Result<Outcome> {
        let Self { stores, operator, gateway, name, journal, logs } = self;
        let tenant_name = format!("privacy-check-{}", &Uuid::new_v4().simple().to_string()[..12]);
        // Connect first, so that no tenant is created if the stores cannot be reached.
        stores.connect().await?;
        let started = Utc::now();
        let url = url::Url::parse(&stores.settings.database)?;
        // The page leaves out the URL's user and options, which are private to the operator.
        let database = url[url::Position::BeforeHost..url::Position::AfterPath].to_owned();
        let tenant = operator.create_tenant(&tenant_name, ADMINISTRATOR).await?;
        let governance = operator.governance(&tenant_name)?;
        let checked = async {
            let mut scanner = Scanner::open(stores, logs, tenant.id.parse()?).await?;
            let deployment =
                Deployment { name, journal, database, keys: governance.get_checkpoint().await?.verifier_keys };
            let keys = if deployment.keys.is_empty() { None } else { Some(trusted(&governance).await?) };
            let scene =
                Scene::plant(&gateway, &tenant_name, governance.clone(), stores.settings.valkey.is_some()).await;
            let scene = scene.context("cannot plant the canaries")?;
            let trial = Trial::run(&scene, stores, &mut scanner, keys.as_ref()).await?;
            let times = [started, Utc::now()];
            anyhow::Ok((Report { deployment, tenant: &tenant_name, times, flock: scene.flock, trial, scanner }, keys))
        };
        let (mut report, keys) = match checked.await {
            Ok(checked) => checked,
            Err(error) => {
                let cleared = async {
                    orders::release_holds(&governance).await?;
                    orders::erase(&governance, Named::Tenant(true), orders::REFERENCE).await
                };
                return Err(match cleared.await {
                    Ok(_) => error,
                    Err(cause) => error
                        .context(format!("the check failed, and cannot erase the tenant {tenant_name} ({cause:#})")),
                });
            }
        };

        let sealing_tenant = format!("{tenant_name}-page");
        let mut page = report.html(Some(&sealing_tenant))?;
        let seal = Seal::make(&operator, &sealing_tenant, page.as_bytes(), keys.as_ref()).await;
        if let Err(cause) = &seal {
            let fault = Some(format!("NOT ANCHORED: {cause:#}"));
            report.trial.findings.push(Topic::Evidence.finding("The signed trail anchors this page", fault));
            page = report.html(None)?;
        }
        let canaries = report.canaries();
        let checks = report.checks();
        let remarks = report.remarks();
        let passes = report.passes();
        Ok(Outcome { canaries, checks, remarks, page, seal: seal.ok(), passes })
    }
}
