//! Whose workspace a call is about. The journal decides, on every call and again as a stream goes on.

use custody_proto::journal::v1::{self as pb, access_service_client::AccessServiceClient};
use custody_runtime::{
    Result,
    caller::Caller,
    ids::{ConversationId, MemberId, TenantId},
    peer::{Peer, answer},
};

#[derive(Clone)]
pub struct Journal(AccessServiceClient<Peer>);

/// Evidence that a member took part in a conversation a moment ago. It is the only way to a
/// workspace, and it leads to that member's own.
#[derive(Clone)]
pub struct Permit {
    pub tenant: TenantId,
    pub member: MemberId,
    pub conversation: ConversationId,
    pub head: i64,
    caller: Caller,
}

impl Journal {
    pub fn new(peer: Peer) -> Self {
        Self(AccessServiceClient::new(peer))
    }

    pub async fn permit(&self, caller: Caller, conversation_id: &str) -> Result<Permit> {
        let conversation = ConversationId::parse("conversation_id", conversation_id)?;
        let allowed = self.ask(&caller, conversation).await?;
        let tenant = TenantId::parse("tenant_id", &allowed.tenant_id)?;
        let member = MemberId::parse("member_id", &allowed.member_id)?;
        Ok(Permit { tenant, member, conversation, head: allowed.head, caller })
    }

    pub async fn confirm(&self, permit: &Permit) -> Result<()> {
        self.ask(&permit.caller, permit.conversation).await.map(drop)
    }

    async fn ask(&self, caller: &Caller, conversation: ConversationId) -> Result<pb::CheckAccessResponse> {
        let request = pb::CheckAccessRequest {
            principal: Some(caller.principal()),
            permission: pb::Permission::UseWorkspace.into(),
            resource_id: conversation.to_string(),
        };
        answer("journal", self.0.clone().check_access(request).await)
    }
}
