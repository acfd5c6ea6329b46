//! A caller's access to one scope of memories.

use std::{
    collections::{BTreeSet, HashSet},
    ops::Deref,
};

use custody_proto::{
    fleet::v1::{CheckMemoryAccessResponse, MemoryUse},
    retrieval::v1::{MemoryScope, MemoryState, memory_scope::Scope},
};
use custody_runtime::{
    Error, Reason, Result,
    call::caller::Principal,
    input::{
        ids,
        redaction::{Boundary, Derived, Redactor, rooted},
    },
    peers::journal::{Cited, Manage, Memories, Permit, Read, Write, Writes, Writing},
    record::{
        audit::{Action, Actor, Event, Resource},
        origins::{Origin, Origins},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{Row, not_found, parse_ids, screen};
use crate::{Retrieval, index::Marks};

/// The journal's permit for one scope, with what retrieval adds to it: the scope's locks, and which memories the caller
/// sees.
pub struct ScopePermit<M> {
    pub(super) retrieval: Retrieval,
    permit: Permit<Memories, M>,
}

impl<M> Deref for ScopePermit<M> {
    type Target = Permit<Memories, M>;

    fn deref(&self) -> &Self::Target {
        &self.permit
    }
}

/// Returns the project that a request names, or `None` for the member's own memories.
fn project(scope: Option<MemoryScope>) -> Result<Option<Uuid>> {
    match scope.and_then(|scope| scope.scope) {
        Some(Scope::ProjectId(id)) => ids::parse("scope.project_id", &id).map(Some),
        Some(Scope::Own(true)) => Ok(None),
        _ => Err(Error::invalid("scope", "is required: a project_id, or own")),
    }
}

impl ScopePermit<Read> {
    /// Asks to read a scope, and `conversation` too if it is given. For a claim, this fails if the run's answer would
    /// be shown to someone who may not read the scope.
    pub async fn to_read(
        retrieval: &Retrieval,
        caller: Principal,
        scope: Option<MemoryScope>,
        conversation: Option<Uuid>,
    ) -> Result<Self> {
        let permit = retrieval.journal.to_read_memories(&caller, project(scope)?, conversation).await?;
        Self { retrieval: retrieval.clone(), permit }.open_to_room()
    }

    /// Asks to search a scope. This succeeds even if the answer would be shown to someone who may not read the scope,
    /// but the search must then return nothing.
    pub async fn to_search(
        retrieval: &Retrieval,
        caller: Principal,
        scope: Option<MemoryScope>,
        room_id: String,
    ) -> Result<Self> {
        let permit = retrieval.journal.to_search_memories(&caller, project(scope)?, room_id).await?;
        Ok(Self { retrieval: retrieval.clone(), permit })
    }

    /// Asks to read a scope. If `room_id` names a conversation, all its participants must be allowed to read the scope
    /// too.
    pub async fn to_read_in_room(
        retrieval: &Retrieval,
        caller: Principal,
        scope: Option<MemoryScope>,
        room_id: &str,
    ) -> Result<Self> {
        match room_id {
            "" => Self::to_read(retrieval, caller, scope, None).await,
            room_id => Self::to_search(retrieval, caller, scope, room_id.to_owned()).await?.open_to_room(),
        }
    }
}

impl ScopePermit<Write> {
    /// Asks to write to a scope. For a claim, this succeeds even if the run's answer would be shown to someone who may
    /// not read the scope, but the write's response must then hold no stored text.
    pub async fn to_write(
        retrieval: &Retrieval,
        caller: Principal,
        scope: Option<MemoryScope>,
        cited: Cited,
    ) -> Result<Self> {
        let permit = retrieval.journal.to_write_memories(&caller, project(scope)?, cited).await?;
        Ok(Self { retrieval: retrieval.clone(), permit })
    }

    /// Asks for a write that stores text and cites nothing. If the caller is a claim, everything that the claim could
    /// read is still recorded as the text's origins.
    pub async fn to_derive(retrieval: &Retrieval, caller: Principal, scope: Option<MemoryScope>) -> Result<Self> {
        Self::to_write(retrieval, caller, scope, Cited { derives: true, ..Default::default() }).await
    }
}

impl ScopePermit<Manage> {
    pub async fn to_manage(retrieval: &Retrieval, caller: Principal, scope: Option<MemoryScope>) -> Result<Self> {
        let permit = retrieval.journal.to_manage_memories(&caller, project(scope)?).await?;
        Ok(Self { retrieval: retrieval.clone(), permit })
    }
}

impl<M: Writes> ScopePermit<M> {
    /// Returns the origins of the text that this permit writes: the member, and those that the journal gave.
    pub fn origins(&self) -> Result<Origins> {
        let mut origins = Origins::parse(&self.answer().origins)?;
        origins.extend([Origin::writer(self.member.0)]);
        Ok(origins)
    }

    /// Returns the tenant's policy, as it holds for this scope.
    pub(super) async fn redactor(&self) -> Result<Redactor> {
        let redactor = self.retrieval.redaction.at(self.tenant, self.answer().redaction_revision).await?;
        Ok(rooted(&redactor, &self.answer().roots)?.keeping(&self.answer().kept_kinds))
    }

    /// Returns the boundary that derived text must pass before it is stored in this scope.
    pub async fn boundary(&self) -> Result<Boundary<Derived>> {
        Ok(self.redactor().await?.derived)
    }

    /// Begins a write, and locks the scope. It first locks the conversations of the cited entries, so that a concurrent
    /// retraction is not missed: either the access check that is repeated at commit sees the retraction, or the indexer
    /// sees the new memory when it handles the retraction.
    ///
    /// A write that cites no entry can give `conversation` instead, if its rows must be removed together with that
    /// conversation.
    pub async fn lock(&self, conversation: Option<Uuid>) -> Result<Writing> {
        let mut tx = self.begin().await?;
        if let Some(conversation) = conversation
            && Marks::lock(&mut tx, conversation).await?.gone
        {
            return Err(Error::new(Reason::ConversationNotFound, "the conversation has been deleted"));
        }
        let cited = Vec::from_iter(self.resource().asked.entries.iter().map(|entry| entry.conversation_id.clone()));
        for conversation in BTreeSet::from_iter(parse_ids("source_entries", &cited)?) {
            Marks::lock(&mut tx, conversation).await?;
        }
        if Marks::lock_memories(&mut tx, self.scope()).await?.gone {
            return Err(Error::new(Reason::ProjectNotFound, "the project has been deleted"));
        }
        Ok(tx)
    }

    /// Does a write once, under the scope's lock, and then wakes the callers who wait for the index.
    pub async fn once(&self, attempt: Attempt, work: impl AsyncFnOnce(&mut Tx) -> Result<Done>) -> Result<Made> {
        let made = self.lock(None).await?.once(attempt, work).await?;
        self.retrieval.progress.notify_waiters();
        Ok(made)
    }

    /// Makes an audit event about the scope. The event names no member of a project except the owner, since the trail
    /// must not show who is in a project.
    pub fn event(&self, tx: &Tx, action: Action) -> Event {
        let resource = Resource::Memories(self.scope());
        if !self.is_for_claim() && self.is_project() && self.resource().asked.r#use() != MemoryUse::Manage {
            return Event::new(tx, Actor::Participant, action, resource);
        }
        self.permit.event(tx, action, resource)
    }
}

impl<M> ScopePermit<M> {
    pub fn scope(&self) -> Uuid {
        self.resource().scope
    }

    pub fn answer(&self) -> &CheckMemoryAccessResponse {
        &self.resource().answer
    }

    /// Fails if the answer would be shown in a conversation that has a participant who may not read the scope.
    pub fn open_to_room(self) -> Result<Self> {
        if self.answer().closed_to_room { Err(Error::room_outside_project()) } else { Ok(self) }
    }

    pub(super) fn is_for_claim(&self) -> bool {
        matches!(self.principal, Principal::Claim(_))
    }

    pub(super) fn is_project(&self) -> bool {
        !self.resource().asked.project_id.is_empty()
    }

    pub async fn held(&self) -> Result<Vec<Uuid>> {
        self.retrieval.journal.held(self.tenant).await
    }

    /// Loads those of `ids` that the caller may see, sorted as `ids` is.
    pub(super) async fn visible(&self, tx: &mut Tx, ids: &[Uuid]) -> Result<Vec<Row>> {
        let mut rows = Row::load(tx, self.scope(), ids).await?;
        let concerns = |row: &Row| row.awaited_ids.iter().chain(&row.writer_ids).any(|id| *id == self.member.0);
        rows.retain(|row| !row.is(MemoryState::Candidate) || concerns(row));
        screen(&self.retrieval, &self.principal, &self.resource().asked.room_id, rows).await
    }

    pub(super) async fn one(&self, tx: &mut Tx, id: Uuid) -> Result<Row> {
        self.visible(tx, &[id]).await?.pop().ok_or_else(not_found)
    }

    /// Returns those of `ids` that are active and that the caller may see. It loads a memory's text only if `screen`
    /// must check that memory.
    pub(super) async fn active_among(&self, tx: &mut Tx, ids: &[Uuid]) -> Result<HashSet<Uuid>> {
        let rows = sql::query!(
            r#"SELECT id, awaited_ids <> '{}' AS "guarded!" FROM retrieval.memories
               WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3) AND state = MEMORY_STATE_ACTIVE()
                 AND retrieval.is_unexpired(expire_time)"#,
            self.tenant,
            self.scope(),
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
}
