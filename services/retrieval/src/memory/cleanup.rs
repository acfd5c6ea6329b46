//! Removes what has outlived its period, from one scope, when its owner says so.

use custody_proto::retrieval::v1::{CleanUpMemoriesResponse, MemoryState};
use custody_runtime::{
    Error, Result,
    audit::Action,
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use uuid::Uuid;

use super::{Permit, remove, settings};

const USUAL_MOST: i32 = 1000;
const MOST: i32 = 10_000;

pub fn most(max_delete: Option<i32>) -> Result<i64> {
    let most = Some(max_delete.unwrap_or(USUAL_MOST)).filter(|most| (1..=MOST).contains(most));
    most.map(i64::from).ok_or_else(|| Error::invalid("max_delete", "must be from 1 to 10,000"))
}

pub async fn preview(permit: &Permit, most: i64) -> Result<CleanUpMemoriesResponse> {
    Ok(select(permit, &mut permit.begin().await?, most).await?.1)
}

pub async fn apply(permit: &Permit, attempt: Attempt, most: i64) -> Result<CleanUpMemoriesResponse> {
    let mut tx = permit.lock().await?;
    // Both counts are kept in the record's one number.
    if let Some(Made { ids, number }) = attempt.earlier(&mut tx, permit.member.0).await? {
        let memory_ids = ids.iter().map(Uuid::to_string).collect();
        return Ok(CleanUpMemoriesResponse {
            selected_count: number & 0xffff,
            remaining_count: number >> 16,
            memory_ids,
            applied: true,
        });
    }
    let (selected, response) = select(permit, &mut tx, most).await?;
    let count = remove::remove(permit, &mut tx, &selected).await?;
    permit
        .event(&tx, Action::MemoryCleanUp)
        .count(count)
        .remaining(response.remaining_count as usize)
        .record(&mut tx)
        .await?;
    let made = Made {
        ids: super::parse_ids("memory_ids", &response.memory_ids)?,
        number: response.remaining_count << 16 | response.selected_count,
    };
    attempt.record(&mut tx, permit.member.0, made).await?;
    permit.commit(tx).await.map(|()| CleanUpMemoriesResponse { applied: true, ..response })
}

async fn select(permit: &Permit, tx: &mut Tx, most: i64) -> Result<(Vec<Uuid>, CleanUpMemoriesResponse)> {
    let (scope, held) = (permit.scope, permit.held().await?);
    let mut settings = settings::load(tx, scope).await?.0;
    if settings.cleanup.is_some_and(|policy| policy.disabled) {
        return Ok(Default::default());
    }
    let rows = sqlx::query!(
        r#"SELECT id, state, count(*) OVER () AS "eligible!" FROM retrieval.memories m
           WHERE tenant_id = $1 AND scope_id = $2 AND state <> 4 AND NOT retrieval.is_held(m, $5)
             AND (expire_time <= now() OR update_time < now() - make_interval(hours => 24 * greatest(
                      ($3::integer[])[type], $3[CASE WHEN importance < 0.3 THEN 8 WHEN importance < 0.6 THEN 9 ELSE 10 END], $3[11])))
           ORDER BY update_time, id LIMIT $4"#,
        tx.tenant().0,
        scope,
        &settings::days(&mut settings)[..],
        most,
        &held,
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
