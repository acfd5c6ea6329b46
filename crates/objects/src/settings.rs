//! The section `[service.objects]`, and the store that it names.

use std::{collections::HashMap, path::PathBuf, str::FromStr, time::Duration};

use anyhow::{Context as _, anyhow, bail};
use custody_runtime::Files;
use object_store::{
    Certificate, ClientOptions, ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder, local::LocalFileSystem, path::Path, prefix::PrefixStore,
};
use serde::Deserialize;
use url::Url;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    url: Url,
    /// A PEM file of further authorities to trust.
    ca: Option<PathBuf>,
    /// The store's options, under the names that the object_store crate gives them.
    #[serde(default)]
    options: HashMap<String, String>,
    /// A TOML file of the options that are secret.
    credentials: Option<PathBuf>,
    #[serde(skip)]
    section: Option<&'static str>,
}

// The three builders have the same methods, and no trait in common.
macro_rules! builder {
    ($name:ident, $builder:ty, $prefix:literal) => {
        pub(crate) fn $name(&self, files: &mut Files) -> anyhow::Result<$builder> {
            let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(60), ..Default::default() };
            let builder = <$builder>::from_env().with_client_options(self.client(files)?).with_retry(retry);
            let builder = with_variables(builder, $prefix, <$builder>::with_config);
            self.configure(files, builder.with_url(self.url.as_str()), <$builder>::with_config)
        }
    };
}

impl Settings {
    /// Sets the section of the settings that errors will name, in place of `service.objects`.
    pub fn in_section(self, section: &'static str) -> Self {
        Self { section: Some(section), ..self }
    }

    pub(crate) fn section(&self) -> &'static str {
        self.section.unwrap_or("service.objects")
    }

    /// Returns the section's name followed by `more`, for an error message.
    fn named(&self, more: &str) -> String {
        format!("{}{more}", self.section())
    }

    /// Returns the same settings and credentials, with another URL.
    pub fn at(&self, url: Url) -> Self {
        Self { url, ..self.clone() }
    }

    /// Returns the settings for a folder on this machine.
    pub fn of_folder(folder: &std::path::Path) -> anyhow::Result<Self> {
        let url = folder.canonicalize().ok().and_then(|folder| Url::from_file_path(folder).ok());
        let url = url.with_context(|| format!("there is no folder {}", folder.display()))?;
        Ok(Self::of_url(url))
    }

    /// Returns the settings for a URL, with whatever credentials the environment gives.
    pub fn of_url(url: Url) -> Self {
        Self { url, ca: None, options: HashMap::new(), credentials: None, section: None }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Returns whether the two share a bucket or a folder, so that restoring or losing one would affect the other.
    pub fn shares_a_bucket_with(&self, other: &Self) -> bool {
        if let (Some(own), Some(other)) = (self.folder(), other.folder()) {
            return own.starts_with(&other) || other.starts_with(&own);
        }
        let endpoint =
            |one: &Self| one.options.iter().find(|(name, _)| name.ends_with("endpoint")).map(|(_, url)| url.clone());
        (self.url.scheme(), self.url.host(), endpoint(self)) == (other.url.scheme(), other.url.host(), endpoint(other))
    }

    /// Whether a key names the same object in both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.path_to(other).is_some_and(|path| path.is_empty())
    }

    /// Returns the path from this store's root to the other's, if the other is inside this one.
    pub fn path_to(&self, other: &Self) -> Option<Vec<String>> {
        let path =
            |one: &Self| one.folder().and_then(|folder| Path::from_filesystem_path(folder).ok()).or(one.prefix().ok());
        let own = path(self)?;
        let others = path(other)?;
        let is_same_store = self.folder().is_some() && other.folder().is_some() || self.shares_a_bucket_with(other);
        Some(others.prefix_match(&own).filter(|_| is_same_store)?.map(|part| part.as_ref().to_owned()).collect())
    }

    pub(crate) fn folder(&self) -> Option<PathBuf> {
        self.url.to_file_path().ok().filter(|_| self.url.scheme() == "file")
    }

    pub fn open(&self, files: &mut Files) -> anyhow::Result<Box<dyn ObjectStore>> {
        macro_rules! bucket {
            ($builder:expr) => {{
                let store = $builder.build().context(self.named(" cannot be used"))?;
                Box::new(PrefixStore::new(store, self.prefix()?))
            }};
        }
        Ok(match self.url.scheme() {
            "s3" => bucket!(self.s3(files)?),
            "gs" => bucket!(self.google(files)?),
            "az" => bucket!(self.azure(files)?),
            "file" => {
                let path = self.folder().filter(|path| path.is_dir());
                let path = path.context(self.named(".url must name a folder that exists"))?;
                Box::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true).with_automatic_cleanup(true))
            }
            _ => bail!(self.named(".url must start with file://, s3://, gs:// or az://")),
        })
    }

    builder!(s3, AmazonS3Builder, "AWS_");
    builder!(google, GoogleCloudStorageBuilder, "GOOGLE_");
    builder!(azure, MicrosoftAzureBuilder, "AZURE_");

    /// Returns the prefix of every key in the bucket.
    pub(crate) fn prefix(&self) -> anyhow::Result<Path> {
        Ok(Path::from_url_path(self.url.path())?)
    }

    pub(crate) fn client(&self, files: &mut Files) -> anyhow::Result<ClientOptions> {
        // The timeout covers a whole request. That is safe, since a request moves one pack or part at most, and never
        // waits on a caller.
        let client = ClientOptions::new().with_timeout(Duration::from_secs(120));
        let Some(path) = &self.ca else { return Ok(client) };
        let pem = files.read(&self.named(".ca"), path)?;
        let authorities = Certificate::from_pem_bundle(&pem).context(self.named(".ca is not PEM"))?;
        Ok(authorities.into_iter().fold(client, ClientOptions::with_root_certificate))
    }

    fn configure<B, K: FromStr>(&self, files: &mut Files, builder: B, set: fn(B, K, String) -> B) -> anyhow::Result<B> {
        let mut options = self.options.clone();
        if let Some(path) = &self.credentials {
            let text = files.read(&self.named(".credentials"), path)?;
            // Drop the parser's error, which would quote the secret file.
            let secret: Option<HashMap<String, String>> = toml::from_slice(&text).ok();
            options.extend(secret.context(self.named(".credentials must be a TOML file of strings"))?);
        }
        options.into_iter().try_fold(builder, |builder, (name, value)| {
            let key =
                name.parse().map_err(|_| anyhow!("{}{name}", self.named(": this kind of store has no option ")))?;
            Ok(set(builder, key, value))
        })
    }
}

/// Applies the environment variables again, because `with_client_options` discards those that `from_env` read for the
/// HTTP client, such as AWS_PROXY_URL.
fn with_variables<B, K: FromStr>(builder: B, prefix: &str, set: fn(B, K, String) -> B) -> B {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let key = name.to_str().filter(|name| name.starts_with(prefix))?.to_ascii_lowercase().parse().ok()?;
        Some((key, value.into_string().ok()?))
    });
    variables.fold(builder, |builder, (key, value)| set(builder, key, value))
}
