//! Who may govern a tenant: its administrators, and the operators who may act for it.

use std::sync::Arc;

use custody_runtime::{
    Error, Reason, Result,
    call::caller::{Authority, Workload},
    input::ids::MemberId,
    record::audit::{Action, Actor, Event, Resource},
    store::{Tx, sql},
};
use uuid::Uuid;

use super::{Permit, Read, Write, member};
use crate::model::{directory::Directory, redaction};

/// An administrator of the tenant, or an operator who may act for it.
pub struct Governor {
    /// The id of the member or of the operator's workload.
    pub id: Uuid,
    operator: Option<Arc<Workload>>,
}

/// Allows a change to the tenant's retention, holds or orders.
pub async fn write(tenants: &Directory, authority: &Authority, action: Action) -> Result<Permit<Governor, Write>> {
    let (tx, governor) = match authority {
        Authority::Operator(workload, tenant) => {
            (tenants.begin(tenant).await?, Governor { id: workload.id, operator: Some(workload.clone()) })
        }
        Authority::Member(caller) => {
            let (tx, administrator) = member::write_as_administrator(tenants, caller, action).await?.open();
            (tx, Governor { id: administrator.member.into(), operator: None })
        }
    };
    Ok(Permit::new(tx, governor.id, governor))
}

/// Allows a read of the tenant's retention, holds or orders.
pub async fn read(tenants: &Directory, authority: &Authority) -> Result<Permit<Governor, Read>> {
    Ok(write(tenants, authority, Action::RetentionRead).await?.into_read())
}

impl Governor {
    pub fn is_operator(&self) -> bool {
        self.operator.is_some()
    }

    pub fn event(&self, tx: &Tx, action: Action, resource: Resource) -> Event {
        let actor = self.operator.as_deref().map_or(Actor::Member(MemberId(self.id)), Actor::Operator);
        Event::new(tx, actor, action, resource)
    }
}

/// The error for a change that an administrator has tried to make alone. `what` starts its message.
pub fn needs_second_person(what: &str) -> Error {
    let remedy = "ask for it with PlanChange or `--propose`, and have an operator or another administrator approve";
    Error::new(Reason::SecondAdministratorRequired, format!("{what} takes two people; {remedy}"))
}

/// Checks that an administrator may preview the redaction policy on stored text or, with `apply`, apply it there.
/// Returns the policy's revision. A policy with the tenant's own patterns or allowed values needs a second person's
/// approval, since whether those match reveals something of members' content.
pub async fn may_scan(tx: &mut Tx, apply: bool) -> Result<i32> {
    let policy = redaction::load(tx).await?;
    let allowed = sql::query_scalar!(
        "SELECT CASE WHEN $2 THEN appliable_revision ELSE previewable_revision END FROM journal.redaction_policies WHERE tenant_id = $1",
        tx.tenant(),
        apply,
    );
    let is_allowed = allowed.fetch_optional(&mut **tx).await?.flatten() == Some(policy.revision);
    if is_allowed || policy.patterns.is_empty() && policy.allowed_values.is_empty() {
        return Ok(policy.revision);
    }
    let verb = if apply { "applying" } else { "previewing" };
    Err(needs_second_person(&format!("{verb} a policy that has its own patterns or allowed values")))
}
