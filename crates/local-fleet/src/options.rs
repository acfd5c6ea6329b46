//! What a caller can choose about a fleet.

use std::{collections::HashSet, path::PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use crate::{Service, authority};

#[derive(Clone, Debug)]
pub struct Options {
    /// The path of a program that runs `service <name> migrate` and `service <name> serve`.
    pub program: PathBuf,
    /// Whether to install the models. Without them, search is by keyword.
    pub model: bool,
    /// An embedding model to use in place of the usual one: a folder, or a repository of Hugging Face. The fleet
    /// remembers the choice.
    pub chosen_model: Option<String>,
    /// Whether to keep objects in MinIO instead of a folder. A fleet that once had this keeps it.
    pub s3: bool,
    /// Whether to run Vault, for the broker's remembered secrets. A fleet that once had this keeps it.
    pub vault: bool,
    /// If not empty, it replaces the broker's `service.egress.origins`.
    pub origins: Vec<String>,
    /// Callers besides the services, `gateway`, `worker` and `operator`.
    pub workloads: Vec<Workload>,
    /// Replaces `overrides/<service>.toml` for each service that it names.
    pub overrides: Vec<(Service, toml::Table)>,
}

impl Options {
    /// A fleet with the model and a folder for objects, and with no further workloads or overrides.
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self {
            program: program.into(),
            model: true,
            chosen_model: None,
            s3: false,
            vault: false,
            origins: Vec::new(),
            workloads: Vec::new(),
            overrides: Vec::new(),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        ensure!(self.program.is_file(), "there is no program at {}", self.program.display());
        let mut taken: HashSet<String> = authority::standard_names().collect();
        for Workload { name, .. } in &self.workloads {
            authority::check_name(name)?;
            ensure!(taken.insert(name.clone()), "the fleet already has an identity named {name}");
        }
        Ok(())
    }
}

/// A caller that every service lists, with a certificate for `spiffe://custody.local/<name>`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Workload {
    pub name: String,
    /// The role, as the settings spell it: `gateway`, `worker` or `operator`.
    pub role: String,
    /// Names of tenants, or `["*"]` for all.
    pub tenants: Vec<String>,
}

impl Workload {
    pub fn new(name: &str, role: &str, tenants: &[&str]) -> Self {
        Self { name: name.into(), role: role.into(), tenants: tenants.iter().map(|&tenant| tenant.into()).collect() }
    }

    /// Returns the workloads that every fleet has. Each is named after its role.
    pub(crate) fn standard() -> impl Iterator<Item = Workload> {
        let roles = Service::ALL.map(Service::name).into_iter().chain([
            authority::GATEWAY,
            authority::WORKER,
            authority::OPERATOR,
        ]);
        roles.map(|role| Self::new(role, role, &["*"]))
    }
}
