//! Finds the memory that a save repeats, so that an agent which notes the same fact at every turn keeps it once.

use std::collections::{BTreeSet, HashMap};

use custody_runtime::{
    Result,
    input::ids,
    peers::journal::Write,
    store::{Tx, column, sql},
};
use uuid::Uuid;

use super::{ScopePermit, save::New};

/// Returns a hash of all that a save gives, so that taking an earlier memory in its place loses nothing. A keyed memory
/// has none, since its key already says which memory it is.
///
/// A member and their worker count as two writers, since they differ in what they may read and approve.
///
/// A source counts by its id alone, since a worker has read more of its conversation at each turn.
pub fn fingerprint(new: &New) -> Option<Uuid> {
    let draft = &new.draft;
    let origins = BTreeSet::from_iter(new.origins.iter().map(|origin| origin.source_id));
    let entries = Vec::from_iter(new.entries.iter().map(|entry| entry.id));
    let sources = (
        &new.writers,
        new.by_claim,
        new.conversation,
        entries,
        BTreeSet::from_iter(&new.sources),
        &new.events,
        origins,
    );
    let times =
        [new.create_time, new.update_time, draft.expire_time].map(|time| time.map(|time| time.timestamp_micros()));
    let words = [draft.title.as_str(), draft.text.as_str(), &draft.tags, &draft.metadata];
    let others = (draft.kind, draft.importance, &draft.searched_fields, draft.unsearched);
    let all = serde_json::to_vec(&(words, others, times, sources)).ok().filter(|_| draft.key.is_none())?;
    Some(ids::hashed(&[&all]))
}

/// Takes out of `all` those that repeat a stored memory, or an earlier one of `all`. Returns, by the id that each would
/// have had, the id of the memory that it repeats. The scope must be locked.
pub async fn take_out(permit: &ScopePermit<Write>, tx: &mut Tx, all: &mut Vec<New>) -> Result<HashMap<Uuid, Uuid>> {
    let fingerprints = column(all, fingerprint);
    // `Row::indexed` says why the fingerprint is given as a range.
    let stored = sql::query!(
        r#"SELECT given AS "fingerprint!", first.id FROM unnest($3::uuid[]) AS given,
           LATERAL (SELECT id FROM retrieval.memories
                    WHERE tenant_id = $1 AND scope_id = $2 AND fingerprint BETWEEN given AND given
                      AND state IN (MEMORY_STATE_ACTIVE(), MEMORY_STATE_CANDIDATE()) ORDER BY fingerprint, create_time LIMIT 1) first"#,
        permit.tenant,
        permit.scope(),
        &Vec::from_iter(fingerprints.iter().flatten().copied()),
    );
    let stored = stored.fetch_all(&mut **tx).await?;
    let mut firsts = HashMap::new();
    if !stored.is_empty() {
        let visible =
            BTreeSet::from_iter(permit.visible(tx, &column(&stored, |row| row.id)).await?.iter().map(|row| row.id));
        firsts.extend(stored.into_iter().filter(|row| visible.contains(&row.id)).map(|row| (row.fingerprint, row.id)));
    }
    let mut repeated = HashMap::new();
    for (new, fingerprint) in all.iter().zip(fingerprints) {
        let first = fingerprint.map_or(new.id, |fingerprint| *firsts.entry(fingerprint).or_insert(new.id));
        repeated.extend((first != new.id).then_some((new.id, first)));
    }
    all.retain(|new| !repeated.contains_key(&new.id));
    Ok(repeated)
}
