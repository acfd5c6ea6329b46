//! Bindings: a tenant's connections to providers, which an operator makes.

mod call;
mod grpc;
mod put;

use chrono::{DateTime, Utc};
use custody_proto::{credential_broker::v1 as pb, timestamp};
use custody_runtime::{
    Error, Reason, Result,
    input::ids::TenantId,
    store::{Tx, sql},
};
use uuid::Uuid;

use crate::{replica::Replica, secret::Stored};

pub use self::call::call;

pub struct Binding {
    tenant_id: Uuid,
    id: Uuid,
    name: String,
    kind: i32,
    destination: String,
    paths: Vec<String>,
    serves_sources: bool,
    secret_id: Option<Uuid>,
    replica_id: Option<Uuid>,
    replica_url: Option<String>,
    update_time: DateTime<Utc>,
}

impl Binding {
    /// Lists the bindings whose names come after `after`. If `id` is given, it returns only that one.
    async fn select(tx: &mut Tx, id: Option<Uuid>, after: &str, most: i64) -> Result<Vec<Self>> {
        let found = sql::query_as!(
            Self,
            r#"SELECT tenant_id, id, name, kind, destinations[1] AS "destination!", paths, serves_sources, secret_id,
                      replica_id, replica_url, update_time
               FROM credential_broker.credentials
               WHERE tenant_id = $1 AND owner_id IS NULL AND ($2::uuid IS NULL OR id = $2) AND name > $3 ORDER BY name LIMIT $4"#,
            tx.tenant(),
            id,
            after,
            most,
        );
        Ok(found.fetch_all(&mut **tx).await?)
    }

    async fn find(tx: &mut Tx, id: Uuid) -> Result<Option<Self>> {
        Ok(Self::select(tx, Some(id), "", 1).await?.pop())
    }

    /// Returns the secret for a call to one of its source's operations.
    pub fn secret_for(&self, destination: &str) -> Result<Option<Stored>> {
        if self.destination == destination {
            return Ok(self.stored());
        }
        let remedy = "the source's binding is for another destination than this operation's; name a credential, or \
                      register the source with a binding for its server";
        Err(Error::new(Reason::CredentialNotBound, remedy))
    }

    fn stored(&self) -> Option<Stored> {
        let replica = Replica::stored(self.replica_id, self.replica_url.clone());
        Some(Stored { tenant: TenantId(self.tenant_id), row: self.id, id: self.secret_id?, replica })
    }
}

impl From<Binding> for pb::Binding {
    fn from(row: Binding) -> Self {
        Self {
            id: row.id.to_string(),
            name: row.name,
            destination: row.destination,
            paths: row.paths,
            serves_sources: row.serves_sources,
            kind: row.kind,
            in_memory_only: row.replica_id.is_some(),
            update_time: Some(timestamp(row.update_time)),
        }
    }
}

pub async fn for_sources(tx: &mut Tx, id: Uuid) -> Result<Binding> {
    let remedy =
        "the source's binding does not exist, or does not serve sources; have an operator put it with `serves_sources`";
    Binding::find(tx, id)
        .await?
        .filter(|binding| binding.serves_sources)
        .ok_or_else(|| Error::new(Reason::BindingNotFound, remedy))
}

fn not_found() -> Error {
    Error::new(
        Reason::BindingNotFound,
        "the tenant has no such binding; list its bindings, or have an operator put one",
    )
}

/// Whether a path is percent-encoded, starts with a slash, and means the same to every server that reads it.
fn is_plain_path(path: &str) -> bool {
    let fits = |byte: u8| byte.is_ascii_graphic() && !b"?#\\".contains(&byte);
    path.starts_with('/') && path.bytes().all(fits) && !custody_openapi::leaves_its_place(path)
}
