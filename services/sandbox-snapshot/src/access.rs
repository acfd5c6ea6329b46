//! Whose workspace a call is about. The journal decides, on every call and again as a stream goes on.

use custody_proto::{
    fleet::v1::{self as fleet, Permission, access_service_client::AccessServiceClient},
    journal::v1 as pb,
};
use custody_runtime::{
    Result,
    caller::Principal,
    fence::Fence,
    ids::{ConversationId, MemberId, TenantId},
    peer::{self, Peer, relayed},
    store::Db,
};
use tonic::Streaming;

#[derive(Clone)]
pub struct Journal {
    access: AccessServiceClient<Peer>,
    peer: Peer,
    db: Db,
}

/// Evidence that a member, or a claim of theirs, could use their workspace a moment ago. It is the
/// only way to a workspace, and it leads to that member's own.
#[derive(Clone)]
pub struct Permit {
    pub tenant: TenantId,
    pub member: MemberId,
    pub conversation: ConversationId,
    pub head: i64,
    /// For a claim.
    pub fence: Option<Fence>,
    asked: Asked,
}

#[derive(Clone)]
struct Asked {
    principal: Principal,
    permission: Permission,
    conversation: ConversationId,
}

impl Journal {
    pub fn new(peer: Peer, db: Db) -> Self {
        Self { access: AccessServiceClient::new(peer.clone()), peer, db }
    }

    pub async fn held(&self, tenant: TenantId) -> Result<Vec<uuid::Uuid>> {
        custody_runtime::lifecycle::held(&self.peer, tenant).await
    }

    /// For a read.
    pub async fn permit(&self, principal: Principal, conversation_id: &str) -> Result<Permit> {
        self.permit_to(Permission::ReadWorkspace, principal, conversation_id).await
    }

    pub async fn permit_to(
        &self,
        permission: Permission,
        principal: Principal,
        conversation_id: &str,
    ) -> Result<Permit> {
        let conversation = ConversationId::parse("conversation_id", conversation_id)?;
        let asked = Asked { principal, permission, conversation };
        let allowed = self.ask(&asked).await?;
        let tenant = TenantId::parse("tenant_id", &allowed.tenant_id)?;
        let member = MemberId::parse("member_id", &allowed.member_id)?;
        let fence = allowed.fence.map(Fence::parse).transpose()?;
        if let Some(fence) = fence {
            let mut tx = self.db.begin(tenant).await?;
            fence.note(&mut tx).await?;
            tx.commit().await?;
        }
        Ok(Permit { tenant, member, conversation, head: allowed.head, fence, asked })
    }

    pub async fn confirm(&self, permit: &Permit) -> Result<()> {
        self.ask(&permit.asked).await.map(drop)
    }

    pub async fn open_mounts(
        &self,
        permit: &Permit,
        files: Vec<pb::MountChoice>,
    ) -> Result<Streaming<fleet::OpenMountsResponse>> {
        let (principal, conversation_id) = (Some(permit.asked.principal.forward()), permit.conversation.to_string());
        relayed(
            "journal",
            self.access.clone().open_mounts(fleet::OpenMountsRequest { principal, conversation_id, files }).await,
        )
    }

    async fn ask(&self, asked: &Asked) -> Result<fleet::CheckAccessResponse> {
        peer::check_access(&self.peer, &asked.principal, asked.permission, Some(asked.conversation.0)).await
    }
}
