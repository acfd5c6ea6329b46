//! MinIO: TLS only, with one user and one bucket.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use object_store::{
    Certificate, ClientOptions,
    aws::{AmazonS3, AmazonS3Builder},
    signer::Signer,
};
use rand::distr::{Alphanumeric, SampleString};
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};

use crate::{
    Process,
    authority::{self, Identity, MINIO_SERVER},
    daemon::{self, Daemon},
    files,
    layout::Layout,
    record::Record,
};

pub(crate) const BUCKET: &str = "custody";
pub(crate) const REGION: &str = "us-east-1";

#[derive(Serialize, Deserialize)]
struct Credentials {
    aws_access_key_id: String,
    aws_secret_access_key: String,
}

impl Credentials {
    fn random() -> Self {
        let word = |length| Alphanumeric.sample_string(&mut rand::rng(), length);
        Self { aws_access_key_id: word(20), aws_secret_access_key: word(40) }
    }

    fn read(path: &Path) -> Result<Self> {
        // Drop the parser's error, which would quote the file and the credentials in it.
        let parsed = toml::from_str(&files::read(path)?).ok();
        parsed.with_context(|| format!("{} is damaged; delete it, and run `custody down` and `up`", path.display()))
    }
}

pub(crate) fn spawn(layout: &Layout, record: &Record, daemon: &mut Daemon) -> Result<()> {
    let path = layout.minio_credentials();
    if !path.exists() {
        files::write(&path, &toml::to_string(&Credentials::random())?)?;
    }
    let credentials = Credentials::read(&path)?;

    // MinIO finds its certificate by these names.
    let home = layout.minio_home();
    let certificates = home.join("certs");
    files::create_private_folder(&certificates)?;
    let Identity { certificate, key, .. } = Identity::named(layout, MINIO_SERVER);
    for (name, source) in [("public.crt", certificate), ("private.key", key)] {
        files::write(&certificates.join(name), &files::read(&source)?)?;
    }
    files::create_private_folder(&layout.minio_data())?;

    let mut server = daemon::command(record.minio.as_ref().context("this fleet has no MinIO")?);
    // `--quiet` keeps MinIO's greeting, which can hold the credentials, out of the log.
    server.args(["server", "--quiet", "--address", &record.address(Process::Minio).to_string()]);
    // The data folder is given as `.`, because MinIO would read braces in its path as a pattern.
    server.arg("--certs-dir").arg(certificates).arg(".").current_dir(layout.minio_data());
    server.env("HOME", home).envs(["MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"].map(|name| (name, "off")));
    server.env("MINIO_ROOT_USER", credentials.aws_access_key_id);
    server.env("MINIO_ROOT_PASSWORD", credentials.aws_secret_access_key);
    daemon.spawn(server)
}

/// Checks MinIO by asking it to create the bucket, so the probe passes only once the bucket is there.
pub(crate) async fn probe(layout: &Layout, record: &Record) -> Result<()> {
    let url = bucket(layout, record)?.signed_url(Method::PUT, &"".into(), Duration::from_secs(60)).await?;
    let client = authority::https_client(layout)?;
    // The URL is signed, so it stays out of messages.
    let status = client.put(url).body("").send().await.map_err(reqwest::Error::without_url)?.status();
    ensure!(matches!(status, StatusCode::OK | StatusCode::CONFLICT), "it answers {status} when asked for the bucket");
    Ok(())
}

/// Returns a client for the bucket. It is given its endpoint and credentials, so it never asks a cloud's metadata
/// address.
pub(crate) fn bucket(layout: &Layout, record: &Record) -> Result<AmazonS3> {
    let credentials = Credentials::read(&layout.minio_credentials())?;
    let endpoint = record.url(Process::Minio);
    let options = ClientOptions::new()
        .with_no_system_certificates(true)
        .with_root_certificate(Certificate::from_pem(ca(layout)?.as_bytes())?)
        // Naming a proxy that is never used is the only way to ignore the one in the environment.
        .with_proxy_url(&endpoint)
        .with_proxy_excludes("127.0.0.1");
    let builder = AmazonS3Builder::new()
        .with_client_options(options)
        .with_endpoint(endpoint)
        .with_region(REGION)
        .with_bucket_name(BUCKET)
        .with_access_key_id(credentials.aws_access_key_id)
        .with_secret_access_key(credentials.aws_secret_access_key);
    Ok(builder.build()?)
}

fn ca(layout: &Layout) -> Result<String> {
    files::read(&Identity::named(layout, MINIO_SERVER).ca)
}
