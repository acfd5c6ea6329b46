//! The chart's profiles, and the `helm` command.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    json::Object,
    tools::{command, installed, run, source},
};

pub const NAMESPACE: &str = "fleet";
pub const SERVICES: [&str; 5] = ["audit", "credential-broker", "journal", "retrieval", "sandbox-snapshot"];

/// One of the chart's values files, and changes over it.
#[derive(Clone)]
pub struct Values {
    profile: &'static str,
    changes: Vec<Value>,
}

impl Values {
    pub fn of(profile: &'static str) -> Self {
        Self { profile, changes: Vec::new() }
    }

    /// Production, with the other choice wherever there is one.
    pub fn managed() -> Self {
        Self::of("production").with(json!({
            "image": { "registry": "images.example.internal:5000/team", "pullSecrets": ["pull"] },
            "certificates": { "source": "secrets", "caConfigMap": "trust" },
            "clients": { "agent": { "uri": "spiffe://example.org/agent", "tenants": ["acme"] } },
            "database": { "passwordSecret": "roles", "pgbouncer": { "host": "pool.example.internal" } },
            "valkey": { "url": "rediss://journal@valkey.example.internal", "passwordSecret": "valkey" },
            "objects": { "credentialsSecret": "" },
            "vault": { "login": "kubernetes" },
            "console": { "enabled": false },
            "defaults": { "maxUnavailable": "25%", "nodeSelector": { "pool": "data" }, "podLabels": { "team": "ai" } },
            "services": { "sandbox-snapshot": { "serviceAccountAnnotations": { "example.org/role": "snapshots" } } },
        }))
    }

    pub fn all() -> [Self; 3] {
        [Self::of("evaluation"), Self::of("production"), Self::managed()]
    }

    pub fn with(mut self, changes: Value) -> Self {
        self.changes.push(changes);
        self
    }

    pub async fn render(&self) -> Result<Manifests> {
        let text = Helm::offline()?.chart("template custody", self).await?;
        Ok(Manifests(serde_saphyr::from_multiple(&text)?))
    }
}

pub struct Manifests(pub Vec<Value>);

impl Manifests {
    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    pub fn get(&self, kind: &str, name: &str) -> Result<&Value> {
        self.all(kind).find(|object| object.name() == name).with_context(|| format!("there is no {kind} {name}"))
    }

    pub fn pods(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter_map(Object::pod)
    }

    pub fn pod(&self, component: &str) -> Result<&Value> {
        self.pods().find(|pod| pod.component() == component).with_context(|| format!("there is no pod {component}"))
    }

    /// `identity` is a service, or its schema's owner.
    pub fn settings(&self, identity: &str) -> Result<Value> {
        let component = identity.strip_suffix("-owner").map_or(identity.into(), |service| format!("migrate-{service}"));
        Ok(toml::from_str(self.pod(&component)?["metadata"]["annotations"]["custody/settings"].text())?)
    }
}

pub struct Helm {
    home: TempDir,
    namespace: String,
}

impl Helm {
    /// For the commands that need no cluster.
    pub fn offline() -> Result<Self> {
        Self::new("", NAMESPACE)
    }

    pub fn new(kubeconfig: &str, namespace: &str) -> Result<Self> {
        let home = tempfile::tempdir()?;
        fs::write(home.path().join("kubeconfig"), kubeconfig)?;
        Ok(Self { home, namespace: namespace.into() })
    }

    pub async fn run(&self, line: &str) -> Result<String> {
        run(&mut self.command(line).await?).await
    }

    /// For a command that takes the chart and values.
    pub async fn chart(&self, line: &str, values: &Values) -> Result<String> {
        let chart = source("helm/custody");
        let mut helm = self.command(line).await?;
        helm.arg(&chart).arg("--values").arg(chart.join(Path::new(values.profile).with_extension("yaml")));
        for (index, changes) in values.changes.iter().enumerate() {
            let file = self.home.path().join(format!("{index}.json"));
            fs::write(&file, changes.to_string())?;
            helm.arg("--values").arg(file);
        }
        run(&mut helm).await
    }

    async fn command(&self, line: &str) -> Result<tokio::process::Command> {
        let mut helm = command(installed("helm").await?);
        helm.env("HOME", self.home.path()).env("KUBECONFIG", self.home.path().join("kubeconfig"));
        helm.args(["--namespace", &self.namespace]).args(line.split(' '));
        Ok(helm)
    }
}
