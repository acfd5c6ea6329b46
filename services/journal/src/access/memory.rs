//! Who may use a scope of memories, and what a memory may name as its sources.

use std::collections::{BTreeSet, HashMap};

use custody_proto::{
    fleet::v1::{self as fleet, MemoryUse},
    journal::v1::{self as pb, Effect, ResourceKind},
};
use custody_runtime::{
    Error, Reason, Result,
    call::caller::Principal,
    input::ids::{self, ConversationId, ProjectId},
    record::{
        audit::{Action, Resource},
        origins::{Origin, Origins},
    },
    store::{Tx, column, sql},
};
use uuid::Uuid;

use super::{
    Denial, Tried, Verdict, audience,
    claim::Delegate,
    conversation::{self, Viewer},
    project, resource,
    search::{self, Narrowing, Searcher},
    sources::{self, Drawn},
};
use crate::model::{directory::Directory, project_event, redaction, resource::Use};

/// An entry that a memory or an event names as its source.
pub(super) struct Source {
    pub conversation: Uuid,
    sequence: i64,
    id: Option<Uuid>,
}

/// Answers retrieval's question of whether a caller may use a scope of memories, with these sources.
pub async fn check(
    tenants: &Directory,
    principal: &Principal,
    request: &fleet::CheckMemoryAccessRequest,
) -> Result<fleet::CheckMemoryAccessResponse> {
    let project = ProjectId::parse_optional("scope.project_id", &request.project_id)?;
    let room = ConversationId::parse_optional("room_id", &request.room_id)?;
    let sources = request.entries.iter().map(Source::parse).collect::<Result<Vec<_>>>()?;
    let named = request.conversation_ids.iter().map(|id| ids::parse("conversation_id", id));
    let named = named.chain(sources.iter().map(|source| Ok(source.conversation))).collect::<Result<BTreeSet<_>>>()?;
    let asked = request.r#use();
    let mut response = fleet::CheckMemoryAccessResponse::default();
    let effect = match asked {
        MemoryUse::Unspecified => return Err(Error::invalid("use", "must be one that is known")),
        MemoryUse::Read | MemoryUse::Search => Effect::Read,
        MemoryUse::Write | MemoryUse::Manage => Effect::Write,
    };

    let mut permit = search::read(tenants, principal, &Narrowing::as_room(room)).await?;
    let decision = async move {
        let (tx, searcher) = permit.parts();
        let Searcher { member, delegate, .. } = searcher;
        if let Some(delegate) = delegate {
            (asked != MemoryUse::Manage).then_some(()).ok_or(Denial::NotGranted)?;
            resource::by_claim(tx, delegate, &Use::of_memories(project, effect)).await?;
        }
        if let Some(id) = project {
            let found = project::place(tx, *member, id).await?;
            (asked != MemoryUse::Manage || found.owner_id == member.0).then_some(()).ok_or(Denial::NotTheOwner)?;
            (response.roots, response.kept_kinds) = (found.roots, found.kept_kinds);
        } else if effect == Effect::Write {
            response.kept_kinds = redaction::kept_in(tx, member.0).await?;
        }
        let heads = heads(tx, principal, delegate.as_ref(), &named).await?;
        if let Some(delegate) = delegate.as_ref().filter(|_| effect == Effect::Read) {
            for id in &named {
                audience::conversation(tx, delegate, ResourceKind::Conversation, *id).await?;
            }
        }
        if let Some(id) = project.filter(|_| asked == MemoryUse::Write) {
            let room = delegate.as_ref().and_then(|delegate| delegate.room.conversation);
            in_no_other_project(tx, id, Vec::from_iter(named.into_iter().chain(room.map(|room| room.0)))).await?;
        }
        response.entries = describe(tx, &sources, &heads).await?;
        if request.derives {
            let mut origins = drawn(tx, delegate.as_ref(), project, &request.event_sequences).await?;
            for (id, head) in heads.iter().filter(|_| request.draws_on_conversations) {
                origins.extend(sources::of_conversation(tx, *id, *head).await?);
            }
            response.origins = origins.to_proto();
        }
        let tenant = tx.tenant();
        response.redaction_revision = redaction::revision(&mut **tx, tenant).await?;
        (response.tenant_id, response.member_id) = (tenant.to_string(), member.to_string());
        response.fence = delegate.as_ref().map(|delegate| delegate.fence.clone());
        response.run_id = ids::text_or_empty(delegate.as_ref().map(|delegate| delegate.run.0));
        response.conversation_id = ids::text_or_empty(delegate.as_ref().and_then(|one| Some(one.room.conversation?.0)));
        let is_for_room = asked == MemoryUse::Search || delegate.is_some();
        response.closed_to_room = is_for_room && !searcher.covers_memories(tx, project).await?;
        Ok(response)
    };
    let resource = project.map_or(Resource::Tenant, |id| Resource::Memories(id.0));
    Tried::by(principal, Action::MemoryUse, resource).decide(tenants, decision).await
}

/// Returns the origins that a write inherits: those of everything that the writer's claim could read, and those of the
/// project events that the write cites. Conversation entries that the write cites directly are not included.
pub(super) async fn drawn(
    tx: &mut Tx,
    delegate: Option<&Delegate>,
    project: Option<ProjectId>,
    events: &[i64],
) -> Result<Origins> {
    let mut origins = match delegate {
        Some(delegate) => sources::origins(tx, delegate.claim, Drawn::Content).await?.ok_or_else(sources::withdrawn)?,
        None => Origins::default(),
    };
    if let Some(project) = project.filter(|_| !events.is_empty()) {
        let (cited, is_whole) = project_event::origins(tx, project.0, events).await?;
        if !is_whole {
            return Err(Error::new(
                Reason::ReferenceMissing,
                "a cited event has been removed; cite events that can be read",
            ));
        }
        origins.extend(cited.iter());
    }
    Ok(origins)
}

