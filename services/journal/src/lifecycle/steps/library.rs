//! The steps that remove items with their files, and the projects that a member owns.

use custody_runtime::{
    Result, Role,
    input::ids::{self, ProjectId},
    record::audit::{Action, Actor, Event, Resource},
    store::sql,
};
use uuid::Uuid;

use super::{AT_ONCE, Fate, OrderKind, Parcel, ParcelKind, Progress, Stepper, Store, Target};
use crate::{lifecycle::parcel, tenant::passing};

/// How many versions one parcel holds. It is small, since each takes several requests to the object store.
const VERSIONS_AT_ONCE: usize = 20;

impl Stepper {
    pub(super) async fn items(&mut self) -> Progress {
        let ids = self.next_items().await?;
        let is_real = !self.order.is_counting();
        sql::query!(
            "SELECT FROM journal.items WHERE tenant_id = $1 AND id = ANY ($2) AND $3 ORDER BY id FOR UPDATE",
            self.tenant(),
            &ids,
            is_real
        )
        .execute(&mut *self.tx)
        .await?;
        let rows = sql::query!(
            r#"SELECT id, journal.is_held(i, $3) AS "held!", journal.has_expired(i, $4::timestamptz[]) AS "expired!"
               FROM journal.items i WHERE tenant_id = $1 AND id = ANY ($2) ORDER BY id"#,
            self.tenant(),
            &ids,
            &self.held,
            self.cutoffs(self.policy.documents) as _,
        );
        let is_clean_up = self.order.kind == OrderKind::CleanUp;
        let fates = rows.fetch_all(&mut *self.tx).await?.into_iter().map(|row| match () {
            () if is_clean_up && !row.expired => (row.id, Fate::Revived),
            () => (row.id, if row.held { Fate::Held } else { Fate::Removed }),
        });
        let mut fates = Vec::from_iter(fates);
        // An item that has been cleaned up has no row, but what was derived from it must still be removed.
        if matches!(self.order.target, Target::Item(_)) && fates.is_empty() {
            fates.extend(ids.iter().map(|id| (*id, Fate::Removed)));
        }
        self.keep_to_resolution(&mut fates).await?;
        let doomed = self.settle(Store::Items, fates).await?;
        self.count_shared(&doomed).await?;
        let versions = sql::query_scalar!(
            "WITH ended AS (UPDATE journal.items SET delete_time = coalesce(delete_time, clock_timestamp())
                            WHERE tenant_id = $1 AND id = ANY ($2) AND $3)
             SELECT id FROM journal.versions WHERE tenant_id = $1 AND item_id = ANY ($2)",
            self.tenant(),
            &doomed,
            is_real,
        );
        let versions = versions.fetch_all(&mut *self.tx).await?;
        self.destroy(if is_clean_up { ParcelKind::ExpiredItems } else { ParcelKind::Items }, &doomed).await?;
        for some in versions.chunks(VERSIONS_AT_ONCE) {
            self.send(ParcelKind::Versions, some).await?;
        }
        Ok(ids.last().map(|id| (*id, 0)))
    }

    async fn count_shared(&mut self, items: &[Uuid]) -> Result<()> {
        if self.order.kind != OrderKind::Erasure || !self.order.is_counting() {
            return Ok(());
        }
        let shared = sql::query!(
            r#"SELECT item_id AS "id!", bool_or(in_corpus) AS "in_corpus!" FROM (
                   SELECT item_id, member_id IS NULL AND project_id IS NULL AS in_corpus FROM journal.shares
                   WHERE tenant_id = $1 AND item_id = ANY ($2)
                   UNION ALL SELECT item_id, false FROM journal.attachments a WHERE tenant_id = $1 AND item_id = ANY ($2) AND EXISTS (
                       SELECT FROM journal.grants WHERE tenant_id = $1 AND conversation_id = a.conversation_id
                         AND member_id <> journal.owner_of(a.item_id))
               ) given GROUP BY 1 ORDER BY 1"#,
            self.tenant(),
            items,
        );
        let shared = shared.fetch_all(&mut *self.tx).await?;
        for (store, in_corpus) in [("corpus_documents", true), ("shared_items", false)] {
            let ids = Vec::from_iter(shared.iter().filter(|row| row.in_corpus == in_corpus).map(|row| row.id));
            self.count_loss(store, ids.len(), &ids).await?;
        }
        Ok(())
    }

    async fn next_items(&mut self) -> Result<Vec<Uuid>> {
        let tenant = self.tenant();
        let after = self.order.last.0;
        Ok(match self.order.target {
            Target::Item(id) => Vec::from_iter(Some(id).filter(|id| *id > after)),
            Target::Member(owner) => {
                let owned = sql::query_scalar!(
                    "SELECT id FROM journal.items WHERE tenant_id = $1 AND owner_id = $2 AND id > $3 ORDER BY id LIMIT $4",
                    tenant,
                    owner,
                    after,
                    AT_ONCE,
                );
                owned.fetch_all(&mut *self.tx).await?
            }
            _ if self.order.is_counting() => {
                let expired = sql::query_scalar!(
                    "SELECT id FROM journal.items i WHERE tenant_id = $1 AND id > $2 AND journal.has_expired(i, $3::timestamptz[]) ORDER BY id LIMIT $4",
                    tenant,
                    after,
                    self.cutoffs(self.policy.documents) as _,
                    AT_ONCE,
                );
                expired.fetch_all(&mut *self.tx).await?
            }
            _ => self.previewed(true).await?,
        })
    }

    /// Removes the Library's files. A tenant's erasure removes every version's objects here, and the rows later, in the
    /// parcel for the whole tenant. A member's erasure removes the versions that stayed the member's when their item
    /// passed to a new owner.
    pub(super) async fn files(&mut self) -> Progress {
        if let Some(member) = self.order.target.member() {
            return self.left_behind(member).await;
        }
        let versions = sql::query_scalar!(
            "SELECT id FROM journal.versions WHERE tenant_id = $1 AND id > $2 ORDER BY id LIMIT $3",
            self.tenant(),
            self.order.last.0,
            VERSIONS_AT_ONCE as i64,
        );
        let versions = versions.fetch_all(&mut *self.tx).await?;
        let Some(last) = versions.last() else { return Ok(None) };
        let parcel = Parcel { kind: ParcelKind::Versions.into(), ids: ids::texts(&versions), ..Default::default() };
        parcel::send(&mut self.tx, &mut self.order, &[Role::Journal], parcel).await.map(|()| Some((*last, 0)))
    }

    async fn left_behind(&mut self, member: Uuid) -> Progress {
        let rows = sql::query!(
            r#"SELECT id, journal.is_covered(ARRAY[id], $5) AS "held!" FROM journal.versions
               WHERE tenant_id = $1 AND former_owner_id = $2 AND id > $3 ORDER BY id LIMIT $4"#,
            self.tenant(),
            member,
            self.order.last.0,
            VERSIONS_AT_ONCE as i64,
            &self.held,
        );
        let rows = rows.fetch_all(&mut *self.tx).await?;
        let fates = rows.iter().map(|row| (row.id, if row.held { Fate::Held } else { Fate::Removed }));
        let doomed = self.settle(Store::Versions, fates.collect()).await?;
        self.send(ParcelKind::Versions, &doomed).await.map(|()| rows.last().map(|row| (row.id, 0)))
    }

    /// Handles the projects that the erased member owns. A project with other members passes to one of them, and a
    /// project with former members is kept for what they wrote. In both cases its name and root folders are cleared.
    /// Any other project is removed.
    pub(super) async fn projects(&mut self) -> Progress {
        let is_real = !self.order.is_counting();
        let rows = sql::query!(
            r#"SELECT id, (SELECT member_id FROM journal.project_members pm JOIN journal.members m ON m.tenant_id = $1 AND m.id = pm.member_id
                           WHERE pm.tenant_id = $1 AND project_id = p.id AND member_id <> $2 AND NOT erasing
                           ORDER BY suspended, member_id LIMIT 1) AS heir,
                      joiner_ids IS NULL OR EXISTS (
                          SELECT FROM journal.members WHERE tenant_id = $1 AND id = ANY (joiner_ids) AND id <> $2 AND NOT erasing) AS "was_shared!"
               FROM journal.projects p WHERE tenant_id = $1 AND id > $3 AND (owner_id = $2 OR owner_id = journal.nobody() AND $2 = ANY (joiner_ids))
               ORDER BY id LIMIT $4"#,
            self.tenant(),
            self.order.target.member(),
            self.order.last.0,
            AT_ONCE,
        );
        let rows = rows.fetch_all(&mut *self.tx).await?;
        let fate = |heir: Option<Uuid>, was_shared| match (heir, was_shared) {
            (Some(_), _) => Fate::HandedOver,
            (None, true) => Fate::KeptForOthers,
            (None, false) => Fate::Removed,
        };
        let mut fates = Vec::from_iter(rows.iter().map(|row| (row.id, fate(row.heir, row.was_shared))));
        self.keep_to_resolution(&mut fates).await?;
        for (row, _) in rows.iter().zip(&fates).filter(|(_, (_, fate))| is_real && *fate != Fate::Removed) {
            sql::query!(
                "UPDATE journal.projects SET owner_id = coalesce($3, journal.nobody()), name = 'Untitled', roots = '{}' WHERE tenant_id = $1 AND id = $2",
                self.tenant(),
                row.id,
                row.heir,
            )
            .execute(&mut *self.tx)
            .await?;
            if let Some(heir) = row.heir {
                let former = self.order.target.id(&self.tx);
                passing::record_projects(&mut self.tx, &[row.id], [former, heir], true).await?;
                let event =
                    Event::new(&self.tx, Actor::Service, Action::ProjectHandOver, Resource::Project(ProjectId(row.id)));
                event.record(&mut self.tx).await?;
            }
        }
        let doomed = self.settle(Store::Projects, fates).await?;
        self.destroy(ParcelKind::Projects, &doomed).await.map(|()| rows.last().map(|row| (row.id, 0)))
    }
}
