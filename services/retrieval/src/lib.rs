//! Retrieval holds agents' memories, and a search index that is built from them and from the journal. It also holds
//! what carries a project's work from one agent to the next.

mod continuity;
mod counters;
mod diagnose;
mod embedding;
mod feed;
mod hot;
mod index;
mod kept;
mod lifecycle;
mod memory;
mod readable;
mod recovery;
mod rescan;
mod search;

use std::{ffi::OsString, process::ExitCode, sync::Arc, time::Duration};

use anyhow::ensure;
use custody_proto::retrieval::v1::{
    context_cache_service_server::ContextCacheServiceServer, continuity_service_server::ContinuityServiceServer,
    curation_service_server::CurationServiceServer, experience_service_server::ExperienceServiceServer,
    index_service_server::IndexServiceServer, memory_service_server::MemoryServiceServer,
    rescan_service_server::RescanServiceServer, search_service_server::SearchServiceServer,
};
use custody_runtime::{
    CancellationToken, Context, Role, Service, Wired,
    input::{limits::Limits, redaction::Remote},
    peers::{journal::Journal, peer::Peer},
    store::Db,
};
use serde::Deserialize;
use tokio::sync::Notify;

use crate::embedding::Models;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    /// The fleet's own embedding model. If it is not set, search is by keyword only, unless the tenant has a provider.
    model: Option<embedding::Settings>,
    documents: index::Parsing,
    vectors: Tuning,
    index: Index,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Index {
    /// The most memory that the hot index takes.
    cache_bytes: usize,
}

impl Default for Index {
    fn default() -> Self {
        Self { cache_bytes: 1 << 30 }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tuning {
    #[serde(with = "humantime_serde")]
    provider_timeout: Duration,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { provider_timeout: Duration::from_secs(30) }
    }
}

#[derive(Clone)]
struct Retrieval {
    db: Db,
    limits: Arc<Limits>,
    tuning: Tuning,
    journal: Journal,
    feed: feed::IndexFeed,
    broker: Option<Peer>,
    redaction: Remote,
    models: Models,
    hot: hot::Hot,
    recalls: memory::Recalls,
    /// Notified whenever this replica has added to the index.
    progress: Arc<Notify>,
    /// Notified whenever a caller waits for the index.
    hurry: Arc<Notify>,
    shutdown: CancellationToken,
}

/// Runs `migrate` or `serve`. `arguments` come after the program's name. No thread may have been started.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    if arguments == [index::PARSE_COMMAND] {
        return custody_extract::child_main();
    }
    let migrations = sqlx::migrate!("../../migrations/retrieval");
    custody_runtime::main(
        Service {
            role: Role::Retrieval,
            migrations,
            counters: counters::ALL,
            consumers: &[
                index::BEHIND.consumer,
                index::REPACKS.consumer,
                memory::REBUILDS.consumer,
                recovery::SCOPES.consumer,
            ],
            wire,
        },
        arguments,
    )
}

fn wire(context: &Context, Settings { model, documents, vectors, index }: Settings) -> anyhow::Result<Wired> {
    documents.check()?;
    let is_short = !vectors.provider_timeout.is_zero() && vectors.provider_timeout <= Duration::from_secs(600);
    ensure!(is_short, "service.vectors.provider_timeout must be more than zero and at most 10m");
    let retrieval = Retrieval {
        db: context.db.clone(),
        limits: context.limits.clone(),
        tuning: vectors,
        journal: Journal::new(context)?,
        feed: feed::IndexFeed::new(context.journal()?),
        broker: context.broker.clone(),
        redaction: Remote::new(context.journal()?),
        models: model.as_ref().map(Models::load).transpose()?.unwrap_or_default(),
        hot: hot::Hot::new(index.cache_bytes),
        recalls: memory::Recalls::new(context.db.clone()),
        progress: Arc::default(),
        hurry: Arc::default(),
        shutdown: context.shutdown.clone(),
    };
    context.spawn(index::Indexer::new(retrieval.clone()));
    for _ in 0..documents.parsers {
        context.spawn(index::Documents { retrieval: retrieval.clone(), parsing: documents });
    }
    index::Embedder::all(&retrieval).into_iter().for_each(|embedder| context.serve_queue(embedder));
    match retrieval.models.passages.clone() {
        Some(encoder) => context.spawn(index::Sweep { db: context.db.clone(), encoder, setbacks: Default::default() }),
        None => tracing::warn!("service.model is not set, so search is by keyword only"),
    }
    context.spawn(hot::Keeper::new(retrieval.hot.clone(), context.db.clone()));
    context.serve_queue(index::Repacker(retrieval.clone()));
    context.serve_queue(memory::Rebuilder(retrieval.clone()));
    context.spawn(retrieval.recalls.clone());
    context.spawn(recovery::Recovery(retrieval.clone()));
    let diagnose = Box::new(diagnose::Examiner { retrieval: retrieval.clone() });
    let routes = custody_runtime::routes!(
        retrieval,
        [
            SearchServiceServer,
            MemoryServiceServer,
            CurationServiceServer,
            ContinuityServiceServer,
            ContextCacheServiceServer,
            ExperienceServiceServer,
            RescanServiceServer,
            IndexServiceServer
        ]
    );
    Ok(Wired { routes, diagnose, steward: Arc::new(retrieval), coordinator: context.coordinator()? })
}
