//! What the broker asks the journal. It keeps no answer but a tenant's id.

use std::{collections::HashSet, sync::Arc};

use custody_proto::{
    fleet::v1::{self as fleet, Permission, access_service_client::AccessServiceClient},
    journal::v1 as pb,
};
use custody_runtime::{
    Error, Result,
    audit::{Action, Actor, Event, Resource},
    caller::Principal,
    fence::Fence,
    ids::{self, MemberId, TenantId, text_or_empty},
    names::TenantName,
    peer::{self, Peer, answer},
    redaction::{Remote, Rules},
    store::{Db, Tx},
};
use moka::future::Cache;
use uuid::Uuid;

pub struct Journal {
    access: AccessServiceClient<Peer>,
    peer: Peer,
    /// By epoch, since a restore can give a name to another tenant.
    tenants: Cache<(i64, TenantName), TenantId>,
    rules: Remote,
}

/// Evidence that the journal allowed a member, or a claim of theirs, a moment ago.
#[derive(Clone, Copy)]
pub struct Permit {
    pub tenant: TenantId,
    pub member: MemberId,
    /// For a claim.
    pub run: Option<Uuid>,
    fence: Option<Fence>,
    actor: Actor<'static>,
}

impl Journal {
    pub fn new(peer: Peer) -> Self {
        Self {
            access: AccessServiceClient::new(peer.clone()),
            rules: Remote::new(peer.clone()),
            peer,
            tenants: Cache::new(10_000),
        }
    }

    pub async fn tenant(&self, name: &TenantName) -> Result<TenantId> {
        let key = (custody_runtime::epoch::number(), name.clone());
        if let Some(id) = self.tenants.get(&key).await {
            return Ok(id);
        }
        let id = peer::tenant_id(self.peer.clone(), name).await?;
        self.tenants.insert(key, id).await;
        Ok(id)
    }

    pub async fn rules(&self, tenant: &TenantName) -> Result<Arc<Rules>> {
        self.rules.current(self.tenant(tenant).await?).await
    }

    /// An active member, or a live claim.
    pub async fn act(&self, principal: &Principal) -> Result<Permit> {
        self.check(principal, Permission::Act).await
    }

    pub async fn administer(&self, principal: &Principal) -> Result<Permit> {
        self.check(principal, Permission::ManageSources).await
    }

    async fn check(&self, principal: &Principal, permission: Permission) -> Result<Permit> {
        let allowed = peer::check_access(&self.peer, principal, permission, None).await?;
        Permit::new(principal, [allowed.tenant_id, allowed.member_id, allowed.run_id], allowed.fence)
    }

    /// `entered` if the call is to have a secret that the member enters for it.
    pub async fn allow(&self, principal: &Principal, asked: pb::Use, entered: bool) -> Result<Permit> {
        let request = fleet::CheckUseRequest {
            principal: Some(principal.forward()),
            r#use: Some(asked),
            with_entered_credential: entered,
        };
        let allowed = answer("journal", self.access.clone().check_use(request).await)?;
        Permit::new(principal, [allowed.tenant_id, allowed.member_id, allowed.run_id], allowed.fence)
    }

    /// The ids of those operations that could be used now.
    pub async fn usable(&self, principal: &Principal, room: Option<Uuid>, uses: Vec<pb::Use>) -> Result<HashSet<Uuid>> {
        let request = fleet::FilterUsableOperationsRequest {
            principal: Some(principal.forward()),
            conversation_id: text_or_empty(room),
            uses,
        };
        let usable = answer("journal", self.access.clone().filter_usable_operations(request).await)?;
        usable.operation_ids.iter().map(|id| ids::parse("operation_ids", id)).collect()
    }
}

impl Permit {
    fn new(principal: &Principal, [tenant, member, run]: [String; 3], fence: Option<fleet::Fence>) -> Result<Self> {
        let member = MemberId::parse("member_id", &member)?;
        Ok(Self {
            tenant: TenantId::parse("tenant_id", &tenant)?,
            member,
            run: ids::parse_optional("run_id", &run)?,
            fence: fence.map(Fence::parse).transpose()?,
            actor: match principal {
                Principal::Member(_) => Actor::Member(member),
                Principal::Claim(claimant) => Actor::Worker(claimant.workload),
            },
        })
    }

    /// For a claim, it fails if a later one has been here. Once it commits, no earlier one can send.
    pub async fn begin(&self, db: &Db) -> Result<Tx> {
        let mut tx = db.begin(self.tenant).await?;
        if let Some(fence) = self.fence {
            fence.note(&mut tx).await?;
            fence.check(&mut tx).await?;
        }
        Ok(tx)
    }

    pub fn event(&self, tx: &Tx, action: Action, resource: Resource) -> Event {
        Event::new(tx, self.actor, action, resource)
    }

    /// Audits a call that the broker itself refuses, and returns `refusal`.
    pub async fn deny(&self, db: &Db, resource: Resource, refusal: Error) -> Error {
        let record = async {
            let mut tx = db.begin(self.tenant).await?;
            self.event(&tx, Action::CallSend, resource).denied().record(&mut tx).await?;
            tx.commit().await
        };
        record.await.err().unwrap_or(refusal)
    }
}
