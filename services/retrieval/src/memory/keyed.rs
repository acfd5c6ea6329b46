//! The writes that only keyed memories have: a save that replaces the holder of its key, and a renewal.

use std::collections::{HashMap, HashSet};

use custody_proto::retrieval::v1 as pb;
use custody_runtime::{
    Error, Result,
    peers::journal::Write,
    store::{
        Tx,
        requests::{Attempt, Done},
        sql,
    },
};
use uuid::Uuid;

use super::{ScopePermit, key, remove, revise, save::New};

/// Stores, in place, each of `all` whose key another memory already has. Returns the ids of all of them, and the ones
/// that are still to be inserted. `given` holds the same memories as they were redacted.
pub async fn replace(
    permit: &ScopePermit<Write>,
    tx: &mut Tx,
    all: Vec<New>,
    given: &[pb::Memory],
) -> Result<(Vec<Uuid>, Vec<New>)> {
    let keys = Vec::from_iter(all.iter().filter_map(|new| new.draft.key.as_ref()));
    if keys.is_empty() {
        return Ok((all.iter().map(|new| new.id).collect(), all));
    }
    if HashSet::<&&Vec<String>>::from_iter(&keys).len() < keys.len() {
        return Err(Error::invalid("memories", "must have each key once"));
    }
    let holders = key::holders(tx, permit.scope(), &keys).await?;
    let taken = Vec::from_iter(holders.values().copied());
    let mut shown = HashMap::<_, _>::from_iter(permit.visible(tx, &taken).await?.into_iter().map(|row| (row.id, row)));
    // A holder that has expired or is withheld does not exist for the caller, so it is deleted to free its key.
    let unseen = Vec::from_iter(taken.into_iter().filter(|id| !shown.contains_key(id)));
    if !unseen.is_empty() {
        remove::remove(permit, tx, &unseen).await?;
    }

    let mut ids = Vec::new();
    let mut fresh = Vec::new();
    for (new, memory) in all.into_iter().zip(given) {
        match new.draft.key.as_ref().and_then(|key| shown.remove(holders.get(key)?)) {
            Some(before) => ids.push(revise::change(permit, tx, before, memory, new).await?),
            None => {
                ids.push(new.id);
                fresh.push(new);
            }
        }
    }
    Ok((ids, fresh))
}

/// Restarts the `ttl` of memories. It leaves their update time, so no renewal keeps one past the tenant's maximum.
pub async fn renew(permit: &ScopePermit<Write>, attempt: Attempt, ids: &[Uuid]) -> Result<()> {
    let renew = async |tx: &mut Tx| {
        let active = Vec::from_iter(permit.active_among(tx, ids).await?);
        sql::query!(
            "UPDATE retrieval.memories
             SET expire_time = greatest(expire_time, statement_timestamp() + make_interval(secs => ttl_seconds))
             WHERE tenant_id = $1 AND scope_id = $2 AND id = ANY ($3) AND ttl_seconds IS NOT NULL",
            permit.tenant,
            permit.scope(),
            &active,
        )
        .execute(&mut **tx)
        .await?;
        Ok(Done::default())
    };
    permit.once(attempt, renew).await.map(drop)
}