impl Source {
    pub fn parse(entry: &pb::EntryReference) -> Result<Self> {
        Ok(Self {
            conversation: ids::parse("source_entries.conversation_id", &entry.conversation_id)?,
            sequence: entry.sequence,
            id: ids::parse_optional("source_entries.entry_id", &entry.entry_id)?,
        })
    }
}

/// Checks that the principal may read each conversation, and returns the last sequence that they may read in each.
pub(super) async fn heads(
    tx: &mut Tx,
    principal: &Principal,
    delegate: Option<&Delegate>,
    named: &BTreeSet<Uuid>,
) -> Verdict<HashMap<Uuid, i64>> {
    let mut heads = HashMap::new();
    for id in named.iter().copied().map(ConversationId) {
        let seat = match (principal, delegate) {
            (Principal::Member(caller), _) => Some(conversation::seat::<Viewer>(tx, &caller.subject, id).await?),
            (_, Some(delegate)) => {
                resource::by_claim(tx, delegate, &Use::of(ResourceKind::Conversation, id, Effect::Read)).await?
            }
            (_, None) => None,
        };
        heads.insert(id.0, seat.ok_or(Denial::NotGranted)?.head);
    }
    Ok(heads)
}

/// Fails if any of these conversations, or one that they are bound to, belongs to a project other than `project`.
pub(super) async fn in_no_other_project(tx: &mut Tx, project: ProjectId, conversations: Vec<Uuid>) -> Result<()> {
    if conversations.is_empty() {
        return Ok(());
    }
    let other = sql::query!(
        "WITH RECURSIVE bound (id) AS (
             SELECT unnest($2::uuid[])
             UNION SELECT (SELECT bound_id FROM journal.conversations WHERE tenant_id = $1 AND id = bound.id) FROM bound)
         SELECT project_id FROM journal.pointers
         WHERE tenant_id = $1 AND resource_id = ANY (ARRAY(TABLE bound)) AND kind = RESOURCE_KIND_CONVERSATION() AND project_id <> $3 LIMIT 1",
        tx.tenant(),
        &conversations,
        project,
    );
    let remedy = "the conversation belongs to another project; use that project";
    other.fetch_optional(&mut **tx).await?.map_or(Ok(()), |_| Err(Error::new(Reason::ConversationHasProject, remedy)))
}

/// Returns the author and the origins of each source entry. Fails if one cannot be read.
pub(super) async fn describe(
    tx: &mut Tx,
    sources: &[Source],
    heads: &HashMap<Uuid, i64>,
) -> Result<Vec<fleet::SourceEntry>> {
    if sources.is_empty() {
        return Ok(Vec::new());
    }
    // A copy in a bound fork is for the owner of the conversation that it came from to publish.
    let rows = sql::query!(
        r#"SELECT e.id, e.author_id, coalesce(original.owner_id, c.owner_id) AS "owner_id!", e.kind = 'summary' AS "is_summary!"
         FROM unnest($2::uuid[], $3::bigint[], $4::uuid[]) WITH ORDINALITY AS asked (conversation_id, sequence, id, place),
              LATERAL (SELECT id, author_id, kind FROM journal.entries
                       WHERE tenant_id = $1 AND conversation_id = asked.conversation_id AND sequence = asked.sequence
                         AND journal.is_intact(kind, body, id) LIMIT 1) e,
              LATERAL (SELECT owner_id, bound_id FROM journal.conversations WHERE tenant_id = $1 AND id = asked.conversation_id LIMIT 1) c
              LEFT JOIN LATERAL (SELECT s.owner_id FROM journal.copies JOIN journal.conversations s ON (s.tenant_id, s.id) = ($1, source_id)
                                 WHERE c.bound_id IS NOT NULL AND copies.tenant_id = $1 AND conversation_id = asked.conversation_id
                                   AND sequence = asked.sequence AND s.delete_time IS NULL ORDER BY s.create_time LIMIT 1) original ON true
         WHERE e.id = coalesce(asked.id, e.id)
           AND (SELECT true FROM journal.retractions_of($1, asked.conversation_id, asked.sequence) LIMIT 1) IS NULL
         ORDER BY place"#,
        tx.tenant(),
        &column(sources, |source| source.conversation),
        &column(sources, |source| source.sequence),
        &column(sources, |source| source.id) as _,
    );
    let rows = rows.fetch_all(&mut **tx).await?;
    if rows.len() < sources.len()
        || sources.iter().any(|source| Some(&source.sequence) > heads.get(&source.conversation))
    {
        let remedy = "a source entry is not there, or is retracted; name entries that can be read";
        return Err(Error::new(Reason::ReferenceMissing, remedy));
    }
    let mut described = Vec::new();
    for (row, source) in rows.into_iter().zip(sources) {
        let mut origins = Origins::of(tx, row.is_summary.then_some(row.id).as_slice()).await?;
        origins.extend([Origin::entry(source.conversation, source.sequence, row.author_id)]);
        described.push(fleet::SourceEntry {
            entry_id: row.id.to_string(),
            author_id: row.author_id.to_string(),
            conversation_owner_id: row.owner_id.to_string(),
            origins: origins.to_proto(),
        });
    }
    Ok(described)
}
