//! What `custody doctor` finds.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Fleet, eventually};

#[derive(Debug)]
pub struct Report(pub Vec<Value>);

impl Fleet {
    pub async fn doctor(&self) -> Result<Report> {
        let output = self.command().args(["doctor", "--json"]).output().await?;
        let report = Report(String::from_utf8(output.stdout)?.lines().map(str::parse).collect::<Result<_, _>>()?);
        assert!(report.0.len() > 5, "{}", String::from_utf8_lossy(&output.stderr));
        assert_eq!(output.status.success(), report.failures().is_empty());
        assert!(report.0.iter().all(|check| (check["status"] == "ok") == check["remedy"].is_null()), "{report:?}");
        Ok(report)
    }

    /// Waits for a report in which no check fails. If none comes, the error gives the last report's findings.
    pub async fn until_doctor_passes(&self) -> Result<()> {
        let mut findings = Vec::new();
        let passed = eventually("doctor passes", async || {
            let report = self.doctor().await?;
            findings = Vec::from_iter(report.failures().iter().map(|name| format!("{name} {}", report.of(name))));
            Ok(findings.is_empty().then_some(()))
        });
        passed.await.with_context(|| findings.join("\n"))
    }
}

impl Report {
    /// Returns the checks that failed, each as its service and its name, such as `journal valkey`.
    pub fn failures(&self) -> Vec<String> {
        self.0.iter().filter(|check| check["status"] == "failed").map(name).collect()
    }

    /// The status, the finding and the remedy of one check.
    pub fn of(&self, wanted: &str) -> String {
        let check = self.0.iter().find(|check| name(check) == wanted).unwrap_or_else(|| panic!("no check {wanted}"));
        ["status", "finding", "remedy"].map(|field| check[field].as_str().unwrap_or_default()).join(": ")
    }
}

fn name(check: &Value) -> String {
    ["part", "check"].map(|field| check[field].as_str().unwrap_or_default()).join(" ")
}
