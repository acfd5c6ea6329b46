//! A tenant's retention policy.

use chrono::{DateTime, TimeDelta, Utc};
use custody_proto::{Duration, journal::v1::RetentionPolicy};
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Resource},
    ids,
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use prost::Message;

use crate::access::Governor;

const LONGEST_SECONDS: i64 = 36_525 * 86_400;

pub async fn load(tx: &mut Tx) -> Result<RetentionPolicy> {
    let stored =
        sqlx::query_scalar!("SELECT policy FROM journal.retention_policies WHERE tenant_id = $1", tx.tenant().0);
    let stored = stored.fetch_optional(&mut **tx).await?.unwrap_or_default();
    RetentionPolicy::decode(&stored[..]).map_err(|_| Error::internal("a retention policy is unreadable"))
}

/// What is older has outlived the window.
pub(super) fn cutoff(window: Option<Duration>, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    window.map(|window| now - TimeDelta::seconds(window.seconds))
}

pub(super) async fn update(
    mut governor: Governor,
    attempt: Attempt,
    mut policy: RetentionPolicy,
) -> Result<RetentionPolicy> {
    let RetentionPolicy { conversations, deleted, documents, snapshots, occurrences, runs, traces, .. } = policy;
    let RetentionPolicy { notifications, receipts, exports, project_logs, audit, maximum, .. } = policy;
    let windows = [
        conversations,
        deleted,
        documents,
        snapshots,
        occurrences,
        runs,
        traces,
        notifications,
        receipts,
        exports,
        project_logs,
        audit,
        maximum,
    ];
    if !windows.into_iter().flatten().all(|window| window.nanos == 0 && (1..=LONGEST_SECONDS).contains(&window.seconds))
    {
        return Err(Error::invalid("policy", "must have windows of whole seconds, from one second to 100 years"));
    }
    let turn = ids::hashed(&[b"retention", governor.tx.tenant().0.as_bytes()]);
    governor.tx.take_turn(turn).await?;
    let before = load(&mut governor.tx).await?;
    if attempt.earlier(&mut governor.tx, governor.id).await?.is_some() {
        return Ok(before);
    }
    if policy.revision != before.revision {
        return Err(Error::new(Reason::VersionStale, "the policy has changed; get it, and make the change again"));
    }
    policy.revision += 1;
    sqlx::query!(
        "INSERT INTO journal.retention_policies (policy) VALUES ($1) ON CONFLICT (tenant_id) DO UPDATE SET policy = $1",
        policy.encode_to_vec(),
    )
    .execute(&mut *governor.tx)
    .await?;
    let event = governor.event(Action::RetentionUpdate, Resource::Tenant).count(policy.revision as usize);
    event.record(&mut governor.tx).await?;
    attempt.record(&mut governor.tx, governor.id, Made::default()).await?;
    governor.tx.commit().await.map(|()| policy)
}
