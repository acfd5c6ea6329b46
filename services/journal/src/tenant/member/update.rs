//! Changes to a member: their own, and an administrator's.

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Result,
    input::{
        ids::MemberId,
        redaction::{Authored, Redacted},
    },
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Tx,
        requests::{Attempt, Done},
        sql,
    },
};

use super::administrators;
use crate::{
    access::{
        Permit, Write,
        member::{Member, MemberChange},
    },
    model::{member, wake::Wake},
};

/// Applies a member's change to their own display name.
pub async fn own(
    permit: Permit<Member, Write>,
    attempt: Attempt,
    display_name: Option<Redacted<Authored>>,
) -> Result<pb::Member> {
    let work = async |tx: &mut Tx, &Member { member: id }: &Member| {
        if let Some(name) = display_name {
            sql::query!(
                "UPDATE journal.members SET display_name = $3, rules_version = $4 WHERE tenant_id = $1 AND id = $2",
                tx.tenant(),
                id,
                name.as_str(),
                name.rules_version(),
            )
            .execute(&mut **tx)
            .await?;
        }
        Ok(Done::default())
    };
    permit.once_then(attempt, work, async |tx, own, _| member::get(tx, own.member).await).await
}

pub struct Change {
    pub administrator: Option<bool>,
    pub suspended: Option<bool>,
    pub usage_viewer: Option<bool>,
}

/// Applies an administrator's change to a member's roles or suspension.
pub async fn other(
    mut permit: Permit<MemberChange, Write>,
    wake: &Wake,
    attempt: Attempt,
    change: Change,
) -> Result<pb::Member> {
    let (tx, allowed) = permit.parts();
    let id = member::ensure(tx, &allowed.subject).await?;
    let work = async |tx: &mut Tx, allowed: &MemberChange| apply(tx, allowed.administrator, id, change).await;
    let member = permit.once_then(attempt, work, async |tx, _, _| member::get(tx, id).await).await?;
    wake.announce([id.into()]);
    Ok(member)
}

async fn apply(tx: &mut Tx, caller: MemberId, id: MemberId, change: Change) -> Result<Done> {
    let before = member::get(tx, id).await?;
    let administrator = change.administrator.unwrap_or(before.administrator);
    let suspended = change.suspended.unwrap_or(before.suspended);
    let usage_viewer = change.usage_viewer.unwrap_or(before.usage_viewer && administrator);
    if usage_viewer && !administrator {
        return Err(Error::invalid("usage_viewer", "is only for an administrator; promote the member first"));
    }
    let tenant = tx.tenant().0;
    let changed = sql::query!(
        "UPDATE journal.members SET administrator = $3, suspended = $4, usage_viewer = $5
         WHERE tenant_id = $1 AND id = $2 AND NOT erasing",
        tenant,
        id,
        administrator,
        suspended,
        usage_viewer,
    );
    if changed.execute(&mut **tx).await?.rows_affected() == 0 {
        return Err(super::being_erased());
    }
    administrators::require_one(tx).await?;
    if administrator && !before.administrator {
        administrators::note_promotion(tx, id, caller).await?;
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
        // Nothing changed, but the response shows the member to the administrator, so it is audited as a read.
        actions.push(Action::MemberRead);
    } else {
        administrators::record_standing(tx, id).await?;
    }
    let event = |action| Event::new(tx, Actor::Member(caller), action, Resource::Member(id));
    Ok(Done::with(actions.into_iter().map(|action| event(action).count((action == Action::MemberRead).into()))))
}
