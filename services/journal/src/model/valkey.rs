//! How the journal reaches Valkey, and what it requires of it.

use std::{collections::HashMap, path::PathBuf};

use anyhow::{Context as _, Result, ensure};
use custody_runtime::{
    Context, Reloading,
    observe::diagnostics::{Check, failed, ok, warning},
    process::tls::{Login, Proof},
};
use redis::{
    AsyncConnectionConfig, Client, ClientTlsConfig, IntoConnectionInfo, RedisResult, TlsCertificates, Value,
    aio::MultiplexedConnection,
};
use rustls::RootCertStore;
use serde::Deserialize;

pub const CHECK: &str = "valkey";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: String,
    ca: Option<PathBuf>,
    password_file: Option<PathBuf>,
}

impl Settings {
    pub fn client(self, context: &Context) -> Result<Reloading<Client>> {
        let Self { url, ca, password_file } = self;
        let tls = context.tls.clone();
        // A URL fragment would turn off the check of the server's name.
        ensure!(url.starts_with("rediss://") && !url.contains('#'), "service.valkey.url must be a rediss:// URL");
        let address = url.into_connection_info().ok().context("service.valkey.url is not a URL")?;
        ensure!(
            address.redis_settings().password().is_none(),
            "service.valkey.url must hold no password; put it in service.valkey.password_file"
        );
        context.reloading("service.valkey", move |files| {
            let login = Login::read(files, Some(&tls), "service.valkey", ca.as_deref(), password_file.as_deref())?;
            let mut session = address.redis_settings().clone();
            let mut client_tls = None;
            match login.proof {
                Proof::Password(password) => session = session.set_password(&*password),
                Proof::Certificate(own) => {
                    client_tls =
                        Some(ClientTlsConfig { client_cert: own.certificate_pem, client_key: own.key_pem.to_vec() })
                }
            }
            let certificates = TlsCertificates { client_tls, root_cert: Some(with_public_authorities(login.ca)) };
            Client::build_with_tls(address.clone().set_redis_settings(session), certificates).context("service.valkey")
        })
    }
}

/// Appends the system's public certificate authorities to `own`, as PEM. The client trusts only those that it is given.
fn with_public_authorities(mut own: Vec<u8>) -> Vec<u8> {
    let is_usable = |public: &_| RootCertStore::empty().add(Clone::clone(public)).is_ok();
    for public in rustls_native_certs::load_native_certs().certs.into_iter().filter(is_usable) {
        own.extend(format!("\n{}", pem::encode(&pem::Pem::new("CERTIFICATE", &*public))).bytes());
    }
    own
}

/// Connects with no timeouts, so the caller must set its own. The client's defaults, of a second or less, mistake a
/// busy node for a broken one.
pub async fn connect(client: &Client) -> RedisResult<MultiplexedConnection> {
    let patient = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    client.get_multiplexed_async_connection_with_config(&patient).await
}

/// Returns a failed check if Valkey is in cluster mode, where one member's presence keys would lie on several nodes.
pub async fn examine_mode(connection: &mut MultiplexedConnection) -> Option<Check> {
    // Every Valkey user may send HELLO, which is not true of INFO.
    let hello: HashMap<String, Value> = redis::cmd("HELLO").query_async(connection).await.ok()?;
    let remedy = "use a Valkey with cluster mode off; a primary with replicas behind one address will do";
    (*hello.get("mode")? == Value::BulkString("cluster".into()))
        .then(|| failed(CHECK, "it is in cluster mode, where presence does not work", remedy))
}

/// Checks Valkey's mode, its persistence and whether it carries wake-ups. Fails if Valkey cannot be reached.
pub async fn examine(client: &Client, linked: bool) -> Result<Check> {
    let mut connection = connect(client).await?;
    if let Some(cluster) = examine_mode(&mut connection).await {
        return Ok(cluster);
    }
    redis::cmd("PING").exec_async(&mut connection).await?;
    let asked = redis::cmd("CONFIG").arg(&["GET", "save", "appendonly"]).query_async(&mut connection).await;
    let settings: HashMap<String, String> = asked.unwrap_or_default();
    let remedy = r#"set `save ""` and `appendonly no`, and remove any file that it has saved"#;
    Ok(match (settings.get("save"), settings.get("appendonly")) {
        (Some(save), Some(append)) if !save.is_empty() || append != "no" => failed(CHECK, "persistence is on", remedy),
        _ if !linked => failed(CHECK, "it answers, and carries no wake-ups", "allow the user pub/sub on `custody:*`"),
        (Some(_), Some(_)) => ok(CHECK, "it carries wake-ups, and persistence is off"),
        _ => warning(
            CHECK,
            "it does not say whether persistence is off",
            "allow the user `+config|get`, or see for yourself that snapshots and the append-only file are off",
        ),
    })
}
