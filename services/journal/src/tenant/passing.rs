//! Passes a leaving member's conversations, projects and items to someone who can already read them.
//!
//! The new owner can then share and delete them, so a transfer takes an operator or two administrators.

use custody_proto::{
    fleet::v1::{self as fleet, ParcelKind},
    journal::v1::{self as pb, OrderKind, OrderState, ParticipantRole},
};
use custody_runtime::{
    Error, Reason, Result, Role,
    input::{
        ids::{self, ConversationId, ItemId, ProjectId},
        names::Subject,
    },
    record::{
        audit::{Action, Resource},
        ledger::{Act, Kind},
        origins,
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use crate::{
    access::{
        Permit, Write,
        governor::{Governor, needs_second_person},
    },
    model::{holds, member, parcels},
};

const MOST: usize = 1000;

pub async fn pass(mut permit: Permit<Governor, Write>, request: pb::PassOwnershipRequest) -> Result<Vec<Uuid>> {
    let pb::PassOwnershipRequest { request_id, from_subject, to_subject, ids } = request;
    let mut asked = pb::Passing { from_subject, to_subject, ids };
    name_by_ids(permit.tx(), &mut asked).await?;
    if !permit.is_operator() {
        return Err(needs_second_person("passing on a member's things"));
    }
    let attempt = Attempt::new("PassOwnership", &request_id, &asked)?;
    Ok(permit.once(attempt, async |tx, governor| make(tx, governor, &asked).await).await?.ids)
}

/// Replaces each member's subject in `asked` with the member's id. The request is stored in an order and as a digest,
/// and both remain after the member has been erased.
pub async fn name_by_ids(tx: &mut Tx, asked: &mut pb::Passing) -> Result<()> {
    for (field, subject) in [("from_subject", &mut asked.from_subject), ("to_subject", &mut asked.to_subject)] {
        let missing = || Error::new(Reason::MemberNotFound, format!("{field} is no member of the tenant; check it"));
        *subject = member::find(tx, &Subject::parse(field, subject)?).await?.ok_or_else(missing)?.0.to_string();
    }
    Ok(())
}

/// Undoes `name_by_ids`.
pub async fn name_by_subjects(tx: &mut Tx, asked: &mut pb::Passing) -> Result<()> {
    for name in [&mut asked.from_subject, &mut asked.to_subject] {
        let tenant = tx.tenant().0;
        let id = ids::parse("a member's id", name)?;
        let subject =
            sql::query_scalar!("SELECT subject FROM journal.members WHERE tenant_id = $1 AND id = $2", tenant, id);
        *name = subject.fetch_optional(&mut **tx).await?.unwrap_or_default();
    }
    Ok(())
}

/// Checks that the passing is allowed now, and takes the locks for it. `asked` must name its members by id.
pub async fn check(tx: &mut Tx, asked: &pb::Passing) -> Result<Passing> {
    custody_runtime::input::limits::require(asked.ids.len() <= MOST, "ids", "must be at most 1,000")?;
    let mut named = ids::parse_all("ids", &asked.ids)?;
    named.sort_unstable();
    named.dedup();
    let from = ids::parse("from_subject", &asked.from_subject)?;
    let to = ids::parse("to_subject", &asked.to_subject)?;
    let held = holds::held(tx).await?;
    parcels::lock_orders(tx).await?;
    require_leaver_and_heir(tx, from, to).await?;
    if held.contains(&from) || held.contains(&tx.tenant().0) {
        return Err(Error::new(Reason::OnHold, "a legal hold covers what this member owns; it must be released first"));
    }
    Ok(Passing { from, to, named })
}

/// Passes the ownership. The result holds the ids of everything that was passed.
pub async fn make(tx: &mut Tx, governor: &Governor, asked: &pb::Passing) -> Result<Done> {
    let passing = check(tx, asked).await?;
    let rooms = passing.rooms(tx, MOST).await?;
    let items = passing.items(tx, MOST - rooms.len()).await?;
    let projects = passing.projects(tx, MOST - rooms.len() - items.len()).await?;
    passing.record(tx, &rooms, &projects, &items).await?;
    let passed = [&rooms[..], &projects, &items].concat();
    if let Some(id) = passing.named.iter().find(|id| !passed.contains(id)) {
        let remedy = format!("{id} is not a room, a project or an item of this member that the new owner can read");
        return Err(Error::new(Reason::NotPassable, remedy));
    }
    let events =
        (rooms.into_iter().map(|id| (Action::ConversationHandOver, Resource::Conversation(ConversationId(id)))))
            .chain(projects.into_iter().map(|id| (Action::ProjectHandOver, Resource::Project(ProjectId(id)))))
            .chain(items.into_iter().map(|id| (Action::ItemHandOver, Resource::Item(ItemId(id)))));
    Ok(Done::with(events.map(|(action, resource)| governor.event(tx, action, resource)))
        .made(Made { ids: passed, number: 0 }))
}

async fn require_leaver_and_heir(tx: &mut Tx, from: Uuid, to: Uuid) -> Result<()> {
    let found = sql::query!(
        r#"SELECT EXISTS (SELECT FROM journal.members WHERE tenant_id = $1 AND id = $2 AND suspended) OR EXISTS (
                      SELECT FROM journal.orders WHERE tenant_id = $1 AND member_id = $2 AND kind = $4 AND state IN ($5, $6)) AS "is_leaving!",
                  NOT EXISTS (SELECT FROM journal.members WHERE tenant_id = $1 AND id = $2 AND NOT erasing) AS "is_erasing!",
                  EXISTS (SELECT FROM journal.members WHERE tenant_id = $1 AND id = $3 AND NOT suspended AND id <> $2) AS "is_active!""#,
        tx.tenant(),
        from,
        to,
        OrderKind::Erasure as i32,
        OrderState::Planning as i32,
        OrderState::Planned as i32,
    );
    let found = found.fetch_one(&mut **tx).await?;
    let remedy = match () {
        () if found.is_erasing => "this member's erasure has begun, so nothing of theirs can be passed on",
        () if !found.is_leaving => "this member is not leaving; suspend them, or plan their erasure, first",
        () if !found.is_active => "the new owner must be another member, who is not suspended",
        () => return Ok(()),
    };
    Err(Error::new(Reason::NotPassable, remedy))
}

/// A checked transfer of ownership. Its methods lock the rows first and then check the new owner's access again, since
/// that access is revoked under the same locks.
pub struct Passing {
    pub from: Uuid,
    pub to: Uuid,
    /// The ids of the things to transfer. If it is empty, everything that can be transferred is.
    pub named: Vec<Uuid>,
}

/// Records in the restore ledger that these projects have passed from one owner to another.
pub async fn record_projects(tx: &mut Tx, ids: &[Uuid], [from, to]: [Uuid; 2], by_erasure: bool) -> Result<()> {
    let places = sql::query!(
        "SELECT project_id, id FROM journal.project_members WHERE tenant_id = $1 AND project_id = ANY ($2) AND member_id = $3",
        tx.tenant(),
        ids,
        to,
    );
    let acts = (places.fetch_all(&mut **tx).await?.into_iter())
        .map(|one| Act::new(Kind::ProjectPassing, one.project_id).ids([from, to, one.id]).numbers([by_erasure.into()]));
    Act::record_all(tx, acts.collect()).await
}

impl Passing {
    /// Records the transferred conversations, projects and items in the restore ledger. Each act also holds the new
    /// owner's access (their participation, their membership or the first version that they may read), since a backup
    /// may not have it.
    async fn record(&self, tx: &mut Tx, rooms: &[Uuid], projects: &[Uuid], items: &[Uuid]) -> Result<()> {
        let tenant = tx.tenant().0;
        let from = self.from;
        let to = self.to;
        let by_erasure = false;
        let participations = sql::query!(
            "SELECT conversation_id, id FROM journal.grants WHERE tenant_id = $1 AND conversation_id = ANY ($2) AND member_id = $3",
            tenant,
            rooms,
            to,
        );
        let rooms = (participations.fetch_all(&mut **tx).await?.into_iter()).map(|one| {
            Act::new(Kind::RoomPassing, one.conversation_id).ids([from, to, one.id]).numbers([by_erasure.into()])
        });
        let items = sql::query!(
            "SELECT id, first_version FROM journal.items WHERE tenant_id = $1 AND id = ANY ($2)",
            tenant,
            items
        );
        let items = (items.fetch_all(&mut **tx).await?.into_iter())
            .map(|one| Act::new(Kind::ItemPassing, one.id).ids([from, to]).numbers([one.first_version]));
        Act::record_all(tx, rooms.chain(items).collect()).await?;
        record_projects(tx, projects, [from, to], by_erasure).await
    }

    /// Passes conversations, and returns their ids. The former owner stays as a contributor.
    async fn rooms(&self, tx: &mut Tx, most: usize) -> Result<Vec<Uuid>> {
        let locked = sql::query_scalar!(
            "SELECT id FROM journal.conversations c WHERE tenant_id = $1 AND owner_id = $2 AND delete_time IS NULL AND (id = ANY ($4) OR $4 = '{}')
               AND EXISTS (SELECT FROM journal.grants WHERE tenant_id = $1 AND conversation_id = c.id AND member_id = $3)
             ORDER BY id LIMIT $5 FOR NO KEY UPDATE",
            tx.tenant(),
            self.from,
            self.to,
            &self.named,
            most as i64,
        );
        let locked = locked.fetch_all(&mut **tx).await?;
        let passed = sql::query_scalar!(
            "WITH heir AS (UPDATE journal.grants SET role = $5 WHERE tenant_id = $1 AND conversation_id = ANY ($4) AND member_id = $3
                           RETURNING conversation_id),
                  former AS (UPDATE journal.grants SET role = $6 WHERE tenant_id = $1 AND conversation_id IN (TABLE heir) AND member_id = $2)
             UPDATE journal.conversations SET owner_id = $3 WHERE tenant_id = $1 AND id IN (TABLE heir) RETURNING id",
            tx.tenant(),
            self.from,
            self.to,
            &locked,
            ParticipantRole::Owner as i32,
            ParticipantRole::Contributor as i32,
        );
        Ok(passed.fetch_all(&mut **tx).await?)
    }

    async fn projects(&self, tx: &mut Tx, most: usize) -> Result<Vec<Uuid>> {
        let locked = sql::query_scalar!(
            "SELECT id FROM journal.projects p WHERE tenant_id = $1 AND owner_id = $2 AND (id = ANY ($4) OR $4 = '{}')
               AND EXISTS (SELECT FROM journal.project_members WHERE tenant_id = $1 AND project_id = p.id AND member_id = $3)
             ORDER BY id LIMIT $5 FOR UPDATE",
            tx.tenant(),
            self.from,
            self.to,
            &self.named,
            most as i64,
        );
        let locked = locked.fetch_all(&mut **tx).await?;
        let passed = sql::query_scalar!(
            "UPDATE journal.projects p SET owner_id = $2 WHERE tenant_id = $1 AND id = ANY ($3)
               AND EXISTS (SELECT FROM journal.project_members WHERE tenant_id = $1 AND project_id = p.id AND member_id = $2) RETURNING id",
            tx.tenant(),
            self.to,
            &locked,
        );
        Ok(passed.fetch_all(&mut **tx).await?)
    }

    /// Transfers items to the new owner, shares each with the former owner, and returns their ids. If an item is shared
    /// with a project that the new owner is not in, that share stays the former owner's, and ends when the former owner
    /// leaves the project.
    pub async fn items(&self, tx: &mut Tx, most: usize) -> Result<Vec<Uuid>> {
        let locked = sql::query_scalar!(
            "SELECT id FROM journal.items i WHERE tenant_id = $1 AND owner_id = $2 AND delete_time IS NULL AND (id = ANY ($4) OR $4 = '{}')
               AND EXISTS (SELECT FROM journal.reach($3) WHERE item_id = i.id AND first IS NOT NULL OFFSET 0)
             ORDER BY id LIMIT $5 FOR NO KEY UPDATE",
            tx.tenant(),
            self.from,
            self.to,
            &self.named,
            most as i64,
        );
        let locked = locked.fetch_all(&mut **tx).await?;
        let passed = sql::query_scalar!(
            "WITH had AS (SELECT i.id, i.first_version AS former_first, greatest(i.first_version, min(r.first)) AS first
                          FROM journal.items i JOIN journal.reach($3) r ON r.item_id = i.id AND r.first IS NOT NULL
                          WHERE i.tenant_id = $1 AND i.id = ANY ($4) GROUP BY i.id, i.first_version),
                  left_behind AS (UPDATE journal.versions v SET former_owner_id = $2 FROM had
                                  WHERE v.tenant_id = $1 AND v.item_id = had.id AND v.number < had.first AND v.former_owner_id IS NULL),
                  needless AS (DELETE FROM journal.shares WHERE tenant_id = $1 AND item_id IN (SELECT id FROM had) AND member_id = $3),
                  moved AS (UPDATE journal.shares s SET owner_id = $3
                            WHERE tenant_id = $1 AND item_id IN (SELECT id FROM had) AND member_id IS DISTINCT FROM $3
                              AND (project_id IS NULL OR EXISTS (
                                  SELECT FROM journal.project_members WHERE tenant_id = $1 AND project_id = s.project_id AND member_id = $3))),
                  former AS (INSERT INTO journal.shares (item_id, owner_id, member_id, first_version) SELECT id, $3, $2, former_first FROM had)
             UPDATE journal.items i SET owner_id = $3, first_version = had.first FROM had WHERE i.tenant_id = $1 AND i.id = had.id RETURNING i.id",
            tx.tenant(),
            self.from,
            self.to,
            &locked,
        );
        let passed = passed.fetch_all(&mut **tx).await?;
        let versions = sql::query_scalar!(
            "SELECT id FROM journal.versions WHERE tenant_id = $1 AND item_id = ANY ($2) AND former_owner_id IS NULL",
            tx.tenant(),
            &passed,
        );
        let sources = [passed.clone(), versions.fetch_all(&mut **tx).await?].concat();
        for some in sources.chunks(MOST) {
            origins::reassign(tx, some, self.to).await?;
            let kind = ParcelKind::Passed.into();
            let ids = ids::texts(some);
            let member_id = self.to.to_string();
            parcels::push(tx, &[Role::Retrieval], fleet::Parcel { kind, ids, member_id, ..Default::default() }).await?;
        }
        Ok(passed)
    }
}
