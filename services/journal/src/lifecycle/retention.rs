//! A tenant's retention policy.

use chrono::{DateTime, TimeDelta, Utc};
use custody_proto::{Duration, journal::v1::RetentionPolicy};
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Resource},
    ids,
    ledger::{Act, Detail, Kind},
    store::{
        Tx,
        requests::{Attempt, Made},
    },
};
use prost::Message;

use crate::access::Governor;

const LONGEST_SECONDS: i64 = 36_525 * 86_400;
const USUAL_AUDIT_FLOOR: Duration = Duration { seconds: 365 * 86_400, nanos: 0 };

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

/// The trail is kept at least this long.
pub(super) fn audit_floor(policy: &RetentionPolicy) -> Duration {
    policy.audit_floor.unwrap_or(USUAL_AUDIT_FLOOR)
}

fn windows(policy: &RetentionPolicy) -> [Option<Duration>; 13] {
    let RetentionPolicy {
        revision: _,
        forbids_conversation_deletion: _,
        audit_floor: _,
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
    } = *policy;
    [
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
    ]
}

/// Whether anything could expire sooner. What is deleted waits for two windows, so dropping one of the two shortens its stay.
fn shortens(before: &RetentionPolicy, after: &RetentionPolicy) -> bool {
    let seconds = |window: Option<Duration>| window.map_or(i64::MAX, |window| window.seconds);
    let drops_one_of_two = |[own_before, own_after]: [Option<Duration>; 2]| {
        own_before.and(before.deleted).is_some() && own_after.is_some() != after.deleted.is_some()
    };
    windows(before).into_iter().zip(windows(after)).any(|(before, after)| seconds(after) < seconds(before))
        || drops_one_of_two([before.conversations, after.conversations])
        || drops_one_of_two([before.documents, after.documents])
}

/// Fails unless `policy` could replace the current one, which it returns. It gets the floor that an administrator left out.
pub(super) async fn check(governor: &mut Governor, policy: &mut RetentionPolicy) -> Result<RetentionPolicy> {
    let is_window = |window: Duration| window.nanos == 0 && (1..=LONGEST_SECONDS).contains(&window.seconds);
    if !windows(policy).into_iter().chain([policy.audit_floor]).flatten().all(is_window) {
        return Err(Error::invalid("policy", "must have windows of whole seconds, from one second to 100 years"));
    }
    take_turn(&mut governor.tx).await?;
    let before = load(&mut governor.tx).await?;
    if policy.revision != before.revision {
        return Err(Error::new(Reason::VersionStale, "the policy has changed; get it, and make the change again"));
    }
    if !governor.is_operator() {
        if policy.audit_floor.is_some_and(|floor| floor != audit_floor(&before)) {
            return Err(Error::invalid("policy.audit_floor", "can be changed only by an operator"));
        }
        policy.audit_floor = before.audit_floor;
    }
    let floor = audit_floor(policy).seconds;
    if policy.audit != before.audit && policy.audit.is_some_and(|window| window.seconds < floor) {
        let problem = format!("must be at least the floor of {floor} seconds, which only an operator can lower");
        return Err(Error::invalid("policy.audit", problem));
    }
    Ok(before)
}

async fn take_turn(tx: &mut Tx) -> Result<()> {
    tx.take_turn(ids::hashed(&[b"retention", tx.tenant().0.as_bytes()])).await
}

/// `policy` has passed `check` in this transaction.
pub(super) async fn save(governor: &mut Governor, mut policy: RetentionPolicy) -> Result<RetentionPolicy> {
    policy.revision += 1;
    store(&mut governor.tx, &policy).await?;
    let act = Act::new(Kind::RetentionPolicy, governor.tx.tenant().0).detail(Detail::RetentionPolicy(policy));
    act.record(&mut governor.tx).await?;
    let event = governor.event(Action::RetentionUpdate, Resource::Tenant).count(policy.revision as usize);
    event.record(&mut governor.tx).await.map(|()| policy)
}

pub(super) async fn update(
    mut governor: Governor,
    attempt: Attempt,
    mut policy: RetentionPolicy,
) -> Result<RetentionPolicy> {
    if attempt.earlier(&mut governor.tx, governor.id).await?.is_some() {
        return load(&mut governor.tx).await;
    }
    let before = check(&mut governor, &mut policy).await?;
    if shortens(&before, &policy) && !governor.is_operator() {
        return Err(super::needs_second_person("keeping anything less long"));
    }
    let policy = save(&mut governor, policy).await?;
    attempt.record(&mut governor.tx, governor.id, Made::default()).await?;
    governor.tx.commit().await.map(|()| policy)
}

pub async fn store(tx: &mut Tx, policy: &RetentionPolicy) -> Result<()> {
    sqlx::query!(
        "INSERT INTO journal.retention_policies (policy) VALUES ($1) ON CONFLICT (tenant_id) DO UPDATE SET policy = $1",
        policy.encode_to_vec(),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
