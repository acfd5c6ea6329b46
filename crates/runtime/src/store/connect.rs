//! How a service reaches PostgreSQL.

use std::{io, num::NonZeroU32, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use custody_tls::Files;
use rustls::ClientConfig;
use serde::Deserialize;
use sqlx::{
    ConnectOptions, PgConnection, Row,
    postgres::{PgConnectOptions, PgSslMode},
};
use tokio::time::{Instant, timeout};

use super::tunnel;
use crate::{
    Role,
    process::tls::{Login, Proof, Tls},
};

pub(super) const LOGIN_PATIENCE: Duration = Duration::from_secs(10);
/// The timeout of one attempt to reach the database at start-up.
const TRY_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Database {
    url: String,
    ca: Option<PathBuf>,
    #[serde(default)]
    verify: Verify,
    password_file: Option<PathBuf>,
    #[serde(default)]
    pub allow_fsync_off: bool,
    #[serde(default = "default_connections")]
    pub connections: NonZeroU32,
    #[serde(default)]
    pub transaction_pooling: bool,
    #[serde(default, with = "humantime_serde")]
    wait: Duration,
}

/// What the server's certificate must prove.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verify {
    /// That a trusted authority issued it, and that it holds the server's name.
    #[default]
    Full,
    /// Only that `database.ca` issued it. The name is not checked.
    Ca,
}

/// All that it takes to open a connection.
pub(crate) struct Server {
    options: PgConnectOptions,
    /// The TLS settings for connecting through `tunnel`. Set only for `Verify::Ca`.
    tunnel: Option<Arc<ClientConfig>>,
}

impl Server {
    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        in_time(self.log_in()).await
    }

    /// Connects, and fails if the server is a standby or the database is read-only.
    pub async fn connect_to_write(&self) -> sqlx::Result<PgConnection> {
        in_time(async {
            let mut connection = self.log_in().await?;
            check_writable(&mut connection).await.map(|()| connection)
        })
        .await
    }

    async fn log_in(&self) -> sqlx::Result<PgConnection> {
        match &self.tunnel {
            Some(tls) => tunnel::connect(&self.options, tls.clone()).await,
            None => self.options.connect().await,
        }
    }
}

async fn in_time(login: impl Future<Output = sqlx::Result<PgConnection>>) -> sqlx::Result<PgConnection> {
    timeout(LOGIN_PATIENCE, login).await.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "no answer"))?
}

/// Fails if the server is read-only. It takes one round trip, so it needs no transaction even behind a pooler.
pub(super) async fn check_writable(connection: &mut PgConnection) -> sqlx::Result<()> {
    let shown = sqlx::raw_sql("SHOW transaction_read_only").fetch_one(connection).await?;
    match shown.try_get(0)? {
        "off" => Ok(()),
        _ => Err(io::Error::from(io::ErrorKind::ReadOnlyFilesystem).into()),
    }
}

fn default_connections() -> NonZeroU32 {
    const { NonZeroU32::new(16).unwrap() }
}

impl Database {
    /// Builds the connection settings. Parameters in the URL cannot weaken the check of the server's certificate.
    pub fn server(&self, files: &mut Files, tls: Option<&Tls>, service: Role) -> Result<Server> {
        // Without a check of the name, the fleet's authority is not enough: every workload has a certificate from it,
        // and could pose as the database.
        let has_own_authority = self.verify == Verify::Full || self.ca.is_some();
        ensure!(has_own_authority, "database.verify = \"ca\" needs database.ca, an authority for this server alone");
        let url: http::Uri = self.url.parse().ok().context("database.url is not a URL")?;
        ensure!(
            matches!(url.scheme_str(), Some("postgres" | "postgresql")),
            "database.url must start with postgres://"
        );
        let user = url.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
        let has_password = user.is_some_and(|(user, _)| user.contains(':')) || self.url.contains("password=");
        ensure!(!has_password, "database.url must hold no password; put it in database.password_file");
        let options: PgConnectOptions = self.url.parse().context("database.url is not a PostgreSQL URL")?;

        let Login { ca, proof } =
            Login::read(files, tls, "database", self.ca.as_deref(), self.password_file.as_deref())?;
        let own = if let Proof::Certificate(own) = &proof { Some(&**own) } else { None };
        let tunnel = (self.verify == Verify::Ca).then(|| custody_tls::client_for_any_name(&ca, own).map(Arc::new));
        let options = match proof {
            Proof::Password(password) => options.password(&password),
            Proof::Certificate(own) => {
                options.ssl_client_cert_from_pem(&own.certificate_pem).ssl_client_key_from_pem(&*own.key_pem)
            }
        };
        // A named statement would stay behind on a server connection that the pooler gives to another client.
        let options = if self.transaction_pooling { options.statement_cache_capacity(0) } else { options };
        let options = options
            .ssl_mode(PgSslMode::VerifyFull)
            .ssl_root_cert_from_pem(ca)
            // PgBouncer refuses this parameter, and it has no bearing on binary results.
            .extra_float_digits(None)
            .application_name(&format!("custody-{}", service.name()))
            .disable_statement_logging();
        Ok(Server { options, tunnel: tunnel.transpose()? })
    }

    /// Retries `attempt` until it succeeds or `database.wait` has passed. Calls `tell` whenever the error changes.
    pub async fn patiently<T>(&self, attempt: impl AsyncFn() -> Result<T>, tell: impl Fn(&str)) -> Result<T> {
        let started = Instant::now();
        let mut told = String::new();
        loop {
            let cause = match timeout(TRY_PATIENCE, attempt()).await.context("database.url: no answer").flatten() {
                Err(error) if started.elapsed() < self.wait => format!("{error:#}"),
                outcome => return outcome,
            };
            if cause != told {
                tell(&cause);
                told = cause;
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}
