//! Reads all that Valkey holds.

use std::{fs, path::PathBuf};

use anyhow::Result;
use redis::{AsyncCommands, ClientTlsConfig, TlsCertificates};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Valkey {
    url: String,
    ca: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

impl Valkey {
    /// Gives `visit` each key and its value. A key may come twice.
    pub async fn walk(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let read = |path: &Option<PathBuf>| path.as_ref().map(fs::read).transpose();
        let identity = read(&self.certificate)?.zip(read(&self.key)?);
        let client_tls = identity.map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
        let certificates = TlsCertificates { client_tls, root_cert: read(&self.ca)? };
        let client = redis::Client::build_with_tls(self.url.as_str(), certificates)?;
        let patient = redis::AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let mut connection = client.get_multiplexed_async_connection_with_config(&patient).await?;
        let mut cursor = 0_u64;
        loop {
            let keys: Vec<Vec<u8>>;
            (cursor, keys) =
                redis::cmd("SCAN").arg(cursor).arg(&["COUNT", "1000"]).query_async(&mut connection).await?;
            for key in keys {
                // Custody keeps only strings there.
                let value = connection.get::<_, Option<Vec<u8>>>(&key).await.unwrap_or_default();
                visit(&key, &value.unwrap_or_default());
            }
            if cursor == 0 {
                return Ok(());
            }
        }
    }
}
