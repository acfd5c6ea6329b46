//! Grants. An event names a grant and never its holder, and an ended grant's row is removed.

use custody_proto::journal::v1::{self as pb, ParticipantRole};
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Actor, Event, Resource},
    ids::{ConversationId, MemberId},
    ledger::{Act, Kind},
    names::Subject,
    paging::{Cursor, Pager},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::owners_event;
use crate::{
    access::{Leave, Manage, Permit, Read},
    member,
    wake::Wake,
};

/// With no `role`, a new participant is a viewer and an existing one keeps their role.
pub async fn share(
    Permit { mut tx, seat }: Permit<Manage>,
    attempt: Attempt,
    subject: &Subject,
    role: Option<ParticipantRole>,
) -> Result<pb::Participant> {
    let earlier = attempt.earlier(&mut tx, seat.member.0).await?;
    let holder = member::ensure(&mut tx, subject).await?;
    if holder == seat.member {
        return Err(owner_is_fixed());
    }
    let made = match earlier {
        Some(made) => made,
        None => {
            let (grant, role, changed) = put(&mut tx, seat.conversation, holder, role).await?;
            if changed {
                owners_event(&tx, &seat, Action::ConversationShare).related(grant).record(&mut tx).await?;
            }
            let made = Made { ids: vec![grant], number: role.into() };
            attempt.record(&mut tx, seat.member.0, made.clone()).await?;
            made
        }
    };
    let pb::Member { id: member_id, subject, display_name, .. } = member::get(&mut tx, holder).await?;
    tx.commit().await?;
    let (role, grant_id) = (made.number as i32, made.first_id()?.to_string());
    Ok(pb::Participant { member_id, subject, display_name, role, grant_id })
}

/// The grant's id, its role, and whether either is new.
async fn put(
    tx: &mut Tx,
    conversation: ConversationId,
    holder: MemberId,
    role: Option<ParticipantRole>,
) -> Result<(Uuid, i32, bool)> {
    let grant = sqlx::query!(
        r#"WITH before AS (SELECT role FROM journal.grants WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = $3)
           INSERT INTO journal.grants AS g (conversation_id, member_id, role) VALUES ($2, $3, coalesce($4::integer, $5))
           ON CONFLICT (tenant_id, conversation_id, member_id) DO UPDATE SET role = coalesce($4, g.role)
           RETURNING id, role, (TABLE before) AS earlier_role"#,
        tx.tenant().0,
        conversation.0,
        holder.0,
        role.map(i32::from),
        i32::from(ParticipantRole::Viewer),
    )
    .fetch_one(&mut **tx)
    .await?;
    if grant.earlier_role.is_some_and(|earlier| earlier != grant.role) {
        Act::new(Kind::Grant, conversation.0).ids([grant.id]).numbers([grant.role.into()]).record(tx).await?;
    }
    Ok((grant.id, grant.role, grant.earlier_role != Some(grant.role)))
}

/// The grant that ended, if the subject had one.
pub async fn unshare(
    Permit { mut tx, seat }: Permit<Manage>,
    wake: &Wake,
    attempt: Attempt,
    subject: &Subject,
) -> Result<Option<Uuid>> {
    if let Some(made) = attempt.earlier(&mut tx, seat.member.0).await? {
        return Ok(made.ids.first().copied());
    }
    let grant = match member::find(&mut tx, subject).await? {
        Some(holder) if holder == seat.member => return Err(owner_is_fixed()),
        Some(holder) => remove(&mut tx, seat.conversation, holder).await?,
        None => None,
    };
    if let Some(grant) = grant {
        owners_event(&tx, &seat, Action::ConversationUnshare).related(grant).record(&mut tx).await?;
    }
    attempt.record(&mut tx, seat.member.0, grant.map(Made::id).unwrap_or_default()).await?;
    tx.commit().await?;
    wake.announce([seat.conversation.into()]);
    Ok(grant)
}

pub async fn leave(Permit { mut tx, seat }: Permit<Leave>, wake: &Wake, attempt: Attempt) -> Result<()> {
    if seat.role == ParticipantRole::Owner {
        return Err(owner_is_fixed());
    }
    if let Some(grant) = remove(&mut tx, seat.conversation, seat.member).await? {
        let resource = Resource::Conversation(seat.conversation);
        Event::new(&tx, Actor::Participant, Action::ConversationLeave, resource).related(grant).record(&mut tx).await?;
    }
    attempt.record(&mut tx, seat.member.0, Made::default()).await?;
    tx.commit().await?;
    wake.announce([seat.conversation.into()]);
    Ok(())
}

async fn remove(tx: &mut Tx, conversation: ConversationId, holder: MemberId) -> Result<Option<Uuid>> {
    let removed = sqlx::query_scalar!(
        "DELETE FROM journal.grants WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = $3 RETURNING id",
        tx.tenant().0,
        conversation.0,
        holder.0,
    );
    let Some(grant) = removed.fetch_optional(&mut **tx).await? else { return Ok(None) };
    Act::new(Kind::Grant, conversation.0).ids([grant]).numbers([0]).record(tx).await.map(|()| Some(grant))
}

pub async fn participants(
    Permit { mut tx, seat }: Permit<Read>,
    pager: &Pager,
) -> Result<(Vec<pb::Participant>, String)> {
    let rows = sqlx::query!(
        "SELECT g.member_id, g.role, g.id, m.subject, m.display_name
         FROM journal.grants g JOIN journal.members m ON m.tenant_id = g.tenant_id AND m.id = g.member_id
         WHERE g.tenant_id = $1 AND g.conversation_id = $2 AND g.member_id > $3 ORDER BY g.member_id LIMIT $4",
        tx.tenant().0,
        seat.conversation.0,
        pager.after_id(),
        pager.fetch(),
    )
    .fetch_all(&mut *tx)
    .await?;
    Ok(pager.page(rows.into_iter().map(|row| {
        let (member_id, grant_id) = (row.member_id.to_string(), row.id.to_string());
        let (subject, display_name, role) = (row.subject, row.display_name, row.role);
        (Cursor::at_key(&member_id), pb::Participant { member_id, subject, display_name, role, grant_id })
    })))
}

fn owner_is_fixed() -> Error {
    let remedy = "the owner cannot leave, be removed or take another role; they can delete the conversation";
    Error::new(Reason::OwnerIsFixed, remedy)
}
