//! The journal's own share of parcels and exports: the Library's files, private state, and presence.

use custody_proto::fleet::v1 as fleet;
use custody_runtime::{
    Result, Role,
    call::caller::Caller,
    input::ids::{MemberId, TenantId},
    lifecycle::{Archive, Coordinator, ParcelKind, Steward, Work},
    store::sql,
};
use uuid::Uuid;

use crate::{
    Journal, access,
    chat::{presence, state},
    lifecycle::{export, parcel},
};

#[tonic::async_trait]
impl Coordinator for Journal {
    async fn pull(&self) -> Result<fleet::PullParcelResponse> {
        parcel::pull(&self.db, Role::Journal, &self.shutdown).await
    }

    async fn report(&self, report: fleet::ReportParcelRequest) -> Result<()> {
        parcel::report(&self.db, Role::Journal, report).await
    }

    async fn identify(&self, caller: &Caller) -> Result<(TenantId, MemberId)> {
        access::member::export(&self.tenants, caller).await
    }

    async fn note_export(
        &self,
        tenant: TenantId,
        member: MemberId,
        orders: &[Uuid],
    ) -> Result<fleet::NoteExportResponse> {
        export::note(self.db.begin(tenant).await?, member, Role::Journal, orders).await
    }
}

#[tonic::async_trait]
impl Steward for Journal {
    async fn remove(&self, work: &Work) -> Result<bool> {
        if state::remove::for_parcel(work).await? {
            return Ok(true);
        }
        for version in work.ids.iter().filter(|_| work.kind == ParcelKind::Versions) {
            let count = self.files.remove(work.tenant, *version).await?;
            let mut tx = work.begin().await?;
            work.tally(&mut tx, "objects", count).await?;
            tx.commit().await?;
        }
        if matches!(work.kind, ParcelKind::Tenant | ParcelKind::Member | ParcelKind::Conversations) {
            let count = presence::forget(self, work.tenant, &work.ids).await;
            let mut tx = work.begin().await?;
            work.tally(&mut tx, "presence", count).await?;
            tx.commit().await?;
        }
        Ok(false)
    }

    async fn count(&self, work: &Work) -> Result<Vec<(&'static str, i64)>> {
        let mut count = 0;
        for version in work.ids.iter().filter(|_| work.kind == ParcelKind::Versions) {
            count += self.files.count(work.tenant, *version).await? as i64;
        }
        Ok(vec![("objects", count)])
    }

    async fn readable(&self, tenant: TenantId, member: MemberId) -> Result<Vec<Uuid>> {
        access::readable::sources(self.db.begin(tenant).await?, member).await
    }

    async fn export(&self, tenant: TenantId, member: MemberId, overdue: &[Uuid], archive: &mut Archive) -> Result<()> {
        let mut last = (Uuid::nil(), 0);
        loop {
            let next = sql::query!(
                "SELECT v.item_id, v.number, v.id, v.size, v.digest FROM journal.items i
                 JOIN journal.versions v ON v.tenant_id = $1 AND v.item_id = i.id
                 WHERE i.tenant_id = $1 AND v.id IN (SELECT id FROM journal.versions_of($2)) AND journal.is_file(i.kind)
                   AND (v.item_id, v.number) > ($3, $4)
                   AND i.id <> ALL ($5)
                 ORDER BY v.item_id, v.number LIMIT 1000",
                tenant,
                member,
                last.0,
                last.1,
                overdue,
            );
            let next = next.fetch_all(&mut *self.db.begin(tenant).await?).await?;
            let Some(end) = next.last() else { return Ok(()) };
            last = (end.item_id, end.number);
            for file in next {
                let (out, wrap) = archive.start(format!("files/{}/{}", file.item_id, file.number)).await?;
                self.files.send_version(tenant, (file.id, file.size, &file.digest), out, wrap).await?;
            }
        }
    }
}
