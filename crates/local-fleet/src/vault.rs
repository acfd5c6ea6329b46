//! Vault: TLS only, with one KV mount that the broker reaches by its certificate.

use anyhow::{Context, Result, ensure};
use reqwest::{Client, Method};
use serde_json::{Value, json};

use crate::{
    Process, Service,
    authority::{self, Identity, VAULT_SERVER},
    daemon::{self, Daemon},
    files,
    layout::Layout,
    record::Record,
};

/// The broker's policy, with no more than it needs. The broker cannot list secrets, so it finds only those that its own
/// rows name.
const POLICY: &str = r#"
path "secret/data/custody/*" { capabilities = ["create", "update", "read"] }
path "secret/metadata/custody/*" { capabilities = ["create", "update", "delete"] }
"#;

pub(crate) fn spawn(layout: &Layout, record: &Record, daemon: &mut Daemon) -> Result<()> {
    files::create_private_folder(&layout.vault_data())?;
    // The paths are relative, so the name of the fleet's folder needs no quoting.
    let settings = json!({
        "disable_mlock": true,
        "disable_clustering": true,
        "api_addr": record.url(Process::Vault),
        "storage": { "file": { "path": "vault" } },
        "listener": { "tcp": {
            "address": record.address(Process::Vault).to_string(),
            "tls_cert_file": format!("tls/{VAULT_SERVER}.crt"),
            "tls_key_file": format!("tls/{VAULT_SERVER}.key"),
        } },
    });
    files::write(&layout.root().join("settings/vault.json"), &settings.to_string())?;
    let mut server = daemon::command(record.vault.as_ref().context("this fleet has no Vault")?);
    server.args(["server", "-config=settings/vault.json"]).current_dir(layout.root());
    server.env("HOME", layout.vault_data());
    daemon.spawn(server)
}

/// Initializes, unseals and configures Vault, as far as that is still to do. So the probe passes only once the broker
/// can log in.
pub(crate) async fn probe(layout: &Layout, record: &Record) -> Result<()> {
    let stranger = VaultRoot::with_token(layout, record, "")?;
    let status = stranger.call(Method::GET, "sys/seal-status", Value::Null).await?;
    if status["initialized"] != true {
        let keys = stranger.call(Method::PUT, "sys/init", json!({ "secret_shares": 1, "secret_threshold": 1 })).await?;
        files::write(&layout.vault_keys(), &keys.to_string())?;
    }
    if status["sealed"] != false {
        stranger.call(Method::PUT, "sys/unseal", json!({ "key": keys(layout)?["keys"][0] })).await?;
    }
    let root = VaultRoot::open(layout, record)?;
    let mounts = [
        ("sys/mounts", "secret", json!({ "type": "kv", "options": { "version": "2" } })),
        ("sys/auth", "cert", json!({ "type": "cert" })),
    ];
    for (table, name, mount) in mounts {
        if root.call(Method::GET, table, Value::Null).await?["data"][format!("{name}/")].is_null() {
            root.call(Method::POST, &format!("{table}/{name}"), mount).await?;
        }
    }
    root.call(Method::PUT, "sys/policies/acl/custody", json!({ "policy": POLICY })).await?;
    let broker = Service::CredentialBroker.name();
    let login = json!({
        "certificate": files::read(&Identity::named(layout, broker).ca)?,
        "allowed_uri_sans": [authority::uri(broker)],
        "token_policies": ["custody"],
        "token_ttl": "1h",
    });
    root.call(Method::POST, "auth/cert/certs/custody", login).await?;
    // A new mount refuses every request for a moment, so check that it answers.
    root.call(Method::GET, "secret/config", Value::Null).await.map(drop)
}

fn keys(layout: &Layout) -> Result<Value> {
    let path = layout.vault_keys();
    files::read(&path)?.parse().ok().with_context(|| format!("{} is damaged", path.display()))
}

/// Calls Vault's HTTP API as its root.
pub struct VaultRoot {
    client: Client,
    url: String,
    token: String,
}

impl VaultRoot {
    pub(crate) fn open(layout: &Layout, record: &Record) -> Result<Self> {
        Self::with_token(layout, record, keys(layout)?["root_token"].as_str().unwrap_or_default())
    }

    fn with_token(layout: &Layout, record: &Record, token: &str) -> Result<Self> {
        Ok(Self { client: authority::https_client(layout)?, url: record.url(Process::Vault), token: token.into() })
    }

    /// Calls `/v1/<path>`. Returns null if the answer is empty, or if nothing is at that path.
    pub async fn call(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        let request = self.client.request(method, format!("{}/v1/{path}", self.url));
        let response = request.header("x-vault-token", &self.token).body(body.to_string()).send().await?;
        let status = response.status();
        let answer = response.text().await?.parse().unwrap_or(Value::Null);
        ensure!(status.is_success() || status == 404, "Vault answers {status} for {path}: {}", answer["errors"]);
        Ok(if status == 404 { Value::Null } else { answer })
    }
}
