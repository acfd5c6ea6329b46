//! Changes to a member: their own, and an administrator's.

use custody_proto::journal::v1 as pb;
use custody_redact::Redacted;
use custody_runtime::{
    Error, Result,
    audit::{Action, Actor, Event, Resource},
    names::Subject,
    store::requests::{Attempt, Made},
};

use super::administrators;
use crate::{
    access::{Act, Administer, MemberPermit},
    wake::Wake,
};

pub async fn own(permit: MemberPermit<Act>, attempt: Attempt, display_name: Option<Redacted>) -> Result<pb::Member> {
    let (mut tx, id) = (permit.tx, permit.member);
    if attempt.earlier(&mut tx, id.0).await?.is_none() {
        if let Some(name) = display_name {
            sqlx::query!(
                "UPDATE journal.members SET display_name = $3, rules_version = $4 WHERE tenant_id = $1 AND id = $2",
                tx.tenant().0,
                id.0,
                name.as_str(),
                name.rules_version(),
            )
            .execute(&mut *tx)
            .await?;
        }
        attempt.record(&mut tx, id.0, Made::default()).await?;
    }
    let member = super::get(&mut tx, id).await?;
    tx.commit().await?;
    Ok(member)
}

pub struct Change {
    pub subject: Subject,
    pub administrator: Option<bool>,
    pub suspended: Option<bool>,
    pub usage_viewer: Option<bool>,
}

pub async fn other(
    permit: MemberPermit<Administer>,
    wake: &Wake,
    attempt: Attempt,
    change: Change,
) -> Result<pb::Member> {
    let (mut tx, caller) = (permit.tx, permit.member);
    let id = super::ensure(&mut tx, &change.subject).await?;
    let before = super::get(&mut tx, id).await?;
    if attempt.earlier(&mut tx, caller.0).await?.is_some() {
        return Ok(before);
    }
    let administrator = change.administrator.unwrap_or(before.administrator);
    let suspended = change.suspended.unwrap_or(before.suspended);
    let usage_viewer = change.usage_viewer.unwrap_or(before.usage_viewer && administrator);
    if usage_viewer && !administrator {
        return Err(Error::invalid("usage_viewer", "is only for an administrator; promote the member first"));
    }
    let tenant = tx.tenant().0;
    let changed = sqlx::query!(
        "UPDATE journal.members SET administrator = $3, suspended = $4, usage_viewer = $5
         WHERE tenant_id = $1 AND id = $2 AND NOT erasing",
        tenant,
        id.0,
        administrator,
        suspended,
        usage_viewer,
    );
    if changed.execute(&mut *tx).await?.rows_affected() == 0 {
        return Err(super::being_erased());
    }
    administrators::require_one(&mut tx).await?;
    if administrator && !before.administrator {
        administrators::note_promotion(&mut tx, id, caller).await?;
    }

    let mut actions = Vec::new();
    if administrator != before.administrator {
        actions.push(if administrator { Action::MemberPromote } else { Action::MemberDemote });
    }
    if suspended != before.suspended {
        actions.push(if suspended { Action::MemberSuspend } else { Action::MemberReinstate });
    }
    if usage_viewer != before.usage_viewer {
        actions.push(if usage_viewer { Action::MemberAllowUsage } else { Action::MemberDisallowUsage });
    }
    if actions.is_empty() {
        // The response still shows the member to the administrator.
        actions.push(Action::MemberRead);
    } else {
        administrators::record_standing(&mut tx, id).await?;
    }
    for action in actions {
        let event = Event::new(&tx, Actor::Member(caller), action, Resource::Member(id));
        event.count((action == Action::MemberRead).into()).record(&mut tx).await?;
    }
    attempt.record(&mut tx, caller.0, Made::default()).await?;
    tx.commit().await?;
    wake.announce([id.into()]);
    Ok(pb::Member { administrator, suspended, usage_viewer, ..before })
}
