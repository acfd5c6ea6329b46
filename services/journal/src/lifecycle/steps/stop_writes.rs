//! The steps that stop writes by a member or in a tenant. Each waits for the writes that are under way.

use custody_runtime::{
    Result,
    input::{ids::MemberId, names::Subject},
    store::sql,
};
use uuid::Uuid;

use super::{AT_ONCE, Progress, Stepper, Target};
use crate::{access, model::wake::Topic};

impl Stepper {
    pub(super) async fn stop_writes(&mut self) -> Progress {
        match self.order.target {
            _ if self.order.is_counting() => {}
            Target::Member(id) => self.suspend(&[id]).await?,
            // From here on the tenant gets no new member.
            _ => {
                _ = sql::query!("UPDATE journal.tenants SET erased = true WHERE id = $1", self.tenant())
                    .execute(&mut *self.tx)
                    .await?
            }
        }
        Ok(None)
    }

    pub(super) async fn members(&mut self) -> Progress {
        if self.order.is_counting() {
            return Ok(None);
        }
        let ids = sql::query_scalar!(
            "SELECT id FROM journal.members WHERE tenant_id = $1 AND id > $2 ORDER BY id LIMIT $3",
            self.tenant(),
            self.order.last.0,
            AT_ONCE,
        );
        let ids = ids.fetch_all(&mut *self.tx).await?;
        self.suspend(&ids).await.map(|()| ids.last().map(|id| (*id, 0)))
    }

    async fn suspend(&mut self, ids: &[Uuid]) -> Result<()> {
        let subjects = sql::query_scalar!(
            "SELECT subject FROM journal.members WHERE tenant_id = $1 AND id = ANY ($2)",
            self.tenant(),
            ids
        );
        let subjects = subjects.fetch_all(&mut *self.tx).await?;
        let subjects = subjects.iter().map(|subject| Subject::parse("subject", subject)).collect::<Result<Vec<_>>>()?;
        access::member::exclude(&mut self.tx, &subjects).await?;
        sql::query!(
            "UPDATE journal.members SET suspended = true, erasing = true WHERE tenant_id = $1 AND id = ANY ($2)",
            self.tenant(),
            ids
        )
        .execute(&mut *self.tx)
        .await?;
        self.woken.extend(ids.iter().map(|id| Topic::from(MemberId(*id))));
        Ok(())
    }
}
