//! The object store: a folder, S3, GCS or Azure.

use std::{collections::HashMap, fs, io, ops::Range, path::PathBuf, str::FromStr, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail};
use custody_runtime::{Error, Reason, Result, background::Job};
use object_store::{
    Certificate, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig, aws::AmazonS3Builder,
    azure::MicrosoftAzureBuilder, gcp::GoogleCloudStorageBuilder, local::LocalFileSystem, path::Path,
    prefix::PrefixStore,
};
use serde::Deserialize;
use tokio::sync::watch;
use url::Url;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: Url,
    /// A PEM file of further authorities to trust.
    ca: Option<PathBuf>,
    /// As the object_store crate names them.
    #[serde(default)]
    options: HashMap<String, String>,
    /// A TOML file of the options that are secret.
    credentials: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Objects {
    store: Arc<dyn ObjectStore>,
    folder: Option<PathBuf>,
}

impl Objects {
    pub fn open(settings: &Settings) -> anyhow::Result<Self> {
        // The three builders have the same methods, and no trait in common.
        macro_rules! bucket {
            ($builder:ty) => {{
                let retry =
                    RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(60), ..Default::default() };
                let builder = <$builder>::from_env().with_client_options(settings.client()?).with_retry(retry);
                let builder = settings.configure(builder.with_url(settings.url.as_str()), <$builder>::with_config)?;
                let store = builder.build().context("service.objects cannot be used")?;
                Arc::new(PrefixStore::new(store, Path::from_url_path(settings.url.path())?))
            }};
        }
        let mut folder = None;
        let store: Arc<dyn ObjectStore> = match settings.url.scheme() {
            "s3" => bucket!(AmazonS3Builder),
            "gs" => bucket!(GoogleCloudStorageBuilder),
            "az" => bucket!(MicrosoftAzureBuilder),
            "file" => {
                let path = settings.url.to_file_path().ok().filter(|path| path.is_dir());
                let path = folder.insert(path.context("service.objects.url must name a folder that exists")?);
                Arc::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true).with_automatic_cleanup(true))
            }
            _ => bail!("service.objects.url must start with file://, s3://, gs:// or az://"),
        };
        Ok(Self { store, folder })
    }

    /// The object is durable once this returns.
    pub async fn put(&self, key: &Path, bytes: Vec<u8>) -> Result<()> {
        self.store.put(key, bytes.into()).await.map(drop).map_err(unavailable)
    }

    /// `None` for a range that the object does not have, because it is missing or too short.
    pub async fn read(&self, key: &Path, ranges: &[Range<u64>]) -> Result<Vec<Option<Vec<u8>>>> {
        let length = match self.read_below(key, ranges, u64::MAX).await {
            Ok(pieces) => return Ok(pieces),
            Err(_) => match self.store.head(key).await {
                Ok(found) => found.size,
                Err(object_store::Error::NotFound { .. }) => return Ok(vec![None; ranges.len()]),
                Err(error) => return Err(unavailable(error)),
            },
        };
        self.read_below(key, ranges, length).await.map_err(unavailable)
    }

    async fn read_below(
        &self,
        key: &Path,
        ranges: &[Range<u64>],
        length: u64,
    ) -> object_store::Result<Vec<Option<Vec<u8>>>> {
        let present: Vec<_> = ranges.iter().filter(|range| range.end <= length).cloned().collect();
        let mut pieces = self.store.get_ranges(key, &present).await?.into_iter();
        // A copy, since a slice would keep the gaps between the ranges in memory too.
        Ok(ranges.iter().map(|range| (range.end <= length).then(|| Some(pieces.next()?.to_vec()))?).collect())
    }

    /// Succeeds if it is already gone.
    pub async fn remove(&self, key: &Path) -> Result<()> {
        // A put that was killed leaves this file, which the store itself neither lists nor deletes.
        if let Some(folder) = &self.folder
            && let Err(error) = tokio::fs::remove_file(folder.join(format!("{key}#1"))).await
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(unavailable(error));
        }
        match self.store.delete(key).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(unavailable(error)),
        }
    }
}

impl Settings {
    fn client(&self) -> anyhow::Result<ClientOptions> {
        // The time covers a whole request, which is one pack at most, and never waits on a caller.
        let client = ClientOptions::new().with_timeout(Duration::from_secs(120));
        let Some(path) = &self.ca else { return Ok(client) };
        let pem = fs::read(path).with_context(|| format!("service.objects.ca: cannot read {}", path.display()))?;
        let authorities = Certificate::from_pem_bundle(&pem).context("service.objects.ca is not PEM")?;
        Ok(authorities.into_iter().fold(client, ClientOptions::with_root_certificate))
    }

    fn configure<B, K: FromStr>(&self, builder: B, set: fn(B, K, String) -> B) -> anyhow::Result<B> {
        let mut options = self.options.clone();
        if let Some(path) = &self.credentials {
            let text = fs::read_to_string(path)
                .with_context(|| format!("service.objects.credentials: cannot read {}", path.display()))?;
            // The parser's own message would quote the file.
            let secret: Option<HashMap<String, String>> = toml::from_str(&text).ok();
            options.extend(secret.context("service.objects.credentials must be a TOML file of strings")?);
        }
        options.into_iter().try_fold(builder, |builder, (name, value)| {
            let key = name.parse().map_err(|_| anyhow!("service.objects: this kind of store has no option {name}"))?;
            Ok(set(builder, key, value))
        })
    }
}

/// A store's message holds addresses and keys, which are ids, and nothing of what is stored.
fn unavailable(error: impl std::fmt::Display) -> Error {
    tracing::warn!(cause = %error, "the object store is unavailable");
    Error::new(Reason::StoreUnavailable, "the object store is unavailable; send the same request again")
}

/// Keeps the service's readiness in step with the object store.
pub struct Probe {
    pub objects: Objects,
    pub answers: watch::Sender<bool>,
}

impl Job for Probe {
    const NAME: &'static str = "object store probe";

    async fn round(&mut self) -> Result<()> {
        // Unlike a read of a missing key, a list fails if the bucket itself is missing.
        let nothing = Path::from("snapshots/probe");
        let list = self.objects.store.list_with_delimiter(Some(&nothing));
        let listed = tokio::time::timeout(Duration::from_secs(5), list).await;
        let outcome = listed.map_err(unavailable).and_then(|listed| listed.map_err(unavailable));
        self.answers.send_replace(outcome.is_ok() && self.objects.folder.as_ref().is_none_or(|path| path.is_dir()));
        outcome?;
        tokio::time::sleep(Duration::from_secs(5)).await;
        Ok(())
    }
}
