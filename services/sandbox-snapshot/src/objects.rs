//! The object store: a folder, S3, GCS or Azure.

use std::{collections::HashMap, io, ops::Range, path::PathBuf, str::FromStr, time::Duration};

use anyhow::{Context as _, anyhow, bail, ensure};
use custody_runtime::{Context, Error, Files, Reason, Reloading, Result, background::Job};
use object_store::{
    Certificate, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig, aws::AmazonS3Builder,
    azure::MicrosoftAzureBuilder, gcp::GoogleCloudStorageBuilder, local::LocalFileSystem, path::Path,
    prefix::PrefixStore,
};
use serde::Deserialize;
use tokio::sync::watch;
use url::Url;

#[derive(Clone, Deserialize)]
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
    store: Reloading<Box<dyn ObjectStore>>,
    folder: Option<PathBuf>,
}

impl Objects {
    pub fn open(context: &Context, settings: Settings) -> anyhow::Result<Self> {
        let folder = settings.folder();
        Ok(Self { store: context.reloading("service.objects", move |files| settings.open(files))?, folder })
    }

    /// Does all that the service needs of the store. The key is always the same, so an interrupted trial leaves one
    /// small object at most; of two trials at once, either may remove it.
    pub async fn try_out(&self) -> anyhow::Result<()> {
        let (store, key) = (self.store.current(), Path::from("snapshots/probe/trial"));
        store.put(&key, "trial".into()).await.context("cannot write an object")?;
        match store.get_range(&key, 1..4).await {
            Err(object_store::Error::NotFound { .. }) => {}
            read => ensure!(read.context("cannot read an object")? == "ria", "an object came back changed"),
        }
        store.list_with_delimiter(Some(&Path::from("snapshots/probe"))).await.context("cannot list objects")?;
        match store.delete(&key).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            removed => removed.context("cannot remove an object"),
        }
    }

    /// The object is durable once this returns.
    pub async fn put(&self, key: &Path, bytes: Vec<u8>) -> Result<()> {
        self.store.current().put(key, bytes.into()).await.map(drop).map_err(unavailable)
    }

    /// `None` for a range that the object does not have, because it is missing or too short.
    pub async fn read(&self, key: &Path, ranges: &[Range<u64>]) -> Result<Vec<Option<Vec<u8>>>> {
        let length = match self.read_below(key, ranges, u64::MAX).await {
            Ok(pieces) => return Ok(pieces),
            Err(_) => match self.store.current().head(key).await {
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
        let mut pieces = self.store.current().get_ranges(key, &present).await?.into_iter();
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
        match self.store.current().delete(key).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(unavailable(error)),
        }
    }
}

impl Settings {
    fn folder(&self) -> Option<PathBuf> {
        self.url.to_file_path().ok().filter(|_| self.url.scheme() == "file")
    }

    fn open(&self, files: &mut Files) -> anyhow::Result<Box<dyn ObjectStore>> {
        // The three builders have the same methods, and no trait in common.
        macro_rules! bucket {
            ($builder:ty) => {{
                let retry =
                    RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(60), ..Default::default() };
                let builder = <$builder>::from_env().with_client_options(self.client(files)?).with_retry(retry);
                let builder = self.configure(files, builder.with_url(self.url.as_str()), <$builder>::with_config)?;
                let store = builder.build().context("service.objects cannot be used")?;
                Box::new(PrefixStore::new(store, Path::from_url_path(self.url.path())?))
            }};
        }
        Ok(match self.url.scheme() {
            "s3" => bucket!(AmazonS3Builder),
            "gs" => bucket!(GoogleCloudStorageBuilder),
            "az" => bucket!(MicrosoftAzureBuilder),
            "file" => {
                let path = self.folder().filter(|path| path.is_dir());
                let path = path.context("service.objects.url must name a folder that exists")?;
                Box::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true).with_automatic_cleanup(true))
            }
            _ => bail!("service.objects.url must start with file://, s3://, gs:// or az://"),
        })
    }

    fn client(&self, files: &mut Files) -> anyhow::Result<ClientOptions> {
        // The time covers a whole request, which is one pack at most, and never waits on a caller.
        let client = ClientOptions::new().with_timeout(Duration::from_secs(120));
        let Some(path) = &self.ca else { return Ok(client) };
        let pem = files.read("service.objects.ca", path)?;
        let authorities = Certificate::from_pem_bundle(&pem).context("service.objects.ca is not PEM")?;
        Ok(authorities.into_iter().fold(client, ClientOptions::with_root_certificate))
    }

    fn configure<B, K: FromStr>(&self, files: &mut Files, builder: B, set: fn(B, K, String) -> B) -> anyhow::Result<B> {
        let mut options = self.options.clone();
        if let Some(path) = &self.credentials {
            let text = files.read("service.objects.credentials", path)?;
            // The parser's own message would quote the file.
            let secret: Option<HashMap<String, String>> = toml::from_slice(&text).ok();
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
        let store = self.objects.store.current();
        let list = store.list_with_delimiter(Some(&nothing));
        let listed = tokio::time::timeout(Duration::from_secs(5), list).await;
        let outcome = listed.map_err(unavailable).and_then(|listed| listed.map_err(unavailable));
        self.answers.send_replace(outcome.is_ok() && self.objects.folder.as_ref().is_none_or(|path| path.is_dir()));
        outcome?;
        tokio::time::sleep(Duration::from_secs(5)).await;
        Ok(())
    }
}
