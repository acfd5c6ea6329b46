//! Who may govern a tenant: its administrators, and the operators who may act for it.

use std::sync::Arc;

use custody_runtime::{
    Result,
    audit::{Action, Actor, Event, Resource},
    caller::{Authority, Workload},
    ids::MemberId,
    store::Tx,
};
use uuid::Uuid;

use crate::Journal;

pub struct Governor {
    pub tx: Tx,
    /// The member's or the workload's.
    pub id: Uuid,
    operator: Option<Arc<Workload>>,
}

/// `action` is what a denial records.
pub async fn govern(journal: &Journal, authority: &Authority, action: Action) -> Result<Governor> {
    Ok(match authority {
        Authority::Operator(workload, tenant) => {
            Governor { tx: journal.tenants.begin(tenant).await?, id: workload.id, operator: Some(workload.clone()) }
        }
        Authority::Member(caller) => {
            let permit = super::administer_tenant(journal, caller, action).await?;
            Governor { tx: permit.tx, id: permit.member.0, operator: None }
        }
    })
}

impl Governor {
    pub fn is_operator(&self) -> bool {
        self.operator.is_some()
    }

    pub fn event(&self, action: Action, resource: Resource) -> Event {
        let actor = self.operator.as_deref().map_or(Actor::Member(MemberId(self.id)), Actor::Operator);
        Event::new(&self.tx, actor, action, resource)
    }
}
