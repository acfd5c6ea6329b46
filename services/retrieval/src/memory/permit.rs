//! The journal's leave to use one scope of memories.

use std::collections::{BTreeSet, HashSet};

use custody_proto::{
    fleet::v1::{CheckMemoryAccessRequest, CheckMemoryAccessResponse, MemoryUse},
    retrieval::v1::{MemoryScope, MemoryState, memory_scope::Scope},
};
use custody_redact::Policy;
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Actor, Event, Resource},
    caller::Principal,
    fence::Fence,
    ids::{self, MemberId, TenantId},
    lifecycle,
    origins::{self, Origin, Origins},
    redaction::rooted,
    store::Tx,
};
use uuid::Uuid;

use super::{Row, not_found, parse_ids, screen};
use crate::{Retrieval, index::Marks};

pub struct Permit {
    pub(super) retrieval: Retrieval,
    pub caller: Principal,
    pub tenant: TenantId,
    pub member: MemberId,
    pub scope: Uuid,
    asked: CheckMemoryAccessRequest,
    pub answer: CheckMemoryAccessResponse,
}

impl Permit {
    pub async fn ask(
        retrieval: &Retrieval,
        caller: Principal,
        scope: Option<MemoryScope>,
        to: MemoryUse,
    ) -> Result<Self> {
        Self::ask_for(retrieval, caller, scope, CheckMemoryAccessRequest { r#use: to.into(), ..Default::default() })
            .await
    }

    pub async fn to_search(
        retrieval: &Retrieval,
        caller: Principal,
        scope: Option<MemoryScope>,
        room_id: String,
    ) -> Result<Self> {
        let asked = CheckMemoryAccessRequest { r#use: MemoryUse::Search.into(), room_id, ..Default::default() };
        Self::ask_for(retrieval, caller, scope, asked).await
    }

    /// As the room, if one is named.
    pub async fn to_read(
        retrieval: &Retrieval,
        caller: Principal,
        scope: Option<MemoryScope>,
        room_id: &str,
    ) -> Result<Self> {
        match room_id {
            "" => Self::ask(retrieval, caller, scope, MemoryUse::Read).await,
            room_id => Self::to_search(retrieval, caller, scope, room_id.to_owned()).await?.open_to_room(),
        }
    }

    pub fn open_to_room(self) -> Result<Self> {
        if self.answer.closed_to_room { Err(Error::room_outside_project()) } else { Ok(self) }
    }

    /// `asked` lacks only the principal and the project.
    pub async fn ask_for(
        retrieval: &Retrieval,
        caller: Principal,
        scope: Option<MemoryScope>,
        mut asked: CheckMemoryAccessRequest,
    ) -> Result<Self> {
        let project = match scope.and_then(|scope| scope.scope) {
            Some(Scope::ProjectId(id)) => Some(ids::parse("scope.project_id", &id)?),
            Some(Scope::Own(true)) => None,
            _ => return Err(Error::invalid("scope", "is required: a project_id, or own")),
        };
        (asked.principal, asked.project_id) = (Some(caller.forward()), ids::text_or_empty(project));
        let answer = retrieval.journal.check_memories(asked.clone()).await?;
        let (tenant, member) =
            (TenantId::parse("tenant_id", &answer.tenant_id)?, MemberId::parse("member_id", &answer.member_id)?);
        let scope = project.unwrap_or(member.0);
        let permit = Self { retrieval: retrieval.clone(), caller, tenant, member, scope, asked, answer };
        if let Some(fence) = permit.fence()? {
            let mut tx = permit.begin().await?;
            fence.note(&mut tx).await?;
            tx.commit().await?;
        }
        // A search answers with nothing instead, and a write with no text.
        if permit.asked.r#use() == MemoryUse::Read { permit.open_to_room() } else { Ok(permit) }
    }

    /// For a write that stores words, and names no source but its claim's.
    pub async fn to_derive(retrieval: &Retrieval, caller: Principal, scope: Option<MemoryScope>) -> Result<Self> {
        let asked = CheckMemoryAccessRequest { r#use: MemoryUse::Write.into(), derives: true, ..Default::default() };
        Self::ask_for(retrieval, caller, scope, asked).await
    }

    /// Of the words that this permit writes: the member, and what the journal has added.
    pub fn origins(&self) -> Result<Origins> {
        let mut origins = Origins::parse(&self.answer.origins)?;
        origins.extend([Origin::writer(self.member.0)]);
        Ok(origins)
    }

    pub(super) fn is_for_claim(&self) -> bool {
        matches!(self.caller, Principal::Claim(_))
    }

    pub(super) fn is_project(&self) -> bool {
        !self.asked.project_id.is_empty()
    }

    fn fence(&self) -> Result<Option<Fence>> {
        self.answer.fence.clone().map(Fence::parse).transpose()
    }

    pub async fn policy(&self) -> Result<Policy> {
        let rules = self.retrieval.rules.at(self.tenant, self.answer.redaction_revision).await?;
        Ok(rooted(&rules, &self.answer.roots)?.derived)
    }

    pub async fn held(&self) -> Result<Vec<Uuid>> {
        lifecycle::held(&self.retrieval.holds, self.tenant).await
    }

    pub async fn begin(&self) -> Result<Tx> {
        self.retrieval.db.begin(self.tenant).await
    }

    /// For a write that takes its own locks.
    pub async fn enter(&self) -> Result<Tx> {
        let mut tx = self.begin().await?;
        origins::share_turn(&mut tx).await?;
        lifecycle::refuse_if_erased(&mut tx, &[self.member.0]).await?;
        if let Some(fence) = self.fence()? {
            fence.check(&mut tx).await?;
        }
        Ok(tx)
    }

    /// It locks the sources' conversations too. So either `commit` learns of a retraction, or the indexer sees the memory.
    pub async fn lock(&self) -> Result<Tx> {
        self.lock_in(None).await
    }

    /// As `lock`, for a write that cites no entry, and that goes when `conversation` does.
    pub async fn lock_in(&self, conversation: Option<Uuid>) -> Result<Tx> {
        let mut tx = self.enter().await?;
        if let Some(conversation) = conversation
            && Marks::lock(&mut tx, conversation).await?.gone
        {
            return Err(Error::new(Reason::ConversationNotFound, "the conversation has been deleted"));
        }
        let conversations = Vec::from_iter(self.asked.entries.iter().map(|entry| entry.conversation_id.clone()));
        for conversation in BTreeSet::from_iter(parse_ids("source_entries", &conversations)?) {
            Marks::lock(&mut tx, conversation).await?;
        }
        if Marks::lock_memories(&mut tx, self.scope).await?.gone {
            return Err(Error::new(Reason::ProjectNotFound, "the project has been deleted"));
        }
        Ok(tx)
    }

    pub async fn commit(&self, tx: Tx) -> Result<()> {
        self.retrieval.journal.check_memories(self.asked.clone()).await?;
        tx.commit().await?;
        self.retrieval.progress.notify_waiters();
        Ok(())
    }

    /// Those of `ids` that the caller sees, in order.
    pub(super) async fn visible(&self, tx: &mut Tx, ids: &[Uuid]) -> Result<Vec<Row>> {
        let mut rows = Row::load(tx, self.scope, ids).await?;
        let concerns = |row: &Row| row.awaited_ids.iter().chain(&row.writer_ids).any(|id| *id == self.member.0);
        rows.retain(|row| !row.is(MemoryState::Candidate) || concerns(row));
        screen(&self.retrieval, &self.caller, &self.asked.room_id, rows).await
    }

    pub(super) async fn one(&self, tx: &mut Tx, id: Uuid) -> Result<Row> {
        self.visible(tx, &[id]).await?.pop().ok_or_else(not_found)
    }

    /// As `visible`, for the active ones. It reads no text that it need not.
    pub(super) async fn active_among(&self, tx: &mut Tx, ids: &[Uuid]) -> Result<HashSet<Uuid>> {
        let rows = sqlx::query!(
            r#"SELECT id, awaited_ids <> '{}' AS "guarded!" FROM retrieval.memories
               WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3) AND state = 1 AND coalesce(expire_time > now(), true)"#,
            self.tenant.0,
            self.scope,
            ids,
        );
        let (guarded, open): (Vec<_>, Vec<_>) =
            rows.fetch_all(&mut **tx).await?.into_iter().partition(|row| row.guarded);
        let mut active = HashSet::from_iter(open.into_iter().map(|row| row.id));
        if !guarded.is_empty() {
            let guarded = Vec::from_iter(guarded.into_iter().map(|row| row.id));
            active.extend(self.visible(tx, &guarded).await?.into_iter().map(|row| row.id));
        }
        Ok(active)
    }

    /// It names no member of a project but its owner, since the trail must not show who is in it.
    pub fn event(&self, tx: &Tx, action: Action) -> Event {
        let actor = match &self.caller {
            Principal::Claim(claimant) => Actor::Worker(claimant.workload),
            Principal::Member(_) if self.is_project() && self.asked.r#use() != MemoryUse::Manage => Actor::Participant,
            Principal::Member(_) => Actor::Member(self.member),
        };
        Event::new(tx, actor, action, Resource::Memories(self.scope))
    }
}
