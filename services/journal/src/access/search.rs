//! What a search may cover. A search for a room covers only what every participant may read.

use std::collections::{BTreeSet, HashMap};

use custody_proto::{
    fleet::v1 as fleet,
    journal::v1::{self as pb, Effect, ResourceKind},
};
use custody_runtime::{
    Result,
    call::caller::Principal,
    input::ids::{self, ConversationId, ItemId, MemberId, ProjectId},
    record::audit::{Action, Resource},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{
    Permit, Read, Room, Tried, audience,
    claim::Delegate,
    conversation::{self, Viewer},
    item, project,
    resource::{self, Entered},
};
use crate::model::{
    directory::Directory,
    item::Seen,
    redaction,
    resource::{Target, Use},
};

const PAGE_SCOPES: usize = 50_000;

/// The filters that limit a search.
pub struct Narrowing {
    room: Option<ConversationId>,
    conversation: Option<ConversationId>,
    project: Option<ProjectId>,
    document: Option<ItemId>,
    messages: bool,
    documents: bool,
    memories: bool,
}

impl Narrowing {
    pub fn as_room(room: Option<ConversationId>) -> Self {
        Self {
            room,
            conversation: None,
            project: None,
            document: None,
            messages: true,
            documents: true,
            memories: false,
        }
    }

    pub fn parse(asked: fleet::Narrowing) -> Result<Self> {
        Ok(Self {
            room: ConversationId::parse_optional("room_id", &asked.room_id)?,
            conversation: ConversationId::parse_optional("conversation_id", &asked.conversation_id)?,
            project: ProjectId::parse_optional("project_id", &asked.project_id)?,
            document: ItemId::parse_optional("document_id", &asked.document_id)?,
            messages: !asked.without_messages && asked.document_id.is_empty(),
            documents: !asked.without_documents,
            memories: !asked.without_memories && asked.conversation_id.is_empty() && asked.document_id.is_empty(),
        })
    }
}

/// Whoever is searching, and the audience that limits what they may find.
pub struct Searcher {
    pub(super) member: MemberId,
    /// The other members whom the answer will reach.
    others: Vec<Uuid>,
    pub(super) delegate: Option<Delegate>,
    /// The General rooms that the search is for. Each one confines the search to that room's own text.
    pub(super) general: Vec<Uuid>,
}

pub async fn read(tenants: &Directory, principal: &Principal, narrowing: &Narrowing) -> Result<Permit<Searcher, Read>> {
    let decision = async {
        let Entered { mut tx, member, subject, room, delegate, .. } =
            resource::entering(tenants, principal, narrowing.room).await?;
        let mut rooms = vec![room];
        if let Some(named) = narrowing.room.filter(|named| room.conversation != Some(*named)) {
            if let Some(delegate) = &delegate {
                resource::by_claim(&mut tx, delegate, &Use::of(ResourceKind::Conversation, named, Effect::Read))
                    .await?;
            }
            rooms.push(Room::of(&conversation::seat::<Viewer>(&mut tx, &subject, named).await?));
        }
        match (narrowing.conversation, &delegate) {
            (Some(id), Some(delegate)) => {
                _ = resource::by_claim(&mut tx, delegate, &Use::of(ResourceKind::Conversation, id, Effect::Read))
                    .await?
            }
            (Some(id), None) => _ = conversation::seat::<Viewer>(&mut tx, &subject, id).await?,
            (None, _) => {}
        }
        if let Some(id) = narrowing.project {
            project::place(&mut tx, member, id).await?;
        }
        if let (Some(id), None) = (narrowing.document, &delegate) {
            item::by_member(
                &mut tx,
                member,
                &Target { kind: ResourceKind::Document, ..Target::item(id, None) },
                Effect::Read,
            )
            .await?;
        }
        let others = audience::others(&mut tx, member, narrowing.room, delegate.as_ref()).await?;
        let general =
            rooms.into_iter().filter(|room| room.is_general()).filter_map(|room| Some(room.conversation?.0)).collect();
        Ok(Permit::new(tx, member, Searcher { member, others, delegate, general }))
    };
    let (action, resource) = match (narrowing.conversation.or(narrowing.room), narrowing.project, narrowing.document) {
        (Some(id), ..) => (Action::ConversationRead, Resource::Conversation(id)),
        (_, Some(id), _) => (Action::ProjectRead, Resource::Project(id)),
        (.., Some(id)) => (Action::ItemRead, Resource::Item(id)),
        _ => (Action::MemberAct, Resource::Tenant),
    };
    Tried::by(principal, action, resource).decide(tenants, decision).await
}

impl Searcher {
    pub async fn scopes(
        &self,
        tx: &mut Tx,
        narrowing: &Narrowing,
        after: Uuid,
    ) -> Result<fleet::ListReadableScopesResponse> {
        let mut scopes = self.all_scopes(tx, narrowing).await?;
        scopes.retain(|id| *id > after);
        scopes.truncate(PAGE_SCOPES);
        let with_memories =
            narrowing.memories && narrowing.project.is_some() && self.covers_memories(tx, narrowing.project).await?;
        let tenant = tx.tenant();
        Ok(fleet::ListReadableScopesResponse {
            tenant_id: tenant.to_string(),
            with_memories,
            redaction_revision: redaction::revision(&mut **tx, tenant).await?,
            next_page_token: ids::text_or_empty(scopes.get(PAGE_SCOPES - 1).copied()),
            scope_ids: scopes.iter().flat_map(Uuid::as_bytes).copied().collect(),
            ..Default::default()
        })
    }

    /// Returns the ids of the conversations and the versions that the search covers, in order.
    async fn all_scopes(&self, tx: &mut Tx, narrowing: &Narrowing) -> Result<Vec<Uuid>> {
        let grant = self.delegate.as_ref().map(|delegate| delegate.grant);
        tx.plan_by_index().await?;
        // One plan serves every narrowing, since each has a branch of its own that the others skip. The branches for one
        // document and for one chat do not read an item's latest version. They give the item's id in its place, which
        // matches no scope, so the second query always decides those items.
        let reached = sql::query!(
            r#"SELECT ARRAY(SELECT c.id FROM (
                          SELECT id FROM journal.searchable_conversations($2, $3, $4) WHERE $8::uuid IS NULL
                          UNION ALL SELECT id FROM journal.searchable_conversations($2, $3, $4) WHERE id = $8) c
                      WHERE $6 AND c.id = ALL ($5::uuid[])
                        AND ($9::uuid IS NULL OR c.id IN (SELECT resource_id FROM journal.pointers WHERE tenant_id = $1 AND project_id = $9)))
                      || array_agg(latest_id) FILTER (WHERE is_plain) AS "plain!",
                      array_agg(id) FILTER (WHERE NOT is_plain) AS items, array_agg(latest_id) FILTER (WHERE NOT is_plain) AS latest
               FROM (SELECT id, latest_id, is_plain FROM journal.reached_documents($2, $3, $4) WHERE $8::uuid IS NULL AND $10::uuid IS NULL
                     UNION ALL SELECT $10, $10, false WHERE $10 IS NOT NULL
                     UNION ALL SELECT item_id, item_id, false FROM journal.attachments
                               WHERE tenant_id = $1 AND conversation_id = $8 AND $10 IS NULL) d
               WHERE $7 AND cardinality($5::uuid[]) = 0
                 AND ($9::uuid IS NULL OR d.id IN (SELECT resource_id FROM journal.pointers WHERE tenant_id = $1 AND project_id = $9
                                             UNION ALL SELECT item_id FROM journal.shares WHERE tenant_id = $1 AND project_id = $9))"#,
            tx.tenant(),
            self.member,
            &self.others,
            grant,
            &self.general,
            narrowing.messages,
            narrowing.documents,
            narrowing.conversation,
            narrowing.project,
            narrowing.document,
        );
        let reached = reached.fetch_one(&mut **tx).await?;
        let mut scopes = reached.plain;
        scopes.sort_unstable_by_key(Uuid::as_u128);
        let doubtful = reached.items.into_iter().flatten().zip(reached.latest.into_iter().flatten());
        let doubtful = doubtful.filter(|(_, latest)| scopes.binary_search(latest).is_err()).map(|(item, _)| item);
        let doubtful = Vec::from_iter(BTreeSet::from_iter(doubtful));
        if !doubtful.is_empty() {
            let versions = sql::query_scalar!(
                r#"SELECT v.version_id AS "id!" FROM unnest($6::uuid[]) AS item, LATERAL (
                       SELECT s.version_id FROM journal.searchable_versions($2, $3, $4) s
                       WHERE s.id = item AND ($5::uuid IS NULL OR EXISTS (
                           SELECT FROM journal.attachments WHERE tenant_id = $1 AND conversation_id = $5 AND item_id = s.id AND version = s.number))
                       ORDER BY s.number DESC LIMIT 1) v"#,
                tx.tenant(),
                self.member,
                &self.others,
                grant,
                narrowing.conversation,
                &doubtful,
            );
            scopes.extend(versions.fetch_all(&mut **tx).await?);
            scopes.sort_unstable_by_key(Uuid::as_u128);
        }
        scopes.dedup();
        Ok(scopes)
    }

    /// Returns whether the search may cover a project's memories or, with no project, the member's own. The caller has
    /// already checked that the member is in the project.
    pub(super) async fn covers_memories(&self, tx: &mut Tx, project: Option<ProjectId>) -> Result<bool> {
        let Some(ProjectId(project)) = project.filter(|_| !self.others.is_empty() || self.delegate.is_some()) else {
            return Ok(self.general.is_empty() && self.others.is_empty());
        };
        let covers = sql::query_scalar!(
            r#"SELECT cardinality($3::uuid[]) = (SELECT count(*) FROM journal.project_members
                                                 WHERE tenant_id = $1 AND project_id = $2 AND member_id = ANY ($3))
                      AND ($4::uuid IS NULL OR EXISTS (
                           SELECT FROM journal.allowances
                           WHERE tenant_id = $1 AND grant_id = $4 AND kind = $5 AND resource_id = $2 AND effect = $6)) AS "covers!""#,
            tx.tenant(),
            project,
            &self.others,
            self.delegate.as_ref().map(|delegate| delegate.grant),
            ResourceKind::Memories as i32,
            Effect::Read as i32,
        );
        Ok(self.general.is_empty() && covers.fetch_one(&mut **tx).await?)
    }

    /// Filters entries to those that the search may return. Returns their ids, and their conversations' titles by id.
    pub async fn entries(
        &self,
        tx: &mut Tx,
        asked: &[pb::EntryReference],
    ) -> Result<(Vec<String>, HashMap<String, String>)> {
        let mut conversations = Vec::new();
        let mut sequences = Vec::new();
        let mut entries = Vec::new();
        for entry in asked {
            conversations.push(ids::parse("entries.conversation_id", &entry.conversation_id)?);
            sequences.push(entry.sequence);
            entries.push(ids::parse("entries.entry_id", &entry.entry_id)?);
        }
        if asked.is_empty() {
            return Ok(Default::default());
        }
        let rows = sql::query!(
            r#"SELECT asked.id AS "id!", c.id AS "conversation_id!", c.title AS "title!"
               FROM unnest($6::uuid[], $7::bigint[], $8::uuid[]) AS asked (conversation_id, sequence, id),
               LATERAL (SELECT id, title FROM journal.searchable_conversations($2, $3, $4)
                        WHERE id = asked.conversation_id AND id = ALL ($5::uuid[])
                          AND asked.sequence <= coalesce(last_sequence, asked.sequence) LIMIT 1) c,
               LATERAL (SELECT FROM journal.entries
                        WHERE tenant_id = $1 AND conversation_id = asked.conversation_id
                          AND sequence = asked.sequence AND id = asked.id AND journal.is_intact(kind, body, id) LIMIT 1) e
               WHERE (SELECT true FROM journal.retractions_of($1, asked.conversation_id, asked.sequence) LIMIT 1) IS NULL"#,
            tx.tenant(),
            self.member,
            &self.others,
            self.delegate.as_ref().map(|delegate| delegate.grant),
            &self.general,
            &conversations,
            &sequences,
            &entries,
        )
        .fetch_all(&mut **tx)
        .await?;
        let entry_ids = rows.iter().map(|row| row.id.to_string()).collect();
        Ok((entry_ids, rows.into_iter().map(|row| (row.conversation_id.to_string(), row.title)).collect()))
    }

    /// Filters these ids of conversations, items and versions to those that the member may read.
    pub async fn sources(&self, tx: &mut Tx, asked: &[Uuid]) -> Result<Vec<Uuid>> {
        if asked.is_empty() {
            return Ok(Vec::new());
        }
        let readable = sql::query_scalar!(
            r#"SELECT asked AS "id!" FROM unnest($2::uuid[]) AS asked
               WHERE EXISTS (SELECT FROM journal.readable_sources($1) WHERE id = asked OFFSET 0)"#,
            self.member,
            asked,
        );
        Ok(readable.fetch_all(&mut **tx).await?)
    }

    /// Filters these versions to those that the search may return.
    pub async fn versions(&self, tx: &mut Tx, asked: &[Uuid]) -> Result<Vec<Seen>> {
        if asked.is_empty() || !self.general.is_empty() {
            return Ok(Vec::new());
        }
        let found = sqlx::query_as_unchecked!(
            Seen,
            "SELECT s.* FROM unnest($5::uuid[]) AS asked,
             LATERAL (SELECT item_id, number FROM journal.versions WHERE tenant_id = $1 AND id = asked LIMIT 1) v,
             LATERAL (SELECT * FROM journal.searchable_versions($2, $3, $4) WHERE id = v.item_id AND number = v.number LIMIT 1) s",
            tx.tenant(),
            self.member,
            &self.others,
            self.delegate.as_ref().map(|delegate| delegate.grant),
            asked,
        );
        Ok(found.fetch_all(&mut **tx).await?)
    }
}
