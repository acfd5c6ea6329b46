//! Authorizes readers of the trail. A read of events is itself recorded as an event.

use std::sync::Arc;

use custody_runtime::{
    Result,
    call::caller::{Authority, Principal, Workload},
    input::ids::MemberId,
    record::audit::{Action, Actor, Event, Resource},
    store::Tx,
};
use uuid::Uuid;

use super::record;
use crate::Audit;

pub struct Reader {
    pub tx: Tx,
    who: Who,
}

enum Who {
    Administrator(MemberId),
    Operator(Arc<Workload>),
}

impl Reader {
    pub async fn admit(audit: &Audit, authority: Authority) -> Result<Self> {
        let (tenant, who) = match authority {
            Authority::Operator(workload, name) => (audit.journal.tenant(&name).await?, Who::Operator(workload)),
            Authority::Member(caller) => {
                let permit = audit.journal.to_read_trail(&Principal::Member(caller)).await?;
                (permit.tenant, Who::Administrator(permit.member))
            }
        };
        Ok(Self { tx: audit.db.begin(tenant).await?, who })
    }

    pub fn id(&self) -> Uuid {
        match &self.who {
            Who::Administrator(member) => member.0,
            Who::Operator(workload) => workload.id,
        }
    }

    pub async fn has_read(mut self, count: usize) -> Result<()> {
        let actor = match &self.who {
            Who::Administrator(member) => Actor::Member(*member),
            Who::Operator(workload) => Actor::Operator(workload),
        };
        let event = Event::new(&self.tx, actor, Action::TrailRead, Resource::Tenant).count(count);
        record::own(&mut self.tx, event).await?;
        self.tx.commit().await
    }
}
