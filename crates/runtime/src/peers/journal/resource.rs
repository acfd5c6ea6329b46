//! What a permit can be for, and the question to the journal that gives each kind.

use custody_proto::{
    fleet::v1::{self as fleet, MemoryUse, Permission},
    journal::v1 as pb,
};
use uuid::Uuid;

use super::{
    Allowed, Journal, Manage, NAME, Permit, Read, Write,
    permit::{Answer, Question},
};
use crate::{
    Result,
    call::caller::Principal,
    input::ids::{self, ConversationId},
    peers::peer::{answer, relayed},
};

/// A resource that a caller can write to.
pub trait Writable {
    const SECOND_CHECK: SecondCheck;
    /// Whether the resource's rows are derived from other content. If so, a write takes the derivation lock, which
    /// makes removals of derived rows wait until the write ends.
    const HAS_ORIGINS: bool = false;

    /// Returns the id whose erasure also ends the resource, if there is one besides the member's and the tenant's.
    fn parent(&self) -> Option<Uuid> {
        None
    }
}

/// The moment at which a write repeats its access check with the journal, in case access has been lost since the permit
/// was given.
#[derive(Clone, Copy, PartialEq)]
pub enum SecondCheck {
    /// It asks just before its transaction begins, so that no connection or lock waits on the journal.
    BeforeTransaction,
    /// It asks just before it commits, with its locks held. So if a source of the new rows is being removed, either the
    /// journal reports that the source has gone, or the removal sees the new rows.
    BeforeCommit,
    /// It does not ask again. An outside call takes two RPCs, one to reserve it and one to invoke it, and each gets its
    /// permit just before it commits. A reservation alone sends nothing, so the invoke's permit is the second check.
    ByInvoke,
}

/// A conversation that the caller may read.
pub struct Conversation {
    pub head: i64,
}

/// The tenant's audit trail.
pub struct Trail;

/// The member's own workspace in a conversation.
#[derive(Clone)]
pub struct OwnWorkspace {
    pub conversation: ConversationId,
    /// The conversation's head.
    pub head: i64,
}

/// The member's own credentials and receipts. Every active member and every live claim may use them.
pub struct OwnRecords;

/// The tenant's OpenAPI sources and their approvals, which only an administrator may use.
pub struct Sources;

/// One call to an approved operation or through a binding.
pub struct OutsideCall;

/// The credential that a call may use, if its caller named none.
pub enum Choice {
    None,
    /// The one that the claim's grant names.
    Granted(Uuid),
    /// Any of the member's.
    MembersOwn,
}

/// Stands for all the text that a service has stored for the tenant. An administrator may have it searched for what the
/// current redaction policy would remove.
pub struct StoredText {
    /// The revision of the policy that may be used.
    pub redaction_revision: i32,
}

/// One scope of memories, with the experience and the cache that belong to it.
pub struct Memories {
    /// The project's id, or the member's for their own memories.
    pub scope: Uuid,
    pub asked: fleet::CheckMemoryAccessRequest,
    pub answer: fleet::CheckMemoryAccessResponse,
}

/// The conversations, entries and project events that a write of memories cites. The journal checks that the caller may
/// read all of them.
#[derive(Default)]
pub struct Cited {
    pub conversation_ids: Vec<String>,
    pub entries: Vec<pb::EntryReference>,
    /// Events of the project's log.
    pub event_sequences: Vec<i64>,
    /// Whether the write stores text. The journal then answers with that text's origins.
    pub derives: bool,
    /// Whether the text can come from any entry of `conversation_ids`.
    pub draws_on_conversations: bool,
}

impl Writable for OwnWorkspace {
    const SECOND_CHECK: SecondCheck = SecondCheck::BeforeTransaction;

    fn parent(&self) -> Option<Uuid> {
        Some(self.conversation.into())
    }
}

impl Writable for OwnRecords {
    const SECOND_CHECK: SecondCheck = SecondCheck::BeforeTransaction;
}

impl Writable for Sources {
    const SECOND_CHECK: SecondCheck = SecondCheck::BeforeTransaction;
}

impl Writable for StoredText {
    const SECOND_CHECK: SecondCheck = SecondCheck::BeforeTransaction;
}

impl Writable for OutsideCall {
    const SECOND_CHECK: SecondCheck = SecondCheck::ByInvoke;
}

