//! Members' credentials: remembered in Vault, or waiting in memory for one call.

mod grpc;
mod once;
mod remember;

use chrono::{DateTime, Utc};
use custody_proto::{credential_broker::v1 as pb, timestamp};
use custody_runtime::{
    Error, Reason, Result,
    input::ids::MemberId,
    store::{Tx, sql},
};
use uuid::Uuid;

use crate::{secret::Stored, source::Offered};

pub use self::once::{InvokeLock, Waiting};

struct Credential {
    id: Uuid,
    name: String,
    kind: i32,
    destinations: Vec<String>,
    operation_ids: Vec<Uuid>,
    create_time: DateTime<Utc>,
    update_time: DateTime<Utc>,
}

impl Credential {
    async fn get(tx: &mut Tx, owner: MemberId, id: Uuid) -> Result<Self> {
        let found = sql::query_as!(
            Self,
            "SELECT id, name, kind, destinations, operation_ids, create_time, update_time
             FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2 AND owner_id = $3",
            tx.tenant(),
            id,
            owner,
        );
        found.fetch_optional(&mut **tx).await?.ok_or_else(not_found)
    }
}

impl From<Credential> for pb::Credential {
    fn from(row: Credential) -> Self {
        Self {
            id: row.id.urn().to_string(),
            name: row.name,
            kind: row.kind,
            destinations: row.destinations,
            operation_ids: row.operation_ids.iter().map(Uuid::to_string).collect(),
            create_time: Some(timestamp(row.create_time)),
            update_time: Some(timestamp(row.update_time)),
        }
    }
}

/// What a remembered credential allows, for one operation.
pub struct Bounds {
    stored: Stored,
    destinations: Vec<String>,
    names_operation: bool,
}

impl Bounds {
    pub async fn find(tx: &mut Tx, owner: MemberId, id: Uuid, operation: Uuid) -> Result<Option<Self>> {
        let tenant = tx.tenant();
        let found = sql::query!(
            r#"SELECT secret_id AS "secret_id!", destinations, $4 = ANY (operation_ids) AS "names_operation!"
               FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2 AND owner_id = $3"#,
            tenant,
            id,
            owner,
            operation,
        );
        Ok(found.fetch_optional(&mut **tx).await?.map(|row| Self {
            stored: Stored { tenant, row: id, id: row.secret_id, replica: None },
            destinations: row.destinations,
            names_operation: row.names_operation,
        }))
    }

    /// Returns a credential's secret if the credential may be used for this operation and destination. No other code
    /// hands it out.
    pub fn secret_for(bounds: Option<Self>, offered: &Offered) -> Result<Stored> {
        match bounds.ok_or_else(not_found)? {
            Self { names_operation: false, .. } => Err(not_bound("operation")),
            Self { destinations, stored, .. } if destinations.contains(&offered.destination()) => Ok(stored),
            _ => Err(not_bound("destination")),
        }
    }
}

fn not_found() -> Error {
    Error::new(
        Reason::CredentialNotFound,
        "this member has no such credential; list their credentials, or enter one for the call",
    )
}

fn not_bound(to: &str) -> Error {
    Error::new(Reason::CredentialNotBound, format!("the credential is not for this {to}; use one that is"))
}
