//! Tenants' redaction policies.

mod grpc;
mod preview;

use std::sync::Arc;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    audit::{Action, Actor, Event, Resource},
    caller::Workload,
    diagnostics::{Check, ok, warning},
    ids::TenantId,
    ledger::{Act, Detail, Kind},
    names::TenantName,
    redaction::Rules,
    store::{
        Db, Tx,
        requests::{Attempt, Made},
    },
};
use prost::Message;

use crate::{
    Journal,
    access::{Administer, MemberPermit},
    lifecycle,
};

pub const CHECK: &str = "redaction";

impl Journal {
    /// The tenant's rules as they are now.
    pub async fn rules(&self, tenant: &TenantName) -> Result<Arc<Rules>> {
        let tenant = self.tenants.id(tenant).await?;
        match self.compiled.at(tenant, revision(self.db.without_tenant(), tenant).await?).await {
            Some(rules) => Ok(rules),
            None => {
                let policy = load(&mut self.db.begin(tenant).await?).await?;
                self.compiled.add(tenant, policy).await
            }
        }
    }

    /// As `rules`, at no cost, for a write whose own transaction checks their revision.
    pub async fn last_rules(&self, tenant: &TenantName) -> Result<Arc<Rules>> {
        match self.compiled.last(self.tenants.id(tenant).await?).await {
            Some(rules) => Ok(rules),
            None => self.rules(tenant).await,
        }
    }
}

pub async fn revision(executor: impl sqlx::PgExecutor<'_>, tenant: TenantId) -> Result<i32> {
    let found = sqlx::query_scalar!("SELECT redaction_revision FROM journal.tenants WHERE id = $1", tenant.0);
    Ok(found.fetch_optional(executor).await?.unwrap_or_default())
}

pub fn stale() -> Error {
    Error::new(Reason::VersionStale, "the redaction policy has changed; get it, and make the change again")
}

/// Boundaries that the tenant has never chosen for are unset.
async fn load(tx: &mut Tx) -> Result<pb::RedactionPolicy> {
    let found = sqlx::query!(
        r#"SELECT redaction_revision, secrets_waived, policy AS "policy?"
           FROM journal.tenants t LEFT JOIN journal.redaction_policies p ON p.tenant_id = t.id WHERE t.id = $1"#,
        tx.tenant().0
    );
    let Some(row) = found.fetch_optional(&mut **tx).await? else { return Ok(pb::RedactionPolicy::default()) };
    let stored = pb::RedactionPolicy::decode(row.policy.as_deref().unwrap_or_default());
    let stored = stored.map_err(|_| Error::internal("a stored policy is unreadable"))?;
    Ok(pb::RedactionPolicy { revision: row.redaction_revision, secrets_waived: row.secrets_waived, ..stored })
}

async fn describe(tx: &mut Tx) -> Result<pb::RedactionPolicy> {
    let policy = load(tx).await?;
    let kinds = pb::RedactionPolicy { patterns: Vec::new(), allowed_values: Vec::new(), ..policy.clone() };
    Ok(Rules::compile(&kinds).map_err(|_| Error::internal("a stored policy does not compile"))?.spell_out(policy))
}

/// `policy` compiles.
async fn update(
    MemberPermit { mut tx, member, .. }: MemberPermit<Administer>,
    attempt: Attempt,
    policy: pb::RedactionPolicy,
) -> Result<pb::RedactionPolicy> {
    if attempt.earlier(&mut tx, member.0).await?.is_some() {
        return describe(&mut tx).await;
    }
    let revised = sqlx::query!(
        "WITH revised AS (UPDATE journal.tenants SET redaction_revision = $2 + 1
                          WHERE id = $1 AND redaction_revision = $2 RETURNING id)
         INSERT INTO journal.redaction_policies (tenant_id, policy) SELECT id, $3 FROM revised
         ON CONFLICT (tenant_id) DO UPDATE SET policy = $3",
        tx.tenant().0,
        policy.revision.min(i32::MAX - 1),
        pb::RedactionPolicy { revision: 0, secrets_waived: false, ..policy }.encode_to_vec(),
    );
    if revised.execute(&mut *tx).await?.rows_affected() == 0 {
        return Err(stale());
    }
    attempt.record(&mut tx, member.0, Made::default()).await?;
    commit(tx, Actor::Member(member), Action::RedactionUpdate).await
}

