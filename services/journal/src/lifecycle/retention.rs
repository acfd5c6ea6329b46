//! A tenant's retention policy.

use chrono::{DateTime, TimeDelta, Utc};
use custody_proto::{Duration, journal::v1::RetentionPolicy};
use custody_runtime::{
    Error, Reason, Result,
    input::ids,
    record::{
        audit::{Action, Resource},
        ledger::{Act, Detail, Kind},
    },
    store::{
        Tx,
        requests::{Attempt, Done},
    },
};

use crate::{
    access::{
        Permit, Write,
        governor::{Governor, needs_second_person},
    },
    model,
};

const LONGEST_SECONDS: i64 = 36_525 * 86_400;
const USUAL_AUDIT_FLOOR: Duration = Duration { seconds: 365 * 86_400, nanos: 0 };

/// Returns the time before which a record has outlived the retention window.
pub(super) fn cutoff(window: Option<Duration>, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
    window.map(|window| now - TimeDelta::seconds(window.seconds))
}

/// Returns the least time for which the trail is kept.
pub(super) fn audit_floor(policy: &RetentionPolicy) -> Duration {
    policy.audit_floor.unwrap_or(USUAL_AUDIT_FLOOR)
}

fn windows(policy: &RetentionPolicy) -> [Option<Duration>; 13] {
    let RetentionPolicy {
        revision: _,
        forbids_conversation_deletion: _,
        audit_floor: _,
        // These two apply only to later writes, so changing them destroys nothing.
        provider_blocks: _,
        refuses_provider_blocks: _,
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

/// Returns whether anything could expire sooner under the policy `after` than under `before`. A deleted conversation or
/// document is kept until two windows have passed: the one for its kind, and `deleted`. So unsetting one of the two
/// also shortens its retention.
fn shortens(before: &RetentionPolicy, after: &RetentionPolicy) -> bool {
    let seconds = |window: Option<Duration>| window.map_or(i64::MAX, |window| window.seconds);
    let drops_one_of_two = |[own_before, own_after]: [Option<Duration>; 2]| {
        own_before.and(before.deleted).is_some() && own_after.is_some() != after.deleted.is_some()
    };
    windows(before).into_iter().zip(windows(after)).any(|(before, after)| seconds(after) < seconds(before))
        || drops_one_of_two([before.conversations, after.conversations])
        || drops_one_of_two([before.documents, after.documents])
}

/// Checks that `policy` could replace the current policy, and returns the current one. An administrator cannot change
/// the audit floor (the least time for which the trail is kept), so for an administrator this copies the current floor
/// into `policy`.
pub(super) async fn check(tx: &mut Tx, governor: &Governor, policy: &mut RetentionPolicy) -> Result<RetentionPolicy> {
    let is_window = |window: Duration| window.nanos == 0 && (1..=LONGEST_SECONDS).contains(&window.seconds);
    if !windows(policy).into_iter().chain([policy.audit_floor, policy.provider_blocks]).flatten().all(is_window) {
        return Err(Error::invalid("policy", "must have windows of whole seconds, from one second to 100 years"));
    }
    lock(tx).await?;
    let before = model::retention::load(tx).await?;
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

async fn lock(tx: &mut Tx) -> Result<()> {
    tx.lock(ids::hashed(&[b"retention", tx.tenant().0.as_bytes()])).await
}

/// Stores `policy` as the next revision. It must have passed `check` in this transaction.
pub(super) async fn save(tx: &mut Tx, governor: &Governor, mut policy: RetentionPolicy) -> Result<Done> {
    policy.revision += 1;
    model::retention::store(tx, &policy).await?;
    Act::new(Kind::RetentionPolicy, tx.tenant()).detail(Detail::RetentionPolicy(policy)).record(tx).await?;
    Ok(Done::with(governor.event(tx, Action::RetentionUpdate, Resource::Tenant).count(policy.revision as usize)))
}

pub(super) async fn update(
    permit: Permit<Governor, Write>,
    attempt: Attempt,
    mut policy: RetentionPolicy,
) -> Result<RetentionPolicy> {
    let work = async |tx: &mut Tx, governor: &Governor| {
        let before = check(tx, governor, &mut policy).await?;
        if shortens(&before, &policy) && !governor.is_operator() {
            return Err(needs_second_person("keeping anything less long"));
        }
        save(tx, governor, policy).await
    };
    permit.once_then(attempt, work, async |tx, _, _| model::retention::load(tx).await).await
}
