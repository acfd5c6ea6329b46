//! What the broker asks the journal besides permits, and how it records its own refusals.

use std::collections::HashSet;

use custody_proto::{fleet::v1 as fleet, journal::v1::Use};
use custody_runtime::{
    Error, Result,
    call::caller::Principal,
    input::{
        ids::{self, TenantId},
        names::TenantName,
    },
    peers::{
        journal::{self, Allowed},
        peer::answer,
    },
    record::audit::{Action, Resource},
    store::epoch,
};
use moka::future::Cache;
use uuid::Uuid;

use crate::Broker;

/// A cache of tenants' ids, which are the only answers from the journal that the broker caches. The key includes the
/// epoch, since a restore can give a name to another tenant.
pub type TenantIds = Cache<(i64, TenantName), TenantId>;

impl Broker {
    pub async fn tenant_id(&self, name: &TenantName) -> Result<TenantId> {
        let key = (epoch::number(), name.clone());
        if let Some(id) = self.tenant_ids.get(&key).await {
            return Ok(id);
        }
        let id = self.journal.tenant(name).await?;
        self.tenant_ids.insert(key, id).await;
        Ok(id)
    }

    /// Returns the ids of the operations among `uses` that the journal would let the caller use now.
    pub async fn usable(&self, principal: &Principal, room: Option<Uuid>, uses: Vec<Use>) -> Result<HashSet<Uuid>> {
        let request = fleet::FilterUsableOperationsRequest {
            principal: Some(principal.forward()),
            conversation_id: ids::text_or_empty(room),
            uses,
        };
        let usable = answer(journal::NAME, self.journal.access().filter_usable_operations(request).await)?;
        usable.operation_ids.iter().map(|id| ids::parse("operation_ids", id)).collect()
    }
}

/// Records in the trail that the broker itself refused a call. Returns `refusal`, or the error that kept it from being
/// recorded.
pub async fn deny(permit: &Allowed, resource: Resource, refusal: Error) -> Error {
    permit.record_denial(Action::CallSend, resource).await.err().unwrap_or(refusal)
}
