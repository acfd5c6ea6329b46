//! Sharing a conversation. Each participant has a row in the table `grants`, which is removed when they leave. An audit
//! event names that row's id and never the member, so the trail does not show who had access.

use custody_proto::journal::v1::{self as pb, ParticipantRole};
use custody_runtime::{
    Error, Reason, Result,
    call::paging::{Cursor, Page, Pager},
    input::{
        ids::{ConversationId, MemberId},
        names::Subject,
    },
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{Act, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{bound, owners_event};
use crate::{
    access::{
        Permit, Read, Write,
        conversation::{Owner, Seat, Viewer},
    },
    model::member,
};

/// Adds a participant, or changes their role. With no `role`, a new participant is a viewer and an existing one keeps
/// their role.
pub async fn share(
    permit: Permit<Seat<Owner>, Write>,
    attempt: Attempt,
    subject: &Subject,
    role: Option<ParticipantRole>,
) -> Result<pb::Participant> {
    let work = async |tx: &mut Tx, seat: &Seat<Owner>| {
        let holder = member::ensure(tx, subject).await?;
        if holder == seat.member {
            return Err(owner_is_fixed());
        }
        bound::check_share(tx, seat.conversation, holder).await?;
        let (participation, role, changed) = put(tx, seat.conversation, holder, role).await?;
        let event = changed.then(|| owners_event(tx, seat, Action::ConversationShare).related(participation));
        Ok(Done::with(event).made(Made { ids: vec![participation], number: role.into() }))
    };
    let answer = async |tx: &mut Tx, _: &Seat<Owner>, made: Made| {
        let holder = member::ensure(tx, subject).await?;
        let pb::Member { id: member_id, subject, display_name, .. } = member::get(tx, holder).await?;
        Ok(pb::Participant {
            member_id,
            subject,
            display_name,
            role: made.number as i32,
            grant_id: made.first_id()?.to_string(),
        })
    };
    permit.once_then(attempt, work, answer).await
}

/// Creates or updates a participation. Returns its id, its role, and whether anything changed.
async fn put(
    tx: &mut Tx,
    conversation: ConversationId,
    holder: MemberId,
    role: Option<ParticipantRole>,
) -> Result<(Uuid, i32, bool)> {
    let participation = sql::query!(
        r#"WITH before AS (SELECT role FROM journal.grants WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = $3)
           INSERT INTO journal.grants AS g (conversation_id, member_id, role) VALUES ($2, $3, coalesce($4::integer, $5))
           ON CONFLICT (tenant_id, conversation_id, member_id) DO UPDATE SET role = coalesce($4, g.role)
           RETURNING id, role, (TABLE before) AS earlier_role"#,
        tx.tenant(),
        conversation,
        holder,
        role.map(i32::from),
        i32::from(ParticipantRole::Viewer),
    )
    .fetch_one(&mut **tx)
    .await?;
    if participation.earlier_role.is_some_and(|earlier| earlier != participation.role) {
        Act::new(Kind::Participation, conversation)
            .ids([participation.id])
            .numbers([participation.role.into()])
            .record(tx)
            .await?;
    }
    Ok((participation.id, participation.role, participation.earlier_role != Some(participation.role)))
}

/// Removes a participant. The result holds the id of the participation that ended, if the member had one.
pub async fn unshare(tx: &mut Tx, seat: &Seat<Owner>, subject: &Subject) -> Result<Done> {
    let ended = match member::find(tx, subject).await? {
        Some(holder) if holder == seat.member => return Err(owner_is_fixed()),
        Some(holder) => remove(tx, seat.conversation, holder).await?,
        None => None,
    };
    let Some(ended) = ended else { return Ok(Done::default()) };
    Ok(Done::with(owners_event(tx, seat, Action::ConversationUnshare).related(ended)).made(Made::id(ended)))
}

pub async fn leave(tx: &mut Tx, seat: &Seat<Viewer>) -> Result<Done> {
    if seat.role == ParticipantRole::Owner {
        return Err(owner_is_fixed());
    }
    let ended = remove(tx, seat.conversation, seat.member).await?;
    let resource = Resource::Conversation(seat.conversation);
    Ok(Done::with(
        ended.map(|ended| Event::new(tx, Actor::Participant, Action::ConversationLeave, resource).related(ended)),
    ))
}

async fn remove(tx: &mut Tx, conversation: ConversationId, holder: MemberId) -> Result<Option<Uuid>> {
    let removed = sql::query_scalar!(
        "DELETE FROM journal.grants WHERE tenant_id = $1 AND conversation_id = $2 AND member_id = $3 RETURNING id",
        tx.tenant(),
        conversation,
        holder,
    );
    let Some(participation) = removed.fetch_optional(&mut **tx).await? else { return Ok(None) };
    bound::confine(tx, &[conversation.0]).await?;
    Act::new(Kind::Participation, conversation)
        .ids([participation])
        .numbers([ParticipantRole::Unspecified as i64])
        .record(tx)
        .await
        .map(|()| Some(participation))
}

pub async fn participants(mut permit: Permit<Seat<Viewer>, Read>, pager: &Pager) -> Result<Page<pb::Participant>> {
    let (tx, seat) = permit.parts();
    let rows = sql::query!(
        "SELECT g.member_id, g.role, g.id, m.subject, m.display_name
         FROM journal.grants g JOIN journal.members m ON m.tenant_id = g.tenant_id AND m.id = g.member_id
         WHERE g.tenant_id = $1 AND g.conversation_id = $2 AND g.member_id > $3 ORDER BY g.member_id LIMIT $4",
        tx.tenant(),
        seat.conversation,
        pager.after_id(),
        pager.fetch(),
    )
    .fetch_all(&mut **tx)
    .await?;
    Ok(pager.page(rows.into_iter().map(|row| {
        let member_id = row.member_id.to_string();
        let grant_id = row.id.to_string();
        let subject = row.subject;
        let display_name = row.display_name;
        let role = row.role;
        (Cursor::at_key(&member_id), pb::Participant { member_id, subject, display_name, role, grant_id })
    })))
}

fn owner_is_fixed() -> Error {
    let remedy = "the owner cannot leave, be removed or take another role; they can delete the conversation";
    Error::new(Reason::OwnerIsFixed, remedy)
}
