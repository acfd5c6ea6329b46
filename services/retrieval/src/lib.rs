//! Retrieval: a search index that is a projection of the journal, and hybrid search over it.

mod counters;
mod diagnose;
mod index;
mod journal;
mod model;
mod search;
mod terms;

use std::{ffi::OsString, process::ExitCode, sync::Arc};

use custody_proto::retrieval::v1::{
    index_service_server::IndexServiceServer, search_service_server::SearchServiceServer,
};
use custody_runtime::{CancellationToken, Context, Role, Service, Wired, limits::Limits, store::Db};
use serde::Deserialize;
use tokio::sync::Notify;
use tonic::service::Routes;

use crate::model::{Encoder, Model};

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// Without it, search is by keyword only.
    model: Option<model::Settings>,
    #[serde(default)]
    documents: index::Parsing,
}

#[derive(Clone)]
struct Retrieval {
    db: Db,
    limits: Arc<Limits>,
    journal: journal::Journal,
    /// For queries. Passages have another, so that a backlog does not delay a search.
    encoder: Option<Encoder>,
    /// Rung whenever this replica has added to the index.
    progress: Arc<Notify>,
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
            consumers: &[index::BEHIND.consumer],
            wire,
        },
        arguments,
    )
}

fn wire(context: &Context, settings: Settings) -> anyhow::Result<Wired> {
    let model = settings.model.as_ref().map(Model::load).transpose()?;
    let retrieval = Retrieval {
        db: context.db.clone(),
        limits: context.limits.clone(),
        journal: journal::Journal::new(context.journal()?),
        encoder: model.as_ref().map(Model::encoder).transpose()?,
        progress: Arc::default(),
        shutdown: context.shutdown.clone(),
    };
    context.spawn(index::Indexer::new(retrieval.clone()));
    settings.documents.check()?;
    for _ in 0..settings.documents.parsers {
        context.spawn(index::Documents { retrieval: retrieval.clone(), parsing: settings.documents });
    }
    match model {
        Some(model) => context.spawn(index::Embedder { retrieval: retrieval.clone(), encoder: model.encoder()? }),
        None => tracing::warn!("service.model is not set, so search is by keyword only"),
    }
    let most = context.limits.request_bytes;
    let diagnose = Box::new(diagnose::Examiner { retrieval: retrieval.clone(), journal: context.journal()? });
    let routes = Routes::new(SearchServiceServer::new(retrieval.clone()).max_decoding_message_size(most))
        .add_service(IndexServiceServer::new(retrieval).max_decoding_message_size(most));
    Ok(Wired { routes, diagnose })
}
