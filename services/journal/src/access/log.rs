//! Who may read and add to a project's log.

use std::collections::{BTreeSet, HashSet};

use custody_proto::{
    fleet::v1 as fleet,
    journal::v1::{self as pb, Effect, ResourceKind},
};
use custody_runtime::{
    Error, Result,
    call::caller::Principal,
    input::ids::{ConversationId, MemberId, ProjectId, RunId},
    record::{
        audit::{Action, Resource},
        origins::{self, Origins},
    },
    store::{Tx, column, sql},
};
use uuid::Uuid;

use super::{
    Bar, Denial, Permit, Read, Refusal, Tried, Write, audience, claim,
    conversation::{self, Viewer},
    member,
    memory::{self, Source},
    project, resource,
    search::{self, Narrowing, Searcher},
};
use crate::model::{self, directory::Directory, resource::Use};

/// The right to read a project's log and the agent rules that apply, limited to what the room's participants may read.
pub struct LogReader {
    searcher: Searcher,
    pub project: Option<model::project::Row>,
    /// The room that the request named, or else a claim's own.
    pub room: Option<ConversationId>,
}

/// Allows a read of a project's log and agent rules. With no project, only the other agent rules can be read.
pub async fn read(
    tenants: &Directory,
    principal: &Principal,
    project: Option<ProjectId>,
    room: Option<ConversationId>,
) -> Result<Permit<LogReader, Read>> {
    let (mut tx, searcher) = search::read(tenants, principal, &Narrowing::as_room(room)).await?.open();
    let decision = async move {
        if !searcher.general.is_empty() {
            return Err(Denial::General(Bar::Use(ResourceKind::Memories)).into());
        }
        let room = room.or(searcher.delegate.as_ref().and_then(|delegate| delegate.room.conversation));
        let Some(id) = project else {
            return Ok(Permit::new(tx, searcher.member, LogReader { searcher, project: None, room }));
        };
        if let Some(delegate) = &searcher.delegate {
            resource::by_claim(&mut tx, delegate, &Use::of_memories(project, Effect::Read)).await?;
        }
        let found = project::place(&mut tx, searcher.member, id).await?;
        memory::in_no_other_project(&mut tx, id, Vec::from_iter(room.map(|room| room.0))).await?;
        searcher.covers_memories(&mut tx, project).await?.then_some(()).ok_or(Denial::RoomOutsideProject)?;
        Ok(Permit::new(tx, searcher.member, LogReader { searcher, project: Some(found), room }))
    };
    let resource = project.map_or(Resource::Tenant, Resource::Project);
    Tried::by(principal, Action::ProjectRead, resource).decide(tenants, decision).await
}

/// An entry that an event cites, and that the member and their room may read.
pub struct CitedEntry {
    /// The member whose tool payloads and private parts may be read.
    pub reader: Option<MemberId>,
    pub conversation: ConversationId,
    pub sequence: i64,
    /// This keeps other modules from making one.
    _sealed: (),
}

impl LogReader {
    /// Checks access to a conversation entry that an event of the log cites. Returns `None` unless both the reader and
    /// the room's participants may read the entry, and the project still has a pointer to the entry's conversation.
    pub async fn cited(&self, tx: &mut Tx, reference: &pb::EntryReference) -> Result<Option<CitedEntry>> {
        let conversation = ConversationId::parse("conversation_id", &reference.conversation_id)?;
        let project = self.project.as_ref().map(|project| project.id).unwrap_or_default();
        if pointed(tx, project, &[conversation.into()]).await?.is_empty() {
            return Ok(None);
        }
        let (readable, _) = self.searcher.entries(tx, std::slice::from_ref(reference)).await?;
        if readable.is_empty() {
            return Ok(None);
        }
        let reads_own = match &self.searcher.delegate {
            Some(delegate) => {
                let verdict = audience::conversation(tx, delegate, ResourceKind::Conversation, conversation.0).await;
                Refusal::split(verdict)?.unwrap_or_default()
            }
            None => true,
        };
        let reader = reads_own.then_some(self.searcher.member);
        Ok(Some(CitedEntry { reader, conversation, sequence: reference.sequence, _sealed: () }))
    }
}

/// The right to append to a project's log. The project's row is locked.
pub struct LogWriter {
    pub member: MemberId,
    pub project: model::project::Row,
    pub conversation: Option<ConversationId>,
    pub run: Option<RunId>,
    /// The cited entries, in the sequence in which they were cited.
    pub entries: Vec<fleet::SourceEntry>,
    /// The origins of what the claim could read. Empty if a member is writing.
    pub origins: Origins,
}

/// Allows an append to a project's log, after checking access to each entry that it cites.
pub async fn write(
    tenants: &Directory,
    principal: &Principal,
    id: ProjectId,
    conversation: Option<ConversationId>,
    cited: &[&pb::EntryReference],
) -> Result<Permit<LogWriter, Write>> {
    let sources = cited.iter().copied().map(Source::parse).collect::<Result<Vec<_>>>()?;
    let decision = async {
        let (mut tx, member, delegate, conversation) = match principal {
            Principal::Member(caller) => {
                let (mut tx, member) = member::begin_write(tenants, caller, Action::ProjectLog).await?;
                if let Some(named) = conversation {
                    conversation::locked_seat::<Viewer>(&mut tx, &caller.subject, named).await?;
                }
                (tx, member, None, conversation)
            }
            Principal::Claim(claimant) => {
                let (mut tx, delegate) = claim::write(tenants, claimant).await?.open();
                resource::by_claim(&mut tx, &delegate, &Use::of_memories(Some(id), Effect::Write)).await?;
                let member = delegate.member;
                let own = delegate.room.conversation;
                (tx, member, Some(delegate), own)
            }
        };
        let project = project::locked_place(&mut tx, member, id).await?;
        memory::in_no_other_project(&mut tx, id, Vec::from_iter(conversation.map(|named| named.0))).await?;
        let named = BTreeSet::from_iter(column(&sources, |source| source.conversation));
        let heads = memory::heads(&mut tx, principal, delegate.as_ref(), &named).await?;
        if !named.is_empty() && pointed(&mut tx, id.0, &Vec::from_iter(named)).await?.len() < heads.len() {
            return Err(Error::invalid("references", "must cite only conversations that the project points to").into());
        }
        origins::lock_for_deriving(&mut tx).await?;
        let entries = memory::describe(&mut tx, &sources, &heads).await?;
        let origins = memory::drawn(&mut tx, delegate.as_ref(), None, &[]).await?;
        let run = delegate.map(|delegate| delegate.run);
        Ok(Permit::new(tx, member, LogWriter { member, project, conversation, run, entries, origins }))
    };
    Tried::by(principal, Action::ProjectLog, Resource::Project(id)).decide(tenants, decision).await
}

async fn pointed(tx: &mut Tx, project: Uuid, conversations: &[Uuid]) -> Result<HashSet<Uuid>> {
    let pointed = sql::query_scalar!(
        "SELECT resource_id FROM journal.pointers WHERE tenant_id = $1 AND project_id = $2 AND resource_id = ANY ($3) AND kind = RESOURCE_KIND_CONVERSATION()",
        tx.tenant(),
        project,
        conversations,
    );
    Ok(pointed.fetch_all(&mut **tx).await?.into_iter().collect())
}
