//! Audit: each tenant's append-only trail of events, which hold ids, enums and counts alone.

mod diagnose;
mod trail;

use std::{ffi::OsString, process::ExitCode, sync::Arc};

use custody_proto::{
    audit::v1::trail_service_server::TrailServiceServer, journal::v1::access_service_client::AccessServiceClient,
};
use custody_runtime::{Context, Role, Service, Wired, limits::Limits, peer::Peer, store::Db};
use serde::Deserialize;
use tonic::service::Routes;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {}

struct Audit {
    db: Db,
    limits: Arc<Limits>,
    /// Asked about readers, and never to take events in.
    journal: AccessServiceClient<Peer>,
}

/// Runs `migrate` or `serve`. `arguments` come after the program's name.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let migrations = sqlx::migrate!("../../migrations/audit");
    custody_runtime::main(Service { role: Role::Audit, migrations, counters: &[], consumers: &[], wire }, arguments)
}

fn wire(context: &Context, _: Settings) -> anyhow::Result<Wired> {
    let journal = AccessServiceClient::new(context.journal()?);
    let audit = Audit { db: context.db.clone(), limits: context.limits.clone(), journal };
    let diagnose = Box::new(diagnose::Examiner { db: context.db.clone(), journal: context.journal()? });
    let routes = Routes::new(TrailServiceServer::new(audit).max_decoding_message_size(context.limits.request_bytes));
    Ok(Wired { routes, diagnose })
}
