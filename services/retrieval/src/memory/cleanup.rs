//! Removes the memories of one scope that have outlived their period, when the scope's owner asks. A keyed memory
//! has no period, and goes only once it has expired.

use custody_proto::retrieval::v1::{CleanUpMemoriesResponse, MemoryState};
use custody_runtime::{
    Error, Result,
    input::ids,
    peers::journal::{Manage, Read},
    record::audit::Action,
    store::{
        Tx,
        requests::{Attempt, Done, Made},
        sql,
    },
};
use uuid::Uuid;

use super::{ScopePermit, remove, settings};

const USUAL_MOST: i32 = 1000;
const MOST: i32 = 10_000;

pub fn most(max_delete: Option<i32>) -> Result<i64> {
    let most = Some(max_delete.unwrap_or(USUAL_MOST)).filter(|most| (1..=MOST).contains(most));
    most.map(i64::from).ok_or_else(|| Error::invalid("max_delete", "must be from 1 to 10,000"))
}

pub async fn preview(permit: &ScopePermit<Read>, most: i64) -> Result<CleanUpMemoriesResponse> {
    Ok(select(permit, &mut *permit.read().await?, most).await?.1)
}

pub async fn apply(permit: &ScopePermit<Manage>, attempt: Attempt, most: i64) -> Result<CleanUpMemoriesResponse> {
    let clean_up = async |tx: &mut Tx| {
        let (selected, response) = select(permit, tx, most).await?;
        let count = remove::remove(permit, tx, &selected).await?;
        let event = permit.event(tx, Action::MemoryCleanUp).count(count).remaining(response.remaining_count as usize);
        Ok(Done::with(event).made(to_record(&response)?))
    };
    permit.once(attempt, clean_up).await.map(from_record)
}

/// The record that answers a repeated request holds one number, but a clean-up has two counts. The selected count,
/// which is at most `MOST`, takes this many of the low bits, and the remaining count takes the rest. Records are
/// stored, so this must not change.
const SELECTED_BITS: u32 = 16;

fn to_record(response: &CleanUpMemoriesResponse) -> Result<Made> {
    let number = response.remaining_count << SELECTED_BITS | response.selected_count;
    Ok(Made { ids: ids::parse_all("memory_ids", &response.memory_ids)?, number })
}

fn from_record(made: Made) -> CleanUpMemoriesResponse {
    CleanUpMemoriesResponse {
        selected_count: made.number & ((1 << SELECTED_BITS) - 1),
        remaining_count: made.number >> SELECTED_BITS,
        memory_ids: ids::texts(&made.ids),
        applied: true,
    }
}

async fn select<M>(permit: &ScopePermit<M>, tx: &mut Tx, most: i64) -> Result<(Vec<Uuid>, CleanUpMemoriesResponse)> {
    let scope = permit.scope();
    let held = permit.held().await?;
    let mut settings = settings::load(tx, scope).await?.0;
    if settings.cleanup.is_some_and(|policy| policy.disabled) {
        return Ok(Default::default());
    }
    let periods = settings::periods(&mut settings);
    let rows = sql::query!(
        r#"SELECT id, state, count(*) OVER () AS "eligible!" FROM retrieval.memories m
           WHERE tenant_id = $1 AND scope_id = $2 AND state <> MEMORY_STATE_HELD() AND NOT retrieval.is_held(m, $5)
             AND (expire_time <= now() OR key IS NULL AND update_time < now() - make_interval(hours => 24 * greatest(
                      ($3::integer[])[type], CASE WHEN importance < 0.3 THEN $6::integer WHEN importance < 0.6 THEN $7 ELSE $8 END, $9)))
           ORDER BY update_time, id LIMIT $4"#,
        tx.tenant(),
        scope,
        &periods.by_type[..],
        most,
        &held,
        periods.low_importance,
        periods.medium_importance,
        periods.high_importance,
        periods.grace,
    );
    let rows = rows.fetch_all(&mut **tx).await?;
    let response = CleanUpMemoriesResponse {
        selected_count: rows.len() as i64,
        remaining_count: rows.first().map_or(0, |row| row.eligible - rows.len() as i64),
        memory_ids: rows
            .iter()
            .filter(|row| row.state != MemoryState::Candidate as i32)
            .map(|row| row.id.to_string())
            .collect(),
        applied: false,
    };
    Ok((rows.iter().map(|row| row.id).collect(), response))
}
