//! How a service reaches PostgreSQL.

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use custody_tls::Files;
use serde::Deserialize;
use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use tokio::time::Instant;

use crate::{
    Role,
    tls::{Login, Proof, Tls},
};

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Database {
    url: String,
    ca: Option<PathBuf>,
    password_file: Option<PathBuf>,
    #[serde(default = "default_connections")]
    pub connections: NonZeroU32,
    #[serde(default)]
    pub transaction_pooling: bool,
    #[serde(default, with = "humantime_serde")]
    wait: Duration,
}

fn default_connections() -> NonZeroU32 {
    const { NonZeroU32::new(16).unwrap() }
}

impl Database {
    /// Whatever the URL says, the server must prove its name.
    pub fn options(&self, files: &mut Files, tls: Option<&Tls>, service: Role) -> Result<PgConnectOptions> {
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
        let options = match proof {
            Proof::Password(password) => options.password(&password),
            Proof::Certificate(own) => {
                options.ssl_client_cert_from_pem(&own.certificate_pem).ssl_client_key_from_pem(&*own.key_pem)
            }
        };
        // A named statement would stay behind on a server connection that the pooler gives to another client.
        let options = if self.transaction_pooling { options.statement_cache_capacity(0) } else { options };
        Ok(options
            .ssl_mode(PgSslMode::VerifyFull)
            .ssl_root_cert_from_pem(ca)
            // PgBouncer refuses this parameter, and it has no bearing on binary results.
            .extra_float_digits(None)
            .application_name(&format!("custody-{}", service.name()))
            .disable_statement_logging())
    }

    /// Repeats `attempt` until it succeeds or `database.wait` is over, and tells each new cause.
    pub async fn patiently<T>(&self, attempt: impl AsyncFn() -> Result<T>, tell: impl Fn(&str)) -> Result<T> {
        let (started, mut told) = (Instant::now(), String::new());
        loop {
            let cause = match attempt().await {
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
