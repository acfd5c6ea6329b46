//! The personal kinds that a project's owner, or a member for their own memories, chooses not to have redacted.
//!
//! A choice is stored as it was made. Wherever it is used, only the kinds that the tenant's policy still allows count.

use custody_proto::journal::v1 as pb;
use custody_redact::Kind as Personal;
use custody_runtime::{
    Error, Result,
    input::ids::MemberId,
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{Act, Kind},
    },
    store::{Tx, requests::Done, sql},
};
use uuid::Uuid;

use crate::model::redaction;

pub(super) async fn describe(tx: &mut Tx, scope: Uuid) -> Result<pb::KeptKinds> {
    let keepable = super::describe(tx).await?.keepable.unwrap_or_default().kinds;
    let chosen = redaction::kept_in(tx, scope).await?;
    Ok(pb::KeptKinds { kinds: keepable.iter().filter(|kind| chosen.contains(kind)).cloned().collect(), keepable })
}

/// `scope` is a project that `member` owns, or the member's own id.
pub(super) async fn choose(tx: &mut Tx, member: MemberId, scope: Uuid, kinds: &[String]) -> Result<Done> {
    let keepable = describe(tx, scope).await?.keepable;
    if !kinds.iter().all(|kind| keepable.contains(kind)) {
        let allowed = if keepable.is_empty() { "none".to_owned() } else { keepable.join(", ") };
        let remedy = "an administrator can add personal kinds to the policy's `keepable`";
        return Err(Error::invalid(
            "kinds",
            format!("must be among those that the tenant allows, which are {allowed}; {remedy}"),
        ));
    }
    let is_chosen = |kind: Personal| kinds.iter().any(|name| name == kind.name());
    let places = Vec::from_iter((0..).zip(Personal::PERSONAL).filter(|(_, kind)| is_chosen(*kind)).map(|(at, _)| at));
    store(tx, scope, &places).await?;
    let event =
        Event::new(tx, Actor::Member(member), Action::RedactionKeep, Resource::Memories(scope)).count(places.len());
    Act::new(Kind::KeptKinds, scope).numbers(places).record(tx).await?;
    Ok(Done::with(event))
}

/// Stores a choice, given as the ledger records it: the place of each kind in the list of personal kinds.
pub async fn store(tx: &mut Tx, scope: Uuid, places: &[i64]) -> Result<()> {
    let chosen = (0..).zip(Personal::PERSONAL).filter(|(at, _)| places.contains(at));
    sql::query!(
        "WITH project AS (UPDATE journal.projects SET kept_kinds = $3 WHERE tenant_id = $1 AND id = $2)
         UPDATE journal.members SET kept_kinds = $3 WHERE tenant_id = $1 AND id = $2",
        tx.tenant(),
        scope,
        &Vec::from_iter(chosen.map(|(_, kind)| kind.name().to_owned())),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
