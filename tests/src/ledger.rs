//! Helpers for the tests of restores and moves.

use std::fs;

use anyhow::{Context, Result};
use custody_proto::fleet::v1 as fleet;
use object_store::aws::{AwsAuthorizer, AwsCredential};

use crate::{Fleet, Service, eventually};

impl Fleet {
    /// Waits until everything that has happened so far is in the ledger, and the ledger's head includes it.
    pub async fn ledger_is_level(&self) -> Result<()> {
        let waiting =
            Service::ALL.map(|one| format!("SELECT id FROM {}.outbox WHERE consumer = 'ledger'", one.schema()));
        let waiting = waiting.join(" UNION ALL ");
        eventually("the acts are published", async || Ok(self.select(&waiting).await?.is_empty().then_some(())))
            .await?;
        let own = self.select("SELECT ledger_id || ' ' || position FROM journal.installation").await?.remove(0);
        let (id, position) = own.split_once(' ').context("no ledger")?;
        let head = self.dir().join(format!("ledger/ledger/{id}/head"));
        let position = position.parse()?;
        eventually("the head is written", async || {
            let head = <fleet::LedgerHead as prost::Message>::decode(&*fs::read(&head)?)?;
            Ok((head.position >= position).then_some(()))
        })
        .await
    }

    /// Turns versioning on in MinIO's bucket.
    pub async fn keep_versions(&self) -> Result<()> {
        let stores: toml::Table = self.store_settings()?.parse()?;
        let text = |value: &toml::Value| value.as_str().map(String::from).context("not a string");
        let options = &stores["objects"]["options"];
        let objects = &stores["objects"];
        let secrets: toml::Table = fs::read_to_string(text(&objects["credentials"])?)?.parse()?;
        let key_id = text(&secrets["aws_access_key_id"])?;
        let secret_key = text(&secrets["aws_secret_access_key"])?;
        let body = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
        let url = format!("{}/custody?versioning=", text(&options["aws_endpoint"])?);
        let mut request = http::Request::put(&url).body(body.to_owned().into())?;
        let credential = AwsCredential { key_id, secret_key, token: None };
        AwsAuthorizer::new(&credential, "s3", &text(&options["aws_region"])?).try_authorize(&mut request, None)?;
        let authority = reqwest::Certificate::from_pem(&fs::read(text(&objects["ca"])?)?)?;
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build()?;
        client.put(url).headers(request.headers().clone()).body(body).send().await?.error_for_status()?;
        Ok(())
    }
}
