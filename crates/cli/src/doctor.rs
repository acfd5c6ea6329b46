//! `custody doctor`. Each service examines itself, so the command needs no store's credentials.

use anyhow::{Result, ensure};
use custody_client::{
    Client, Diagnostics, ErrorReason,
    proto::common::v1::{Check, CheckStatus},
};
use futures::future::join_all;
use serde_json::json;

use crate::{
    output::{self, Output, counted, one_line, spinner},
    target::Target,
};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub async fn run(target: &Target, output: Output) -> Result<()> {
    let config = target.operator_config()?;
    let examining = spinner("Examining the fleet");
    let services = Client::connect(&config)?.operator().diagnostics();
    let theirs = join_all(services.iter().map(async |service| (service.service(), examine(service).await))).await;
    drop(examining);
    let parts = [("operator", config.check_certificates()?)].into_iter().chain(theirs);
    let checks: Vec<_> = parts.flat_map(|(part, checks)| checks.into_iter().map(move |check| (part, check))).collect();

    let record = |(part, check): &(&str, Check)| {
        json!({
            "part": part,
            "check": check.name,
            "status": check.status().word(),
            "finding": check.finding,
            "remedy": Some(&check.remedy).filter(|remedy| !remedy.is_empty()),
        })
    };
    output.table(&["part", "check", "status", "finding"], &checks.iter().map(record).collect::<Vec<_>>())?;
    if !output.json {
        for (part, check) in checks.iter().filter(|(_, check)| !check.remedy.is_empty()) {
            output::line(&format!("\n{}", one_line(&format!("{part}, {}: {}", check.name, check.remedy))))?;
        }
    }
    let failures = checks.iter().filter(|(_, check)| check.status() == CheckStatus::Failed).count();
    ensure!(failures == 0, "{} failed", counted(failures, "check", "checks"));
    Ok(())
}

async fn examine(service: &Diagnostics) -> Vec<Check> {
    let connection = |status, finding: String, remedy: &str| vec![Check::new("connection", status, finding, remedy)];
    let report = match service.run_checks().await {
        Ok(report) => report,
        Err(error) => {
            let remedy = match error.reason() {
                Some(ErrorReason::WorkloadUnknown | ErrorReason::RoleNotAdmitted) => {
                    "set CUSTODY_OPERATOR_CERT to a certificate that the service lists with the role operator"
                }
                _ => {
                    "check its URL, the network policy, and that each side trusts the other's authority; if it does \
                     not start, or a load balancer finds it unready, its log names the cause"
                }
            };
            return connection(CheckStatus::Failed, error.to_string(), remedy);
        }
    };
    let own = if report.version == VERSION {
        connection(CheckStatus::Ok, format!("it runs {VERSION}"), "")
    } else {
        let finding = format!("it runs {}, and this command is {VERSION}", report.version);
        connection(CheckStatus::Warning, finding, "finish the upgrade, or use the fleet's release of the command")
    };
    [own, report.checks].concat()
}
