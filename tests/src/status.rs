//! A replica's probes and metrics, as Kubernetes and Prometheus read them.

use anyhow::{Context, Result};
use custody_local_fleet::Options;

use crate::{Fleet, Process, Service, eventually};

/// Puts this TOML over the settings of every service.
pub fn override_all(options: &mut Options, settings: &str) {
    let table: toml::Table = settings.parse().expect("TOML");
    options.overrides.extend(Service::ALL.map(|service| (service, table.clone())));
}

/// The setting that gives a replica a status port, which its log then names.
pub const STATUS: &str = "status_listen = '127.0.0.1:0'";

pub struct StatusPort(String);

impl Fleet {
    pub fn log(&self, process: Process) -> Result<String> {
        Ok(std::fs::read_to_string(self.log_path(process))?)
    }

    /// Returns the status port of the process's latest run.
    pub fn status_of(&self, process: Process) -> Result<StatusPort> {
        StatusPort::from_log(&self.log(process)?).context("it has no status port")
    }
}

impl StatusPort {
    pub fn from_log(log: &str) -> Option<Self> {
        let mut lines = log.lines().rev().filter_map(|line| line.parse::<serde_json::Value>().ok());
        lines.find_map(|line| Some(Self(format!("http://{}", line["status_listen"].as_str()?))))
    }

    pub async fn get(&self, path: &str) -> Result<reqwest::Response> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(client.get(format!("{}{path}", self.0)).send().await?)
    }

    pub async fn passes(&self, probe: &str) -> bool {
        self.get(probe).await.is_ok_and(|response| response.status().is_success())
    }

    pub async fn metrics(&self) -> Result<String> {
        Ok(self.get("/metrics").await?.error_for_status()?.text().await?)
    }

    /// The sum of the samples of `name` whose labels hold each of `labels`. `None` if there is no such sample.
    pub async fn sum(&self, name: &str, labels: &[&str]) -> Result<Option<f64>> {
        let metrics = self.metrics().await?;
        let start = format!("{name}{{");
        let samples =
            metrics.lines().filter(|line| line.starts_with(&start) && labels.iter().all(|one| line.contains(one)));
        Ok(samples.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).reduce(|sum, value| sum + value))
    }

    pub async fn reaches(&self, name: &str, labels: &[&str], wanted: impl Fn(f64) -> bool) -> Result<()> {
        let what = format!("{name}{labels:?} is as wanted");
        eventually(&what, async || Ok(self.sum(name, labels).await?.is_some_and(&wanted).then_some(()))).await
    }
}
