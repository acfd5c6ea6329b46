//! The journal: tenants, members, conversations, tasks and runs, the Library, projects, and every access decision.
//!
//! Its modules are layers. From the bottom they are `model`, `access`, the features (`library`, `chat`, `project`,
//! `run` and `tenant`), `lifecycle` and `fleet`. A module imports only from those before it, and a test holds it to
//! that.

mod access;
mod chat;
mod diagnose;
mod fleet;
#[cfg(test)]
mod layers;
mod library;
mod lifecycle;
mod model;
mod project;
mod run;
mod tenant;

use std::{ffi::OsString, process::ExitCode, sync::Arc};

use custody_proto::{
    fleet::v1::{
        access_service_server::AccessServiceServer, index_feed_service_server::IndexFeedServiceServer,
        parcel_service_server::ParcelServiceServer, redaction_policy_service_server::RedactionPolicyServiceServer,
    },
    journal::v1::{
        agent_rule_service_server::AgentRuleServiceServer, claim_service_server::ClaimServiceServer,
        conversation_service_server::ConversationServiceServer, entry_service_server::EntryServiceServer,
        library_service_server::LibraryServiceServer, member_service_server::MemberServiceServer,
        notification_service_server::NotificationServiceServer, order_service_server::OrderServiceServer,
        own_data_service_server::OwnDataServiceServer, presence_service_server::PresenceServiceServer,
        profile_service_server::ProfileServiceServer, project_log_service_server::ProjectLogServiceServer,
        project_service_server::ProjectServiceServer, rating_service_server::RatingServiceServer,
        redaction_service_server::RedactionServiceServer, retention_service_server::RetentionServiceServer,
        run_service_server::RunServiceServer, sharing_service_server::SharingServiceServer,
        state_service_server::StateServiceServer, task_service_server::TaskServiceServer,
        tenant_service_server::TenantServiceServer, trace_service_server::TraceServiceServer,
        usage_service_server::UsageServiceServer,
    },
};
use custody_runtime::{
    CancellationToken, Context, Role, Service, Wired,
    call::{load::Budget, stream::Patience},
    input::limits::Limits,
    store::Db,
};

use crate::{
    chat::entry::AppendQueues,
    lifecycle::{rebuild, restore},
    model::{
        counters,
        directory::Directory,
        due, index_work,
        parcels::PARCELS,
        redaction::Redactors,
        settings::{Lifetimes, Settings},
        wake,
    },
    run::task,
};

/// What every handler shares. The features implement their gRPC services on it.
#[derive(Clone)]
struct Journal {
    db: Db,
    limits: Arc<Limits>,
    tenants: Arc<Directory>,
    redactors: Redactors,
    appends: Arc<AppendQueues>,
    wake: Arc<wake::Wake>,
    watches: Budget,
    patience: Patience,
    files: library::Files,
    ledger: restore::Ledger,
    presence: Lifetimes,
    shutdown: CancellationToken,
}

const CONSUMERS: &[&str] = &[
    index_work::WORK.consumer,
    index_work::DOCUMENTS.consumer,
    rebuild::REBUILDS.consumer,
    library::UPLOADS.consumer,
    restore::RESTORED.consumer,
    model::project::DELETED.consumer,
    lifecycle::ORDERS.consumer,
    PARCELS[0].consumer,
    PARCELS[1].consumer,
    PARCELS[2].consumer,
    PARCELS[3].consumer,
    PARCELS[4].consumer,
];

/// Runs `migrate` or `serve`. `arguments` come after the program's name.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let migrations = sqlx::migrate!("../../migrations/journal");
    custody_runtime::main(
        Service { role: Role::Journal, migrations, counters: counters::ALL, consumers: CONSUMERS, wire },
        arguments,
    )
}

fn wire(context: &Context, mut settings: Settings) -> anyhow::Result<Wired> {
    settings.check()?;
    let valkey = settings.valkey.take().map(|valkey| valkey.client(context)).transpose()?;
    let tenants = Arc::new(Directory::new(context.db.clone()));
    let journal = Journal {
        db: context.db.clone(),
        limits: context.limits.clone(),
        redactors: Redactors::new(context.db.clone(), tenants.clone()),
        tenants,
        appends: Arc::default(),
        wake: wake::Wake::start(context, settings.watch_poll, valkey.clone()),
        watches: Budget::new("limits.watches", context.limits.watches),
        patience: Patience::new(context, settings.stall_timeout),
        files: library::Files::new(context, &settings)?,
        ledger: restore::Ledger::open(context, &settings)?,
        presence: settings.presence,
        shutdown: context.shutdown.clone(),
    };
    // Nobody is served until the ledger has shown that the database was not restored.
    custody_runtime::store::epoch::set_unknown();
    context.spawn(restore::Watch::new(journal.ledger.clone(), context.await_store()));
    if let Some(mirror) = restore::Mirror::new(&journal.ledger) {
        context.spawn(mirror);
    }
    context.serve_queue(restore::Aftermath(journal.clone()));
    context.serve_queue(rebuild::Lookout(context.db.clone()));
    context.serve_queue(lifecycle::Driver(journal.clone()));
    context.serve_queue(lifecycle::purge::Purge(context.db.clone()));
    context.spawn(due::Clock::new(context.db.clone(), task::Scheduler));
    context.spawn(due::Clock::new(context.db.clone(), run::Expiry));
    context.spawn(due::Clock::new(context.db.clone(), chat::state::Expiry));
    context.spawn(due::Clock::new(context.db.clone(), chat::conversation::settle::Settling));
    context.serve_queue(library::Sweep(journal.clone()));
    let diagnose = Box::new(diagnose::Examiner { journal: journal.clone(), valkey });
    let routes = custody_runtime::routes!(
        journal,
        [
            TenantServiceServer,
            MemberServiceServer,
            ConversationServiceServer,
            EntryServiceServer,
            RunServiceServer,
            ClaimServiceServer,
            TaskServiceServer,
            TraceServiceServer,
            NotificationServiceServer,
            ProfileServiceServer,
            LibraryServiceServer,
            SharingServiceServer,
            ProjectServiceServer,
            ProjectLogServiceServer,
            AgentRuleServiceServer,
            PresenceServiceServer,
            StateServiceServer,
            RatingServiceServer,
            OwnDataServiceServer,
            UsageServiceServer,
            RedactionServiceServer,
            RedactionPolicyServiceServer,
            AccessServiceServer,
            RetentionServiceServer,
            OrderServiceServer,
            ParcelServiceServer,
            IndexFeedServiceServer
        ]
    );
    Ok(Wired { routes, diagnose, steward: Arc::new(journal.clone()), coordinator: Arc::new(journal) })
}