impl Writable for Memories {
    const SECOND_CHECK: SecondCheck = SecondCheck::BeforeCommit;
    const HAS_ORIGINS: bool = true;
}

impl Journal {
    pub async fn to_read_conversation(
        &self,
        principal: &Principal,
        id: ConversationId,
    ) -> Result<Permit<Conversation, Read>> {
        self.ask(principal, Permission::ReadConversation, Some(id), |answer| Conversation { head: answer.head }).await
    }

    pub async fn to_read_trail(&self, principal: &Principal) -> Result<Permit<Trail, Read>> {
        self.ask(principal, Permission::ReadAuditTrail, None, |_| Trail).await
    }

    pub async fn to_read_workspace(
        &self,
        principal: &Principal,
        conversation_id: &str,
    ) -> Result<Permit<OwnWorkspace, Read>> {
        self.ask_about_workspace(principal, Permission::ReadWorkspace, conversation_id).await
    }

    pub async fn to_save_workspace(
        &self,
        principal: &Principal,
        conversation_id: &str,
    ) -> Result<Permit<OwnWorkspace, Write>> {
        self.ask_about_workspace(principal, Permission::SaveWorkspace, conversation_id).await
    }

    /// Asks to delete snapshots, or to change how long they are kept. No claim may.
    pub async fn to_manage_workspace(
        &self,
        principal: &Principal,
        conversation_id: &str,
    ) -> Result<Permit<OwnWorkspace, Manage>> {
        self.ask_about_workspace(principal, Permission::ManageWorkspace, conversation_id).await
    }

    pub async fn to_read_own(&self, principal: &Principal) -> Result<Permit<OwnRecords, Read>> {
        self.ask(principal, Permission::Act, None, |_| OwnRecords).await
    }

    pub async fn to_write_own(&self, principal: &Principal) -> Result<Permit<OwnRecords, Write>> {
        self.ask(principal, Permission::Act, None, |_| OwnRecords).await
    }

    pub async fn to_read_sources(&self, principal: &Principal) -> Result<Permit<Sources, Read>> {
        self.ask(principal, Permission::ManageSources, None, |_| Sources).await
    }

    pub async fn to_write_sources(&self, principal: &Principal) -> Result<Permit<Sources, Write>> {
        self.ask(principal, Permission::ManageSources, None, |_| Sources).await
    }

    /// Asks to count what the redaction policy would change in stored text or, if `apply`, to change it. Both are writes,
    /// since even a count commits an audit event.
    pub async fn to_rescan(&self, principal: &Principal, apply: bool) -> Result<Permit<StoredText, Write>> {
        let permission = if apply { Permission::ApplyRedaction } else { Permission::ManageRedaction };
        self.ask(principal, permission, None, |answer| StoredText { redaction_revision: answer.redaction_revision })
            .await
    }

