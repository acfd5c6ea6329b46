//! A service's settings: a TOML file, overridden by environment variables such as `CUSTODY__DATABASE__URL`.

use std::{collections::HashMap, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use config::{Config, Environment, File, FileFormat};
use serde::{
    Deserialize,
    de::{DeserializeOwned, IgnoredAny},
};
use uuid::Uuid;

use crate::{
    Role,
    call::caller::Workload,
    input::{limits::Limits, names::TenantName},
    process::tls::Tls,
    store::Database,
};

/// The settings that every service has.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    pub listen: SocketAddr,
    pub status_listen: Option<SocketAddr>,
    #[serde(default = "default_connection_age", with = "humantime_serde")]
    pub max_connection_age: Duration,
    #[serde(default, with = "humantime_serde")]
    pub drain_delay: Duration,
    #[serde(default = "default_drain", with = "humantime_serde")]
    pub drain: Duration,
    #[serde(default = "default_job_timeout", with = "humantime_serde")]
    pub job_timeout: Duration,
    pub tls: Tls,
    pub database: Database,
    #[serde(default)]
    pub peers: Peers,
    pub workloads: Vec<ListedWorkload>,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub telemetry: Telemetry,
    #[serde(default, rename = "service")]
    _service: IgnoredAny,
}

/// The `[service]` section, which each service defines.
#[derive(Deserialize)]
pub(crate) struct Own<S: Default> {
    #[serde(default)]
    pub service: S,
}

fn default_job_timeout() -> Duration {
    Duration::from_secs(5 * 60)
}

fn default_connection_age() -> Duration {
    Duration::from_secs(30 * 60)
}

fn default_drain() -> Duration {
    Duration::from_secs(8)
}

/// All that `migrate` reads. Other sections are ignored.
#[derive(Deserialize)]
pub(crate) struct MigrationSettings {
    pub tls: Option<Tls>,
    pub database: Database,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Peers {
    pub journal: Option<String>,
    pub audit: Option<String>,
    pub credential_broker: Option<String>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Telemetry {
    pub log_level: String,
    pub otlp_url: Option<String>,
    pub trace_ratio: f64,
    #[serde(with = "humantime_serde")]
    pub export_interval: Duration,
}

impl Default for Telemetry {
    fn default() -> Self {
        Self { log_level: "info".into(), otlp_url: None, trace_ratio: 1.0, export_interval: Duration::from_secs(10) }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ListedWorkload {
    uri: String,
    role: String,
    tenants: Vec<String>,
}

pub(crate) fn load<T: DeserializeOwned>(file: &Path) -> Result<T> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let config = Config::builder()
        .add_source(File::from_str(&text, FileFormat::Toml))
        .add_source(Environment::with_prefix("CUSTODY").separator("__"))
        .build();
    config.and_then(Config::try_deserialize).map_err(|error| anyhow!("{}: {error}", file.display()))
}

/// The workloads by SPIFFE URI.
pub(crate) fn workloads(listed: &[ListedWorkload]) -> Result<HashMap<String, Arc<Workload>>> {
    ensure!(!listed.is_empty(), "workloads is empty, so nobody could call");
    let mut workloads = HashMap::new();
    for (index, listed) in listed.iter().enumerate() {
        let workload = Arc::new(listed.check(&format!("workloads[{index}]"))?);
        ensure!(workloads.insert(listed.uri.clone(), workload).is_none(), "workloads[{index}].uri is listed twice");
    }
    Ok(workloads)
}

impl ListedWorkload {
    fn check(&self, setting: &str) -> Result<Workload> {
        ensure!(self.uri.starts_with("spiffe://"), "{setting}.uri must start with spiffe://");
        let roles = || (1..).map_while(|number| Role::try_from(number).ok());
        let role = roles().find(|role| role.name() == self.role).with_context(|| {
            format!("{setting}.role must be one of {}", roles().map(Role::name).collect::<Vec<_>>().join(", "))
        })?;
        let field = format!("{setting}.tenants");
        let tenants = if self.tenants == ["*"] {
            None
        } else {
            let external = matches!(role, Role::Gateway | Role::Worker | Role::Operator);
            ensure!(external, "{field} must be [\"*\"]: the fleet's own services serve every tenant");
            ensure!(!self.tenants.is_empty(), "{field} must list tenants, or be [\"*\"] for all");
            Some(self.tenants.iter().map(|name| TenantName::parse(&field, name)).collect::<Result<_, _>>()?)
        };
        Ok(Workload { id: Uuid::new_v5(&Uuid::NAMESPACE_URL, self.uri.as_bytes()), role, tenants })
    }
}
