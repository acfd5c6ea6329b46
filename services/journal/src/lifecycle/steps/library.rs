//! Items with their files, and the projects that a member owns.

use custody_runtime::{
    Result, Role,
    audit::{Action, Actor, Event, Resource},
    ids::{self, ProjectId},
};
use uuid::Uuid;

use super::{AT_ONCE, Fate, OrderKind, Parcel, Progress, Subject, Target, Turn, parcel};

/// Each takes several requests of the object store.
const VERSIONS_AT_ONCE: usize = 20;

impl Turn {
    pub(super) async fn items(&mut self) -> Progress {
        let (ids, is_real) = (self.next_items().await?, !self.order.is_counting());
        sqlx::query!(
            "SELECT FROM journal.items WHERE tenant_id = $1 AND id = ANY ($2) AND $3 ORDER BY id FOR UPDATE",
            self.tenant(),
            &ids,
            is_real
        )
        .execute(&mut *self.tx)
        .await?;
        let rows = sqlx::query!(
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
        let doomed = self.settle("items", fates.collect()).await?;
        let versions = sqlx::query_scalar!(
            "WITH ended AS (UPDATE journal.items SET delete_time = coalesce(delete_time, clock_timestamp())
                            WHERE tenant_id = $1 AND id = ANY ($2) AND $3)
             SELECT id FROM journal.versions WHERE tenant_id = $1 AND item_id = ANY ($2)",
            self.tenant(),
            &doomed,
            is_real,
        );
        let versions = versions.fetch_all(&mut *self.tx).await?;
        self.send(Subject::Items, &doomed).await?;
        for some in versions.chunks(VERSIONS_AT_ONCE) {
            self.send(Subject::Versions, some).await?;
        }
        Ok(ids.last().map(|id| (*id, 0)))
    }

    async fn next_items(&mut self) -> Result<Vec<Uuid>> {
        let (tenant, after) = (self.tenant(), self.order.last.0);
        Ok(match self.order.target {
            Target::Item(id) => Vec::from_iter(Some(id).filter(|id| *id > after)),
            Target::Member(owner) => {
                let owned = sqlx::query_scalar!(
                    "SELECT id FROM journal.items WHERE tenant_id = $1 AND owner_id = $2 AND id > $3 ORDER BY id LIMIT $4",
                    tenant,
                    owner,
                    after,
                    AT_ONCE,
                );
                owned.fetch_all(&mut *self.tx).await?
            }
            _ if self.order.is_counting() => {
                let expired = sqlx::query_scalar!(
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

    /// All of a tenant's. Its rows go with the tenant's own parcel.
    pub(super) async fn files(&mut self) -> Progress {
        let versions = sqlx::query_scalar!(
            "SELECT id FROM journal.versions WHERE tenant_id = $1 AND id > $2 ORDER BY id LIMIT $3",
            self.tenant(),
            self.order.last.0,
            VERSIONS_AT_ONCE as i64,
        );
        let versions = versions.fetch_all(&mut *self.tx).await?;
        let Some(last) = versions.last() else { return Ok(None) };
        let parcel = Parcel { subject: Subject::Versions.into(), ids: ids::texts(&versions), ..Default::default() };
        parcel::send(&mut self.tx, &mut self.order, &[Role::Journal], parcel).await.map(|()| Some((*last, 0)))
    }

    /// One that has other members passes to one of them, without its name and its roots.
    pub(super) async fn projects(&mut self) -> Progress {
        let is_real = !self.order.is_counting();
        let rows = sqlx::query!(
            "SELECT id, (SELECT member_id FROM journal.project_members pm JOIN journal.members m ON m.tenant_id = $1 AND m.id = pm.member_id
                         WHERE pm.tenant_id = $1 AND project_id = p.id AND member_id <> $2 AND NOT erasing ORDER BY suspended, member_id LIMIT 1) AS heir
             FROM journal.projects p WHERE tenant_id = $1 AND owner_id = $2 AND id > $3 ORDER BY id LIMIT $4",
            self.tenant(),
            self.order.target.member(),
            self.order.last.0,
            AT_ONCE,
        );
        let rows = rows.fetch_all(&mut *self.tx).await?;
        for (id, heir) in Vec::from_iter(rows.iter().filter(|_| is_real).filter_map(|row| Some((row.id, row.heir?)))) {
            sqlx::query!(
                "UPDATE journal.projects SET owner_id = $3, name = 'Untitled', roots = '{}' WHERE tenant_id = $1 AND id = $2",
                self.tenant(),
                id,
                heir,
            )
            .execute(&mut *self.tx)
            .await?;
            let event = Event::new(&self.tx, Actor::Service, Action::ProjectHandOver, Resource::Project(ProjectId(id)));
            event.record(&mut self.tx).await?;
        }
        let fates = rows.iter().map(|row| (row.id, if row.heir.is_some() { Fate::HandedOver } else { Fate::Removed }));
        let doomed = self.settle("projects", fates.collect()).await?;
        self.send(Subject::Projects, &doomed).await.map(|()| rows.last().map(|row| (row.id, 0)))
    }
}
