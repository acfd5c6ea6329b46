//! Changing a tenant's redaction policy, and trying it on stored text.

mod grpc;
pub mod kept;
mod preview;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Result,
    call::caller::Workload,
    input::redaction::Redactor,
    observe::diagnostics::{Check, ok, warning},
    record::{
        audit::{Action, Actor, Event, Resource},
        ledger::{Act, Detail, Kind},
    },
    store::{Db, Tx, requests::Done, sql},
};
use prost::Message;

use crate::{
    access::member::Administrator,
    model::redaction::{load, stale},
};

pub const CHECK: &str = "redaction";

async fn describe(tx: &mut Tx) -> Result<pb::RedactionPolicy> {
    let policy = load(tx).await?;
    let kinds = pb::RedactionPolicy { patterns: Vec::new(), allowed_values: Vec::new(), ..policy.clone() };
    Ok(Redactor::compile(&kinds).map_err(|_| Error::internal("a stored policy does not compile"))?.spell_out(policy))
}

/// Stores a new revision of the redaction policy. The caller has checked that `policy` compiles.
async fn update(tx: &mut Tx, by: &Administrator, policy: pb::RedactionPolicy) -> Result<Done> {
    let revised = sql::query!(
        "WITH revised AS (UPDATE journal.tenants SET redaction_revision = $2 + 1
                          WHERE id = $1 AND redaction_revision = $2 RETURNING id)
         INSERT INTO journal.redaction_policies (tenant_id, policy) SELECT id, $3 FROM revised
         ON CONFLICT (tenant_id) DO UPDATE SET policy = $3",
        tx.tenant(),
        policy.revision.min(i32::MAX - 1),
        pb::RedactionPolicy { revision: 0, secrets_waived: false, ..policy }.encode_to_vec(),
    );
    if revised.execute(&mut **tx).await?.rows_affected() == 0 {
        return Err(stale());
    }
    record(tx, Actor::Member(by.member), Action::RedactionUpdate).await
}

/// Records that a second person has allowed a revision's patterns to be previewed, and perhaps applied.
pub async fn allow_scan(tx: &mut Tx, scan: pb::PatternScan) -> Result<()> {
    sql::query!(
        "UPDATE journal.redaction_policies
         SET previewable_revision = $2, appliable_revision = CASE WHEN $3 THEN $2 ELSE appliable_revision END WHERE tenant_id = $1",
        tx.tenant(),
        scan.revision,
        scan.apply,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

async fn waive(tx: &mut Tx, operator: &Workload, waived: bool) -> Result<Done> {
    sql::query!(
        "UPDATE journal.tenants SET secrets_waived = $2, redaction_revision = redaction_revision + 1
         WHERE id = $1 AND secrets_waived <> $2",
        tx.tenant(),
        waived,
    )
    .execute(&mut **tx)
    .await?;
    record(tx, Actor::Operator(operator), if waived { Action::SecretsWaive } else { Action::SecretsEnforce }).await
}

/// Records the changed policy in the restore ledger, without its patterns and allowed values, and returns the change's
/// event.
async fn record(tx: &mut Tx, actor: Actor<'_>, action: Action) -> Result<Done> {
    let kinds = pb::RedactionPolicy { patterns: Vec::new(), allowed_values: Vec::new(), ..load(tx).await? };
    let event = Event::new(tx, actor, action, Resource::Tenant).count(kinds.revision as usize);
    Act::new(Kind::RedactionPolicy, tx.tenant()).detail(Detail::RedactionPolicy(kinds)).record(tx).await?;
    Ok(Done::with(event))
}

/// After a restore, reapplies a change to the redaction policy that was made after the backup.
///
/// From `later` it takes which kinds of personal data are redacted, and whether the redaction of secrets is turned off.
/// The ledger does not record patterns or allowed values, so the backup's are kept. The result gets a new revision, so
/// that no replica mistakes it for a policy that the replica has cached.
pub async fn catch_up(tx: &mut Tx, later: &pb::RedactionPolicy) -> Result<()> {
    let pb::RedactionPolicy { patterns, allowed_values, revision, .. } = load(tx).await?;
    let stored = pb::RedactionPolicy { patterns, allowed_values, revision: 0, secrets_waived: false, ..later.clone() };
    sql::query!(
        "WITH revised AS (UPDATE journal.tenants SET redaction_revision = $2, secrets_waived = $3 WHERE id = $1 RETURNING id)
         INSERT INTO journal.redaction_policies (tenant_id, policy) SELECT id, $4 FROM revised
         ON CONFLICT (tenant_id) DO UPDATE SET policy = $4",
        tx.tenant(),
        revision.max(later.revision).saturating_add(1),
        later.secrets_waived,
        stored.encode_to_vec(),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Warns if an operator has turned off the redaction of secrets for any tenant.
pub async fn examine(db: &Db) -> anyhow::Result<Check> {
    let waived = sql::query_scalar!(r#"SELECT count(*) AS "count!" FROM journal.tenants WHERE secrets_waived"#);
    Ok(match waived.fetch_one(db.without_tenant()).await? {
        0 => ok(CHECK, "secrets are redacted for every tenant"),
        count => warning(
            CHECK,
            format!("the secrets rule is waived for {count} of the tenants, whose pasted secrets are stored"),
            "`custody tenant list` shows which, and `custody redaction enforce-secrets` ends a waiver",
        ),
    })
}