    /// Asks to make a call to an outside service. Call this after any slow step, since a write under this permit does
    /// not repeat the access check. `with_entered_credential` says that the member enters a secret for this one call.
    pub async fn to_call(
        &self,
        principal: &Principal,
        asked: pb::Use,
        with_entered_credential: bool,
    ) -> Result<Permit<OutsideCall, Write>> {
        let request = fleet::CheckUseRequest { r#use: Some(asked), with_entered_credential, ..Default::default() };
        Ok(self.check_use(principal, request).await?.0)
    }

    /// Asks as [`Self::to_call`] does, for a call that names no credential and may use whichever is allowed.
    pub async fn to_call_by_choice(
        &self,
        principal: &Principal,
        asked: pb::Use,
    ) -> Result<(Permit<OutsideCall, Write>, Choice)> {
        let request = fleet::CheckUseRequest { r#use: Some(asked), chooses_credential: true, ..Default::default() };
        self.check_use(principal, request).await
    }

    async fn check_use(
        &self,
        principal: &Principal,
        request: fleet::CheckUseRequest,
    ) -> Result<(Permit<OutsideCall, Write>, Choice)> {
        let request = fleet::CheckUseRequest { principal: Some(principal.forward()), ..request };
        let fleet::CheckUseResponse {
            tenant_id,
            member_id,
            run_id,
            fence,
            granted_credential_id,
            allows_own_credential,
        } = answer(NAME, self.access().check_use(request.clone()).await)?;
        let choice = match ids::parse_optional("granted_credential_id", &granted_credential_id)? {
            Some(credential) => Choice::Granted(credential),
            None if allows_own_credential => Choice::MembersOwn,
            None => Choice::None,
        };
        let answer = Answer { tenant_id: &tenant_id, member_id: &member_id, run_id: &run_id, fence };
        Ok((Permit::new(Allowed::new(self, principal, Question::Use(request), answer).await?, OutsideCall), choice))
    }

    /// Asks to read a project's memories or, if `project` is `None`, the member's own. If `conversation` is given, the caller
    /// must be able to read that too.
    pub async fn to_read_memories(
        &self,
        principal: &Principal,
        project: Option<Uuid>,
        conversation: Option<Uuid>,
    ) -> Result<Permit<Memories, Read>> {
        let asked = fleet::CheckMemoryAccessRequest {
            conversation_ids: ids::texts(conversation.as_slice()),
            ..Default::default()
        };
        self.ask_about_memories(principal, project, MemoryUse::Read, asked).await
    }

    /// Asks to read memories for an answer that enters the room `room_id`, which may be empty.
    pub async fn to_search_memories(
        &self,
        principal: &Principal,
        project: Option<Uuid>,
        room_id: String,
    ) -> Result<Permit<Memories, Read>> {
        let asked = fleet::CheckMemoryAccessRequest { room_id, ..Default::default() };
        self.ask_about_memories(principal, project, MemoryUse::Search, asked).await
    }

    pub async fn to_write_memories(
        &self,
        principal: &Principal,
        project: Option<Uuid>,
        cited: Cited,
    ) -> Result<Permit<Memories, Write>> {
        let Cited { conversation_ids, entries, event_sequences, derives, draws_on_conversations } = cited;
        let asked = fleet::CheckMemoryAccessRequest {
            conversation_ids,
            entries,
            event_sequences,
            derives,
            draws_on_conversations,
            ..Default::default()
        };
        self.ask_about_memories(principal, project, MemoryUse::Write, asked).await
    }

    /// Asks to change a scope's settings, or to clean it up. Only its owner may.
    pub async fn to_manage_memories(
        &self,
        principal: &Principal,
        project: Option<Uuid>,
    ) -> Result<Permit<Memories, Manage>> {
        self.ask_about_memories(principal, project, MemoryUse::Manage, Default::default()).await
    }

    async fn ask<R, M>(
        &self,
        principal: &Principal,
        permission: Permission,
        conversation: Option<ConversationId>,
        resource: impl FnOnce(&fleet::CheckAccessResponse) -> R,
    ) -> Result<Permit<R, M>> {
        let request = fleet::CheckAccessRequest {
            principal: Some(principal.forward()),
            permission: permission.into(),
            resource_id: ids::text_or_empty(conversation),
        };
        let response = answer(NAME, self.access().check_access(request.clone()).await)?;
        let fleet::CheckAccessResponse { tenant_id, member_id, run_id, fence, .. } = &response;
        let answer = Answer { tenant_id, member_id, run_id, fence: fence.clone() };
        Ok(Permit::new(Allowed::new(self, principal, Question::Access(request), answer).await?, resource(&response)))
    }

    async fn ask_about_workspace<M>(
        &self,
        principal: &Principal,
        permission: Permission,
        conversation_id: &str,
    ) -> Result<Permit<OwnWorkspace, M>> {
        let conversation = ConversationId::parse("conversation_id", conversation_id)?;
        self.ask(principal, permission, Some(conversation), |answer| OwnWorkspace { conversation, head: answer.head })
            .await
    }

    async fn ask_about_memories<M>(
        &self,
        principal: &Principal,
        project: Option<Uuid>,
        to: MemoryUse,
        mut asked: fleet::CheckMemoryAccessRequest,
    ) -> Result<Permit<Memories, M>> {
        asked.principal = Some(principal.forward());
        asked.project_id = ids::text_or_empty(project);
        asked.set_use(to);
        let response = relayed(NAME, self.access().check_memory_access(asked.clone()).await)?;
        let fleet::CheckMemoryAccessResponse { tenant_id, member_id, run_id, fence, .. } = &response;
        let answer = Answer { tenant_id, member_id, run_id, fence: fence.clone() };
        let allowed = Allowed::new(self, principal, Question::Memories(asked.clone()), answer).await?;
        let scope = project.unwrap_or(allowed.member.into());
        Ok(Permit::new(allowed, Memories { scope, asked, answer: response }))
    }
}
