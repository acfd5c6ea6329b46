//! The journal: tenants, members, conversations, tasks and runs, the Library, projects, and every access decision.

mod access;
mod agent_rule;
mod conversation;
mod counters;
mod diagnose;
mod entry;
mod feed;
mod grant;
mod library;
mod lifecycle;
mod log;
mod member;
mod notification;
mod own_data;
mod presence;
mod profile;
mod project;
mod redaction;
mod resource;
mod run;
mod settings;
mod span;
mod task;
mod tenant;
mod trace;
mod usage;
mod valkey;
mod wake;

use std::{ffi::OsString, process::ExitCode, sync::Arc};

use custody_proto::journal::v1::{
    access_service_server::AccessServiceServer, agent_rule_service_server::AgentRuleServiceServer,
    claim_service_server::ClaimServiceServer, conversation_service_server::ConversationServiceServer,
    entry_service_server::EntryServiceServer, index_feed_service_server::IndexFeedServiceServer,
    library_service_server::LibraryServiceServer, member_service_server::MemberServiceServer,
    notification_service_server::NotificationServiceServer, order_service_server::OrderServiceServer,
    own_data_service_server::OwnDataServiceServer, parcel_service_server::ParcelServiceServer,
    presence_service_server::PresenceServiceServer, profile_service_server::ProfileServiceServer,
    project_log_service_server::ProjectLogServiceServer, project_service_server::ProjectServiceServer,
    redaction_service_server::RedactionServiceServer, retention_service_server::RetentionServiceServer,
    run_service_server::RunServiceServer, sharing_service_server::SharingServiceServer,
    task_service_server::TaskServiceServer, tenant_service_server::TenantServiceServer,
    trace_service_server::TraceServiceServer, usage_service_server::UsageServiceServer,
};
use custody_runtime::{
    CancellationToken, Context, Role, Service, Wired, limits::Limits, redaction::Compiled, store::Db,
};
use tokio::sync::Semaphore;
use tonic::service::Routes;

use crate::settings::Settings;

#[derive(Clone)]
struct Journal {
    db: Db,
    limits: Arc<Limits>,
    tenants: Arc<tenant::Directory>,
    compiled: Compiled,
    lanes: Arc<entry::Lanes>,
    wake: Arc<wake::Wake>,
    watches: Arc<Semaphore>,
    files: library::Files,
    ledger: lifecycle::Ledger,
    presence: presence::Lifetimes,
    shutdown: CancellationToken,
}

/// Runs `migrate` or `serve`. `arguments` come after the program's name.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let migrations = sqlx::migrate!("../../migrations/journal");
    custody_runtime::main(
        Service {
            role: Role::Journal,
            migrations,
            counters: counters::ALL,
            consumers: &[feed::WORK.consumer, feed::DOCUMENTS.consumer, library::UPLOADS.consumer],
            wire,
        },
        arguments,
    )
}

fn wire(context: &Context, mut settings: Settings) -> anyhow::Result<Wired> {
    settings.check()?;
    let valkey = settings.valkey.take().map(|valkey| valkey.client(context)).transpose()?;
    let journal = Journal {
        db: context.db.clone(),
        limits: context.limits.clone(),
        tenants: Arc::new(tenant::Directory::new(context.db.clone())),
        compiled: Compiled::default(),
        lanes: Arc::default(),
        wake: wake::Wake::start(context, settings.watch_poll, valkey.clone())?,
        watches: Arc::new(Semaphore::new(context.limits.watches)),
        files: library::Files::new(context, &settings)?,
        ledger: lifecycle::Ledger::open(context, &settings)?,
        presence: settings.presence,
        shutdown: context.shutdown.clone(),
    };
    // Nobody is served until the ledger has shown that the database was not restored.
    custody_runtime::epoch::set_restoring(true);
    context.spawn(lifecycle::Watch { journal: journal.clone(), has_looked: context.await_store() });
    context.spawn(lifecycle::Driver(journal.clone()));
    context.spawn(lifecycle::purge::Purge(context.db.clone()));
    context.spawn(task::Scheduler(context.db.clone()));
    context.spawn(run::Expiry(context.db.clone()));
    context.spawn(library::Sweep(journal.clone()));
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
        .add_service(LibraryServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(SharingServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(ProjectServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(ProjectLogServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(AgentRuleServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(PresenceServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(OwnDataServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(UsageServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(RedactionServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(AccessServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(RetentionServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(OrderServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(ParcelServiceServer::new(journal.clone()).max_decoding_message_size(most))
        .add_service(IndexFeedServiceServer::new(journal.clone()).max_decoding_message_size(most));
    Ok(Wired { routes, diagnose, steward: Arc::new(journal.clone()), feed: Arc::new(journal) })
}
