//! A fleet's addresses, and the client certificate to present to it.

use std::{env, path::PathBuf, time::Duration};

use custody_proto::common::v1::Check;
use custody_tls::{Identity, Reloading};
use tonic::transport::{Channel, Endpoint};

use crate::{Error, Result};

/// A fleet's addresses, and the client certificate to present to it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// The journal service's `https://` URL.
    pub journal_url: String,
    /// The retrieval service's `https://` URL.
    pub retrieval_url: String,
    /// The sandbox-snapshot service's `https://` URL.
    pub sandbox_snapshot_url: String,
    /// The audit service's `https://` URL.
    pub audit_url: String,
    /// The credential-broker service's `https://` URL.
    pub credential_broker_url: String,
    /// A PEM file of the authorities that sign the services' certificates.
    pub ca: PathBuf,
    /// A PEM file of this workload's certificate chain.
    pub certificate: PathBuf,
    /// A PEM file of the certificate's private key.
    pub key: PathBuf,
}

impl Config {
    /// Creates a configuration. `urls` are those of journal, retrieval, sandbox-snapshot, audit and credential-broker,
    /// in that order. Nothing is read or checked until a channel is made.
    pub fn new(
        urls: [impl Into<String>; 5],
        ca: impl Into<PathBuf>,
        certificate: impl Into<PathBuf>,
        key: impl Into<PathBuf>,
    ) -> Self {
        let [journal_url, retrieval_url, sandbox_snapshot_url, audit_url, credential_broker_url] = urls.map(Into::into);
        let ca = ca.into();
        let certificate = certificate.into();
        let key = key.into();
        Self {
            journal_url,
            retrieval_url,
            sandbox_snapshot_url,
            audit_url,
            credential_broker_url,
            ca,
            certificate,
            key,
        }
    }

    /// A gateway's configuration, from `CUSTODY_JOURNAL_URL`, `CUSTODY_RETRIEVAL_URL`,
    /// `CUSTODY_SANDBOX_SNAPSHOT_URL`, `CUSTODY_AUDIT_URL`, `CUSTODY_CREDENTIAL_BROKER_URL`, `CUSTODY_CA`,
    /// `CUSTODY_CERT` and `CUSTODY_KEY`.
    pub fn from_env() -> Result<Self> {
        Self::from_env_as("CUSTODY_CERT", "CUSTODY_KEY")
    }

    /// A worker's configuration. It reads the same variables as [`Config::from_env`], but takes the identity from
    /// `CUSTODY_WORKER_CERT` and `CUSTODY_WORKER_KEY`.
    pub fn worker_from_env() -> Result<Self> {
        Self::from_env_as("CUSTODY_WORKER_CERT", "CUSTODY_WORKER_KEY")
    }

    /// An operator's configuration. It reads the same variables as [`Config::from_env`], but takes the identity from
    /// `CUSTODY_OPERATOR_CERT` and `CUSTODY_OPERATOR_KEY`.
    pub fn operator_from_env() -> Result<Self> {
        Self::from_env_as("CUSTODY_OPERATOR_CERT", "CUSTODY_OPERATOR_KEY")
    }

    fn from_env_as(certificate: &str, key: &str) -> Result<Self> {
        Ok(Self::new(
            [
                variable("CUSTODY_JOURNAL_URL")?,
                variable("CUSTODY_RETRIEVAL_URL")?,
                variable("CUSTODY_SANDBOX_SNAPSHOT_URL")?,
                variable("CUSTODY_AUDIT_URL")?,
                variable("CUSTODY_CREDENTIAL_BROKER_URL")?,
            ],
            variable("CUSTODY_CA")?,
            variable(certificate)?,
            variable(key)?,
        ))
    }

    /// A mutual TLS channel to `url` that connects when it is first used. It reads the three files again for each
    /// connection, so they can be replaced while it is in use.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn channel(&self, url: &str) -> Result<Channel> {
        self.tuned_channel(url, |endpoint| endpoint)
    }

    /// Makes a channel for large transfers. Its keep-alive timeout is long, because a ping queues behind an upload's
    /// data, which is slow on a slow link.
    pub(crate) fn bulk_channel(&self, url: &str) -> Result<Channel> {
        self.tuned_channel(url, |endpoint| {
            endpoint.keep_alive_timeout(Duration::from_secs(300)).max_frame_size(256 << 10)
        })
    }

    fn tuned_channel(&self, url: &str, tune: fn(Endpoint) -> Endpoint) -> Result<Channel> {
        let not_a_url = || Error::unusable(format!("{url:?} is not an https:// URL"));
        // Keep-alive pings let an idle watch notice that its replica is gone.
        let endpoint = Endpoint::from_shared(url.to_owned())
            .map_err(|_| not_a_url())?
            .http2_keep_alive_interval(Duration::from_secs(30))
            .keep_alive_timeout(Duration::from_secs(20))
            // This is far more than one stream's window, so that a stream which is not being read blocks no other.
            .initial_connection_window_size(1 << 30);
        custody_tls::channel(tune(endpoint), None, self.identity()?).map_err(|_| not_a_url())
    }

    fn identity(&self) -> Result<Reloading<Identity>> {
        let Self { certificate, key, ca, .. } = self.clone();
        Reloading::new(move |files| {
            Identity::read(files, ("the certificate", &certificate), ("the key", &key), ("the CA certificate", &ca))
        })
        .map_err(|error| Error::unusable(format!("{error:#}")))
    }

    /// Checks how near this workload's certificate, and the authority that issued it, are to their expiry.
    pub fn check_certificates(&self) -> Result<Vec<Check>> {
        Ok(self.identity()?.current().checks().collect())
    }
}

fn variable(name: &str) -> Result<String> {
    env::var(name).ok().filter(|value| !value.is_empty()).ok_or_else(|| {
        Error::unusable(format!("{name} is not set; `custody env` prints the variables for a local fleet"))
    })
}
