//! The journal: tenants, members, conversations and their entries, tasks and runs, and every access decision.

mod access;
mod conversation;
mod counters;
mod diagnose;
mod entry;
mod feed;
mod grant;
mod member;
mod notification;
mod profile;
mod resource;
mod run;
mod span;
mod task;
mod tenant;
mod trace;
mod valkey;
mod wake;

use std::{ffi::OsString, process::ExitCode, sync::Arc, time::Duration};

use custody_proto::journal::v1::{
    access_service_server::AccessServiceServer, claim_service_server::ClaimServiceServer,
    conversation_service_server::ConversationServiceServer, entry_service_server::EntryServiceServer,
    index_feed_service_server::IndexFeedServiceServer, member_service_server::MemberServiceServer,
    notification_service_server::NotificationServiceServer, profile_service_server::ProfileServiceServer,
    run_service_server::RunServiceServer, task_service_server::TaskServiceServer,
    tenant_service_server::TenantServiceServer, trace_service_server::TraceServiceServer,
};
use custody_runtime::{CancellationToken, Context, Role, Service, Wired, limits::Limits, store::Db};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tonic::service::Routes;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// Without it, a watcher learns of another replica's appends by polling.
    valkey: Option<valkey::Settings>,
    /// How often a watch looks for itself while Valkey is there.
    #[serde(default, with = "humantime_serde")]
    watch_poll: Option<Duration>,
}

#[derive(Clone)]
struct Journal {
    db: Db,
    limits: Arc<Limits>,
    tenants: Arc<tenant::Directory>,
    lanes: Arc<entry::Lanes>,
    wake: Arc<wake::Wake>,
    watches: Arc<Semaphore>,
    shutdown: CancellationToken,
}

/// Runs `migrate` or `serve`. `arguments` come after the program's name.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let migrations = sqlx::migrate!("../../migrations/journal");
    custody_runtime::main(
        Service { role: Role::Journal, migrations, counters: counters::ALL, consumers: &[feed::WORK.consumer], wire },
        arguments,
    )
}

fn wire(context: &Context, settings: Settings) -> anyhow::Result<Wired> {
    let valkey = settings.valkey.map(|valkey| valkey.client(context)).transpose()?;
    let journal = Journal {
        db: context.db.clone(),
        limits: context.limits.clone(),
        tenants: Arc::new(tenant::Directory::new(context.db.clone())),
        lanes: Arc::default(),
        wake: wake::Wake::start(context, settings.watch_poll, valkey.clone())?,
        watches: Arc::new(Semaphore::new(context.limits.watches)),
        shutdown: context.shutdown.clone(),
    };
    context.spawn(task::Scheduler(context.db.clone()));
    context.spawn(run::Expiry(context.db.clone()));
    let most = context.limits.request_bytes;
    let diagnose = Box::new(diagnose::Examiner { journal: journal.clone(), valkey });
    let routes = Routes::new(TenantServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(MemberServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(ConversationServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(EntryServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(RunServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(ClaimServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(TaskServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(TraceServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(NotificationServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(ProfileServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(AccessServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(IndexFeedServiceServer::new(journal).max_decoding_message_size(most));
    Ok(Wired { routes, diagnose })
}
