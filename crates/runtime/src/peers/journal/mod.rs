//! The client with which the other services ask the journal what a caller may do.
//!
//! A yes comes back as a [`Permit`], which only this module can make. Its type says what it is for, and whether it is to
//! [`Read`], to [`Write`] or to [`Manage`]. No answer is kept past the request that needed it.

mod permit;
mod resource;
mod transaction;

use custody_proto::fleet::v1::{ResolveTenantRequest, access_service_client::AccessServiceClient};
use uuid::Uuid;

use crate::{
    Context, Result,
    input::{ids::TenantId, names::TenantName},
    lifecycle,
    peers::peer::{Peer, answer},
    store::Db,
};

pub use self::{
    permit::{Allowed, Manage, Permit, Read, Write, Writes},
    resource::{
        Choice, Cited, Conversation, Memories, OutsideCall, OwnRecords, OwnWorkspace, SecondCheck, Sources, StoredText,
        Trail, Writable,
    },
    transaction::{Reading, Writing},
};

/// The journal's name in errors and logs.
pub const NAME: &str = "journal";

#[derive(Clone)]
pub struct Journal {
    peer: Peer,
    /// This service's own database, which has its fences and tombstones.
    db: Db,
}

impl Journal {
    pub fn new(context: &Context) -> anyhow::Result<Self> {
        Ok(Self { peer: context.journal()?, db: context.db.clone() })
    }

    /// Returns a client for the questions that only one service asks, and that make no permit. It accepts a response of any
    /// size, since the journal's own limits bound them.
    pub fn access(&self) -> AccessServiceClient<Peer> {
        AccessServiceClient::new(self.peer.clone()).max_decoding_message_size(usize::MAX)
    }

    pub async fn tenant(&self, name: &TenantName) -> Result<TenantId> {
        let request = ResolveTenantRequest { tenant: name.as_str().to_owned() };
        TenantId::parse("tenant_id", &answer(NAME, self.access().resolve_tenant(request).await)?.tenant_id)
    }

    /// Returns the ids of the members, conversations and items that are under a hold, and the tenant's if it is.
    pub async fn held(&self, tenant: TenantId) -> Result<Vec<Uuid>> {
        lifecycle::held(&self.peer, tenant).await
    }
}
