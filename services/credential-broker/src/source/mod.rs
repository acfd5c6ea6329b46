//! Sources: pointers to OpenAPI documents and MCP servers, and the approvals of their operations.
//!
//! An approval holds a digest of its operation. It counts only while the operation has that digest in the current
//! document.

mod approval;
mod catalog;
mod documents;
mod grpc;
mod listing;
mod naming;
mod reach;
mod register;
mod search;
mod tools;

use chrono::{DateTime, Utc};
use custody_proto::{credential_broker::v1 as pb, timestamp};
use custody_runtime::{
    Error, Reason, Result,
    input::ids::{TenantId, text_or_empty},
    store::{Tx, sql},
};
use uuid::Uuid;

pub use self::{
    approval::Approved,
    catalog::{Offered, to_use},
    documents::Documents,
    reach::{Reach, reach},
};

#[derive(Clone)]
pub struct Source {
    tenant_id: Uuid,
    pub id: Uuid,
    /// If true, `document_url` is an MCP server's endpoint.
    is_mcp: bool,
    document_url: String,
    server_url: Option<String>,
    pub binding_id: Option<Uuid>,
    document_digest: Vec<u8>,
    create_time: DateTime<Utc>,
    refresh_time: DateTime<Utc>,
}

impl Source {
    fn tenant(&self) -> TenantId {
        TenantId(self.tenant_id)
    }

    async fn get(tx: &mut Tx, id: Uuid) -> Result<Self> {
        let found = sql::query_as!(
            Self,
            "SELECT tenant_id, id, is_mcp, document_url, server_url, binding_id, document_digest, create_time, refresh_time
             FROM credential_broker.sources WHERE tenant_id = $1 AND id = $2",
            tx.tenant(),
            id
        );
        found.fetch_optional(&mut **tx).await?.ok_or_else(not_found)
    }
}

impl From<Source> for pb::Source {
    fn from(row: Source) -> Self {
        let awaits_connection = row.awaits_connection();
        let (document_url, mcp_url) =
            if row.is_mcp { (String::new(), row.document_url) } else { (row.document_url, String::new()) };
        Self {
            id: row.id.to_string(),
            document_url,
            mcp_url,
            awaits_connection,
            server_url: row.server_url.unwrap_or_default(),
            binding_id: text_or_empty(row.binding_id),
            document_digest: row.document_digest,
            create_time: Some(timestamp(row.create_time)),
            refresh_time: Some(timestamp(row.refresh_time)),
        }
    }
}

fn not_found() -> Error {
    Error::new(Reason::SourceNotFound, "the tenant has no such source; check the id")
}

pub fn no_operation() -> Error {
    Error::new(
        Reason::OperationNotFound,
        "there is no such approved operation; search for one, or ask an administrator to approve it",
    )
}

pub fn changed() -> Error {
    Error::new(
        Reason::OperationChanged,
        "the operation has changed at its source; an administrator must review and approve it again",
    )
}

/// Locks a tenant's sources and approvals. They change one transaction at a time, so that their quotas hold.
async fn lock_sources(tx: &mut Tx) -> Result<()> {
    tx.lock(custody_runtime::input::ids::hashed(&[b"sources", tx.tenant().0.as_bytes()])).await
}