/// Returns the revision of the policy, if an administrator may try it on stored text, or apply it. Whether a tenant's own
/// pattern or allowed value matches is an answer about members' content, so those take a second person.
pub async fn may_scan(tx: &mut Tx, apply: bool) -> Result<i32> {
    let policy = load(tx).await?;
    let allowed = sqlx::query_scalar!(
        "SELECT CASE WHEN $2 THEN appliable_revision ELSE previewable_revision END FROM journal.redaction_policies WHERE tenant_id = $1",
        tx.tenant().0,
        apply,
    );
    let is_allowed = allowed.fetch_optional(&mut **tx).await?.flatten() == Some(policy.revision);
    if is_allowed || policy.patterns.is_empty() && policy.allowed_values.is_empty() {
        return Ok(policy.revision);
    }
    let verb = if apply { "applying" } else { "previewing" };
    Err(lifecycle::needs_second_person(&format!("{verb} a policy that has its own patterns or allowed values")))
}

pub async fn allow_scan(tx: &mut Tx, scan: pb::PatternScan) -> Result<()> {
    sqlx::query!(
        "UPDATE journal.redaction_policies
         SET previewable_revision = $2, appliable_revision = CASE WHEN $3 THEN $2 ELSE appliable_revision END WHERE tenant_id = $1",
        tx.tenant().0,
        scan.revision,
        scan.apply,
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

async fn waive(mut tx: Tx, operator: &Workload, attempt: Attempt, waived: bool) -> Result<pb::RedactionPolicy> {
    if attempt.earlier(&mut tx, operator.id).await?.is_some() {
        return describe(&mut tx).await;
    }
    sqlx::query!(
        "UPDATE journal.tenants SET secrets_waived = $2, redaction_revision = redaction_revision + 1
         WHERE id = $1 AND secrets_waived <> $2",
        tx.tenant().0,
        waived,
    )
    .execute(&mut *tx)
    .await?;
    attempt.record(&mut tx, operator.id, Made::default()).await?;
    commit(tx, Actor::Operator(operator), if waived { Action::SecretsWaive } else { Action::SecretsEnforce }).await
}

async fn commit(mut tx: Tx, actor: Actor<'_>, action: Action) -> Result<pb::RedactionPolicy> {
    let kinds = pb::RedactionPolicy { patterns: Vec::new(), allowed_values: Vec::new(), ..load(&mut tx).await? };
    Act::new(Kind::RedactionPolicy, tx.tenant().0).detail(Detail::RedactionPolicy(kinds)).record(&mut tx).await?;
    let policy = describe(&mut tx).await?;
    Event::new(&tx, actor, action, Resource::Tenant).count(policy.revision as usize).record(&mut tx).await?;
    tx.commit().await.map(|()| policy)
}

/// After a restore: takes a later policy's kinds and waiver, beside the backup's own patterns and allowed values. The
/// revision is a new one, so that no replica takes it for a policy that it has compiled.
pub async fn catch_up(tx: &mut Tx, later: &pb::RedactionPolicy) -> Result<()> {
    let pb::RedactionPolicy { patterns, allowed_values, revision, .. } = load(tx).await?;
    let stored = pb::RedactionPolicy { patterns, allowed_values, revision: 0, secrets_waived: false, ..later.clone() };
    sqlx::query!(
        "WITH revised AS (UPDATE journal.tenants SET redaction_revision = $2, secrets_waived = $3 WHERE id = $1 RETURNING id)
         INSERT INTO journal.redaction_policies (tenant_id, policy) SELECT id, $4 FROM revised
         ON CONFLICT (tenant_id) DO UPDATE SET policy = $4",
        tx.tenant().0,
        revision.max(later.revision).saturating_add(1),
        later.secrets_waived,
        stored.encode_to_vec(),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}

pub async fn examine(db: &Db) -> anyhow::Result<Check> {
    let waived = sqlx::query_scalar!(r#"SELECT count(*) AS "count!" FROM journal.tenants WHERE secrets_waived"#);
    Ok(match waived.fetch_one(db.without_tenant()).await? {
        0 => ok(CHECK, "secrets are redacted for every tenant"),
        count => warning(
            CHECK,
            format!("the secrets rule is waived for {count} of the tenants, whose pasted secrets are stored"),
            "`custody tenant list` shows which, and `custody redaction enforce-secrets` ends a waiver",
        ),
    })
}
