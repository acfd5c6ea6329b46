//! Members' credentials: remembered in Vault, or waiting in memory for one call.

mod bounds;
mod forget;
mod grpc;
mod once;
mod remember;
mod replace;

use chrono::{DateTime, Utc};
use custody_proto::{credential_broker::v1 as pb, timestamp};
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Pager},
    input::ids::{MemberId, text_or_empty},
    peers::journal::Allowed,
    store::{Tx, sql},
};
use uuid::Uuid;

use crate::Broker;

pub use self::{
    bounds::Bounds,
    once::{InvokeLock, Waiting},
    remember::{Described, admit, name},
};

pub struct Credential {
    pub id: Uuid,
    name: String,
    kind: i32,
    destinations: Vec<String>,
    operation_ids: Vec<Uuid>,
    source_id: Option<Uuid>,
    /// Set for a connection.
    pub application_id: Option<Uuid>,
    pub scopes: Vec<String>,
    lapsed: bool,
    secret_id: Uuid,
    create_time: DateTime<Utc>,
    update_time: DateTime<Utc>,
}

/// Which of a member's credentials to read.
#[derive(Default)]
struct Filter {
    id: Option<Uuid>,
    source: Option<Uuid>,
    before: Option<(DateTime<Utc>, Uuid)>,
    most: Option<i64>,
}

impl Credential {
    /// Returns a member's credentials, latest first.
    async fn select(tx: &mut Tx, owner: MemberId, filter: Filter) -> Result<Vec<Self>> {
        let (before_time, before_id) = filter.before.unzip();
        let found = sql::query_as!(
            Self,
            r#"SELECT id, name, kind, destinations, operation_ids, source_id, application_id, scopes,
                      secret_id AS "secret_id!", create_time, update_time,
                      lapsed OR application_id IS NOT NULL AND NOT EXISTS (
                          SELECT FROM credential_broker.applications WHERE tenant_id = $1 AND id = c.application_id) AS "lapsed!"
               FROM credential_broker.credentials c
               WHERE tenant_id = $1 AND owner_id = $2 AND ($3::uuid IS NULL OR id = $3) AND ($4::uuid IS NULL OR source_id = $4)
                 AND ($5::timestamptz IS NULL OR (create_time, id) < ($5, $6))
               ORDER BY create_time DESC, id DESC LIMIT $7"#,
            tx.tenant(),
            owner,
            filter.id,
            filter.source,
            before_time,
            before_id,
            filter.most,
        );
        Ok(found.fetch_all(&mut **tx).await?)
    }

    pub async fn get(tx: &mut Tx, owner: MemberId, id: Uuid) -> Result<Self> {
        Self::select(tx, owner, Filter { id: Some(id), ..Default::default() }).await?.pop().ok_or_else(not_found)
    }

    /// Returns the member's credentials that are bound to a source, latest first.
    pub async fn of_source(tx: &mut Tx, owner: MemberId, source: Uuid) -> Result<Vec<Self>> {
        Self::select(tx, owner, Filter { source: Some(source), ..Default::default() }).await
    }
}

async fn list(
    broker: &Broker,
    permit: &Allowed,
    request: pb::ListCredentialsRequest,
) -> Result<pb::ListCredentialsResponse> {
    let pager = Pager::new(&broker.limits, &request, &format!("credentials {}", permit.member))?;
    let before = Some((pager.before_time()?, pager.after_id()));
    let filter = Filter { before, most: Some(pager.fetch()), ..Default::default() };
    let rows = Credential::select(&mut *permit.read().await?, permit.member, filter).await?;
    let (credentials, next_page_token) = pager.page_of(rows, |row| Cursor::at_time(row.create_time, row.id));
    Ok(pb::ListCredentialsResponse { credentials, next_page_token })
}

impl From<Credential> for pb::Credential {
    fn from(row: Credential) -> Self {
        Self {
            id: row.id.urn().to_string(),
            name: row.name,
            kind: row.kind,
            destinations: row.destinations,
            operation_ids: row.operation_ids.iter().map(Uuid::to_string).collect(),
            source_id: text_or_empty(row.source_id),
            application_id: text_or_empty(row.application_id),
            scopes: row.scopes,
            lapsed: row.lapsed,
            create_time: Some(timestamp(row.create_time)),
            update_time: Some(timestamp(row.update_time)),
        }
    }
}

pub fn not_found() -> Error {
    Error::new(
        Reason::CredentialNotFound,
        "this member has no such credential; list their credentials, or enter one for the call",
    )
}

fn not_bound(to: &str) -> Error {
    Error::new(Reason::CredentialNotBound, format!("the credential is not for this {to}; use one that is"))
}
