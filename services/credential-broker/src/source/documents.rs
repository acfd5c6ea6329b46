//! Fetches documents, and keeps the latest in a cache of bounded size.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use custody_openapi::{DOCUMENT_BYTES, Document};
use custody_runtime::{
    Error, Reason, Result,
    background::{Task, compute},
};
use http::{Method, header};
use moka::{future::Cache, policy::EvictionPolicy};
use reqwest::Request;
use tokio::{io::AsyncReadExt, sync::Semaphore};
use url::Url;
use uuid::Uuid;

use super::{Source, catalog::Catalog};
use crate::{Broker, egress::address, reply, settings::Settings};

const PATIENCE: Duration = Duration::from_secs(20);
const REDIRECTS: usize = 5;

/// A source's id and the time of its refresh.
pub type Key = (Uuid, DateTime<Utc>);

pub struct Documents {
    loaded: Cache<Key, Arc<Catalog>>,
    /// Recent failures, so that not every search waits for a server that is down.
    failed: Cache<Key, Error>,
    /// `fetches` and `parses` bound the memory used by documents that are not yet in the cache.
    fetches: Semaphore,
    pub(super) parses: Semaphore,
}

impl Documents {
    pub fn new(settings: &Settings) -> Self {
        let loaded = Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .max_capacity(settings.document_cache_bytes.into())
            .weigher(|_, catalog: &Arc<Catalog>| catalog.document.memory_bytes().try_into().unwrap_or(u32::MAX))
            .time_to_live(settings.document_lifetime);
        let failed = Cache::builder().max_capacity(10_000).time_to_live(Duration::from_secs(5));
        Self { loaded: loaded.build(), failed: failed.build(), fetches: Semaphore::new(8), parses: Semaphore::new(1) }
    }

    pub(super) async fn keep(&self, source: &Source, catalog: Arc<Catalog>) {
        self.loaded.insert(source.key(), catalog).await;
    }
}

impl Catalog {
    pub(super) fn check_fit(&self, settings: &Settings) -> Result<()> {
        if self.document.memory_bytes() > settings.document_cache_bytes as usize {
            return Err(unreadable("it does not fit in service.document_cache_bytes"));
        }
        Ok(())
    }
}

impl Source {
    pub(super) fn key(&self) -> Key {
        (self.id, self.refresh_time)
    }

    pub(super) async fn catalog(&self, broker: &Broker) -> Result<Arc<Catalog>> {
        if let Some(catalog) = broker.documents.loaded.get(&self.key()).await {
            return Ok(catalog);
        }
        if let Some(error) = broker.documents.failed.get(&self.key()).await {
            return Err(error);
        }
        // The load runs as a task that outlives a caller who gives up, so that a later call finds it done.
        let broker = broker.clone();
        let source = self.clone();
        let load = Task::start(async move {
            let load =
                async { if source.is_mcp { source.stored_tools(&broker).await } else { source.load(&broker).await } };
            let loaded = broker.documents.loaded.try_get_with(source.key(), load).await.map_err(Arc::unwrap_or_clone);
            if let Some(error) = loaded.as_ref().err().filter(|_| !source.is_mcp) {
                broker.documents.failed.insert(source.key(), error.clone()).await;
            }
            loaded
        });
        load.result().await
    }

    /// Fetches and parses the document, without looking in the cache.
    pub(super) async fn load(&self, broker: &Broker) -> Result<Arc<Catalog>> {
        let broker = broker.clone();
        let source = self.clone();
        // The load runs as a task, so that it holds the two semaphores until its work ends, even if the caller gives
        // up.
        let load = Task::start(async move {
            let _fetching = broker.documents.fetches.acquire().await;
            let bytes = tokio::time::timeout(PATIENCE, fetch(&broker, &source.document_url)).await;
            let bytes = bytes.unwrap_or_else(|_| Err(unreadable("its server did not answer in time")))?;
            let _parsing = broker.documents.parses.acquire().await;
            let catalog =
                compute(move || Ok(Catalog::new(&source, Document::parse(&bytes).map_err(unreadable)?))).await?;
            catalog.check_fit(&broker.settings).map(|()| Arc::new(catalog))
        });
        load.result().await
    }
}

/// Fetches a document. It follows redirects, since it sends no credential, and checks each new URL as it did the first.
async fn fetch(broker: &Broker, url: &str) -> Result<Vec<u8>> {
    let explain = |error: Error| if error.reason() == Reason::EgressRefused { error } else { unreadable(error) };
    let mut url = Url::parse(url).map_err(unreadable)?;
    for _ in 0..=REDIRECTS {
        let way = broker.egress.current().way(&url, false)?;
        let response = way.send(Request::new(Method::GET, url.clone()), PATIENCE).await.map_err(explain)?;
        let status = response.status();
        let location = response.headers().get(header::LOCATION);
        if let Some(next) =
            location.filter(|_| status.is_redirection()).and_then(|value| url.join(value.to_str().ok()?).ok())
        {
            url = Some(next)
                .filter(address::is_web)
                .ok_or_else(|| unreadable("its server redirects to what is not a plain web URL"))?;
            continue;
        }
        if !status.is_success() {
            return Err(unreadable(format!("its server answered {status}")));
        }
        // It reads one byte over the limit, so that the parser refuses a document that is too large.
        let mut body = reply::decoded(response).await.map_err(explain)?.take(DOCUMENT_BYTES as u64 + 1);
        let mut bytes = Vec::new();
        body.read_to_end(&mut bytes).await.map_err(|_| unreadable("the reply broke off"))?;
        return Ok(bytes);
    }
    Err(unreadable(format!("its server redirects more than {REDIRECTS} times")))
}

pub(super) fn unreadable(cause: impl std::fmt::Display) -> Error {
    Error::new(Reason::SourceUnreadable, format!("the source's document cannot be read: {cause}"))
}
