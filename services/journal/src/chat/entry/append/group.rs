//! The transaction of one group of appends. An append that is refused writes nothing, so the rest of the group goes on.

use std::collections::BTreeMap;

use custody_runtime::{
    Result,
    input::ids::{ConversationId, TenantId},
    record::audit::{Action, Actor, Event, Resource},
    store::{
        Db, Tx,
        requests::{Made, Records},
    },
};

use super::{
    Append, Outcome, Refusal,
    place::{Known, Row},
    retraction, store,
};
use crate::{
    access::{
        self, Denial,
        attach::{self, Attachable},
        conversation::{Contributor, Seat},
    },
    chat::entry::kind,
    model::{
        redaction,
        wake::{Topic, Wake},
    },
};

/// A group of appends that is written but not yet committed.
pub struct Staged {
    tx: Tx,
    outcomes: Vec<Outcome>,
    changed: Vec<ConversationId>,
}

/// Decides and writes a group of appends in one transaction, without committing it.
pub async fn stage(db: &Db, tenant: TenantId, appends: &[&Append]) -> Result<Staged> {
    let mut tx = db.begin_by_index(tenant).await?;
    let (seats, revision) = seats(&mut tx, appends).await?;
    let allowed: Vec<_> =
        seats.iter().zip(appends).filter_map(|(seat, append)| Some((seat.as_ref().ok()?, *append))).collect();
    let attempts: Vec<_> = allowed.iter().map(|(seat, append)| (seat.member.0, append.batch.attempt)).collect();
    let mut records = Records::load(&mut tx, attempts).await?;
    let mut known = Known::load(&mut tx, &allowed).await?;
    let attachables = attachables(&mut tx, &seats, appends).await?;

    let mut rows = Vec::new();
    let mut outcomes = Vec::new();
    for ((seat, append), attachable) in seats.iter().zip(appends).zip(&attachables) {
        let seat = match seat {
            Ok(_) if append.batch.revision != revision => Err(Refusal::Failed(redaction::stale())),
            seat => seat.as_ref().map_err(|denial| Refusal::Denied(*denial)),
        };
        outcomes.push(seat.and_then(|seat| add(&mut records, &mut known, &mut rows, seat, append, attachable)));
    }
    let requests = records.unsaved(db);
    if !rows.is_empty() || !requests.keys.is_empty() {
        store::write(&mut *tx, None, &rows, requests).await?;
    }
    let changed = follow(&mut tx, &rows).await?;
    known.withdrawals.record(&mut tx, &rows).await?;
    Ok(Staged { tx, outcomes, changed })
}

/// Takes the locks and decides each append. One under a claim also needs the claim to be live, and its member to be a
/// contributor in the run's own conversation.
async fn seats(tx: &mut Tx, appends: &[&Append]) -> Result<(Vec<Result<Seat<Contributor>, Denial>>, i32)> {
    let other_room =
        |append: &Append| append.delegate.as_ref()?.room.conversation.filter(|room| *room != append.conversation);
    let targets = appends.iter().map(|append| (&append.subject, append.conversation));
    let rooms = appends.iter().filter_map(|append| Some((&append.subject, other_room(append)?)));
    let (mut seats, revision) = access::conversation::contributors(tx, &Vec::from_iter(targets.chain(rooms))).await?;
    let mut rooms = seats.split_off(appends.len()).into_iter();
    let delegates: Vec<_> = appends.iter().map(|append| append.delegate.as_ref()).collect();
    let live = access::claim::still_live(tx, &delegates).await?;
    let decided = seats.into_iter().zip(live).zip(appends).map(|((seat, live), append)| {
        other_room(append).and_then(|_| rooms.next()).transpose()?;
        if live { seat } else { Err(Denial::ClaimLost) }
    });
    Ok((decided.collect(), revision))
}

async fn attachables(
    tx: &mut Tx,
    seats: &[Result<Seat<Contributor>, Denial>],
    appends: &[&Append],
) -> Result<Vec<Result<Attachable, Denial>>> {
    let mut all = Vec::new();
    for (seat, append) in seats.iter().zip(appends) {
        all.push(match seat {
            Ok(seat) => Refusal::split(
                attach::all(tx, seat.member, append.delegate.as_ref(), seat.conversation, &append.batch.attachments)
                    .await,
            )?,
            Err(denial) => Err(*denial),
        });
    }
    Ok(all)
}

pub fn add<'a>(
    records: &mut Records,
    known: &mut Known,
    rows: &mut Vec<Row<'a>>,
    seat: &Seat<Contributor>,
    append: &'a Append,
    attachable: &'a Result<Attachable, Denial>,
) -> Outcome {
    if let Some(made) = records.earlier(seat.member.0, append.batch.attempt).map_err(Refusal::Failed)? {
        return Ok(made);
    }
    seat.may_add(append.batch.private_part())?;
    let (placed, head) = known.place(seat, append, attachable.as_ref().map_err(|denial| *denial)?)?;
    let made = Made { ids: placed.iter().map(|row| row.id).collect(), number: head };
    records.add(seat.member.0, append.batch.attempt, made.clone());
    rows.extend(placed);
    Ok(made)
}

/// Records the new entries' attachments and retractions. Returns the conversations that changed.
async fn follow(tx: &mut Tx, rows: &[Row<'_>]) -> Result<Vec<ConversationId>> {
    let mut changed = Vec::from_iter(store::heads(rows).into_keys());
    super::attached::write(tx, rows).await?;

    let mut retractions = BTreeMap::<_, Vec<&Row>>::new();
    for row in rows.iter().filter(|row| row.kind == kind::RETRACTION) {
        retractions.entry(row.conversation).or_default().push(row);
    }
    for (id, rows) in retractions {
        let event = Event::new(tx, Actor::Participant, Action::ConversationRetract, Resource::Conversation(id));
        event.count(rows.len()).record(tx).await?;
        changed.extend(retraction::follow(tx, id, &rows).await?);
    }
    Ok(changed)
}

impl Staged {
    pub async fn commit(self, wake: &Wake) -> Result<Vec<Outcome>> {
        self.tx.commit().await?;
        announce(wake, self.changed);
        Ok(self.outcomes)
    }
}

pub fn announce(wake: &Wake, changed: Vec<ConversationId>) {
    if !changed.is_empty() {
        wake.announce(changed.into_iter().map(Topic::from).chain([Topic::FEED]));
    }
}
