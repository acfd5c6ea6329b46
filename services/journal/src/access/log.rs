//! Who may read and add to a project's log, and who may read and change rules for agents.

use std::collections::{BTreeSet, HashSet};

use custody_proto::{
    fleet::v1 as fleet,
    journal::v1::{self as pb, Effect, ResourceKind},
};
use custody_runtime::{
    Error, Result,
    audit::{Action, Resource},
    caller::{Caller, Principal},
    ids::{ConversationId, MemberId, ProjectId, RunId},
    limits::Limits,
    origins::{self, Origins},
    store::{Tx, column},
};
use uuid::Uuid;

use super::{
    Bar, Denial, Manage, MemberPermit, Permit, Read, Tried,
    claim::{self, ClaimPermit},
    conversation,
    memory::{self, Source},
    project::{self, Need},
    resource,
    search::{self, Narrowing, Searcher},
};
use crate::{Journal, agent_rule::Scope, entry, resource::Use};

/// Leave to read, for an answer that will enter a room.
pub struct Reader {
    searcher: Searcher,
    pub project: Option<crate::project::Row>,
    /// The one that was named, or else a claim's own.
    pub room: Option<ConversationId>,
}

pub async fn read(
    journal: &Journal,
    principal: &Principal,
    project: Option<ProjectId>,
    room: Option<ConversationId>,
) -> Result<Reader> {
    let mut searcher = search::begin(journal, principal, &Narrowing::as_room(room)).await?;
    let decision = async move {
        if !searcher.general.is_empty() {
            return Err(Denial::General(Bar::Use(ResourceKind::Memories)).into());
        }
        let room = room.or(searcher.delegate.as_ref().and_then(|delegate| delegate.room.conversation));
        let Some(id) = project else { return Ok(Reader { searcher, project: None, room }) };
        if let Some(delegate) = &searcher.delegate {
            resource::by_claim(&mut searcher.tx, delegate, &Use::of_memories(project, Effect::Read)).await?;
        }
        let found = project::place(&mut searcher.tx, searcher.member, id).await?;
        memory::in_no_other_project(&mut searcher.tx, id, Vec::from_iter(room.map(|room| room.0))).await?;
        searcher.covers_memories(project).await?.then_some(()).ok_or(Denial::RoomOutsideProject)?;
        Ok(Reader { searcher, project: Some(found), room })
    };
    let resource = project.map_or(Resource::Tenant, Resource::Project);
    Tried::by(principal, Action::ProjectRead, resource).decide(journal, decision).await
}

impl Reader {
    pub fn tx(&mut self) -> &mut Tx {
        &mut self.searcher.tx
    }

    /// `None` unless the reader, and the room, may read it, and the project still points to its conversation.
    pub async fn entry(&mut self, limits: &Limits, reference: &pb::EntryReference) -> Result<Option<pb::Entry>> {
        let id = ConversationId::parse("conversation_id", &reference.conversation_id)?;
        let project = self.project.as_ref().map(|project| project.id).unwrap_or_default();
        if pointed(self.tx(), project, &[id.0]).await?.is_empty()
            || self.searcher.entries(std::slice::from_ref(reference)).await?.0.is_empty()
        {
            return Ok(None);
        }
        entry::read::one(&mut self.searcher.tx, limits, id, reference.sequence, self.searcher.member).await
    }
}

/// Leave to append. It holds the project's lock.
pub struct Writer {
    pub tx: Tx,
    pub member: MemberId,
    pub project: crate::project::Row,
    pub conversation: Option<ConversationId>,
    pub run: Option<RunId>,
    /// One for each entry that was cited, in order.
    pub entries: Vec<fleet::SourceEntry>,
    /// Of the claim, if there is one.
    pub origins: Origins,
}

pub async fn write(
    journal: &Journal,
    principal: &Principal,
    id: ProjectId,
    conversation: Option<ConversationId>,
    cited: &[&pb::EntryReference],
) -> Result<Writer> {
    let sources = cited.iter().copied().map(Source::parse).collect::<Result<Vec<_>>>()?;
    let decision = async {
        let (mut tx, member, delegate, conversation) = match principal {
            Principal::Member(caller) => {
                let MemberPermit { mut tx, member, .. } =
                    super::act_on_self(journal, caller, Action::ProjectLog).await?;
                if let Some(named) = conversation {
                    conversation::locked_seat::<Read>(&mut tx, &caller.subject, named).await?;
                }
                (tx, member, None, conversation)
            }
            Principal::Claim(claimant) => {
                let ClaimPermit { mut tx, delegate } = claim::change(journal, claimant).await?;
                resource::by_claim(&mut tx, &delegate, &Use::of_memories(Some(id), Effect::Write)).await?;
                let (member, own) = (delegate.member, delegate.room.conversation);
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
        origins::share_turn(&mut tx).await?;
        let entries = memory::describe(&mut tx, &sources, &heads).await?;
        let origins = memory::drawn(&mut tx, delegate.as_ref(), None, &[]).await?;
        Ok(Writer { tx, member, project, conversation, run: delegate.map(|delegate| delegate.run), entries, origins })
    };
    Tried::by(principal, Action::ProjectLog, Resource::Project(id)).decide(journal, decision).await
}

async fn pointed(tx: &mut Tx, project: Uuid, conversations: &[Uuid]) -> Result<HashSet<Uuid>> {
    let pointed = sqlx::query_scalar!(
        "SELECT resource_id FROM journal.pointers WHERE tenant_id = $1 AND project_id = $2 AND resource_id = ANY ($3) AND kind = 1",
        tx.tenant().0,
        project,
        conversations,
    );
    Ok(pointed.fetch_all(&mut **tx).await?.into_iter().collect())
}

/// Leave to change one rule. It holds a lock that orders the changes to its scope.
pub struct RulePermit {
    pub tx: Tx,
    pub member: MemberId,
    pub roots: Vec<String>,
}

/// `fixes` says whether the rule will be a fixed one.
pub async fn rule(
    journal: &Journal,
    caller: &Caller,
    (scope, name): (Scope, &str),
    fixes: bool,
    action: Action,
) -> Result<RulePermit> {
    match scope {
        Scope::Tenant => {
            let MemberPermit { mut tx, member, .. } = super::administer_tenant(journal, caller, action).await?;
            tx.take_turn(custody_runtime::ids::hashed(&[b"agent rules", tx.tenant().0.as_bytes()])).await?;
            Ok(RulePermit { tx, member, roots: Vec::new() })
        }
        Scope::Conversation(id) => {
            let Permit { mut tx, seat } = super::change::<Manage>(journal, caller, id, action).await?;
            Ok(RulePermit {
                roots: crate::project::roots::of_conversation(&mut tx, id).await?,
                tx,
                member: seat.member,
            })
        }
        Scope::Project(id) => {
            let decision = async {
                let project::ProjectPermit { mut tx, member, project } =
                    project::change(journal, caller, id, Need::Member, action).await?;
                let was_fixed = crate::agent_rule::find(&mut tx, scope, name).await?.is_some_and(|rule| rule.fixed);
                if (fixes || was_fixed) && project.owner_id != member.0 {
                    return Err(Denial::NotTheOwner.into());
                }
                Ok(RulePermit { tx, member, roots: project.roots })
            };
            Tried::ByMember(caller, action, Resource::Project(id)).decide(journal, decision).await
        }
    }
}
