//! Loads tenants' redaction policies, and caches them in compiled form.

use std::sync::Arc;

use custody_proto::journal::v1 as pb;
use custody_runtime::{
    Error, Reason, Result,
    background::compute,
    input::{
        ids::TenantId,
        names::TenantName,
        redaction::{Compiled, Redactor},
    },
    store::{Db, Tx, sql},
};
use prost::Message;

use super::directory::Directory;

/// This replica's cache of compiled redaction policies.
#[derive(Clone)]
pub struct Redactors {
    db: Db,
    tenants: Arc<Directory>,
    compiled: Compiled,
}

impl Redactors {
    pub fn new(db: Db, tenants: Arc<Directory>) -> Self {
        Self { db, tenants, compiled: Compiled::default() }
    }

    /// Returns the tenant's policy as it is now.
    pub async fn current(&self, tenant: &TenantName) -> Result<Arc<Redactor>> {
        let tenant = self.tenants.id(tenant).await?;
        match self.compiled.at(tenant, revision(self.db.without_tenant(), tenant).await?).await {
            Some(redactor) => Ok(redactor),
            None => {
                let policy = load(&mut self.db.begin(tenant).await?).await?;
                self.compiled.add(tenant, policy).await
            }
        }
    }

    /// Returns the policy that was last compiled, without asking the database. It may be out of date, so the write that
    /// uses it must check its revision in its own transaction.
    pub async fn last(&self, tenant: &TenantName) -> Result<Arc<Redactor>> {
        match self.compiled.last(self.tenants.id(tenant).await?).await {
            Some(redactor) => Ok(redactor),
            None => self.current(tenant).await,
        }
    }
}

/// Runs `work`, which redacts about `bytes` of text. Much text goes to another thread, so that it delays no other call.
pub async fn redacting<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    // This little is redacted faster than it could be handed over.
    const INLINE_BYTES: usize = 32 * 1024;
    if bytes <= INLINE_BYTES { work() } else { compute(work).await }
}

pub async fn revision(executor: impl sqlx::PgExecutor<'_>, tenant: TenantId) -> Result<i32> {
    let found = sql::query_scalar!("SELECT redaction_revision FROM journal.tenants WHERE id = $1", tenant);
    Ok(found.fetch_optional(executor).await?.unwrap_or_default())
}

/// Returns the error for a request that was made under an earlier revision of the redaction policy.
pub fn stale() -> Error {
    Error::new(Reason::VersionStale, "the redaction policy has changed; get it, and make the change again")
}

/// Loads the tenant's redaction policy. A boundary that the tenant has never configured is left unset.
pub async fn load(tx: &mut Tx) -> Result<pb::RedactionPolicy> {
    let found = sql::query!(
        r#"SELECT redaction_revision, secrets_waived, policy AS "policy?"
           FROM journal.tenants t LEFT JOIN journal.redaction_policies p ON p.tenant_id = t.id WHERE t.id = $1"#,
        tx.tenant()
    );
    let Some(row) = found.fetch_optional(&mut **tx).await? else { return Ok(pb::RedactionPolicy::default()) };
    let stored = pb::RedactionPolicy::decode(row.policy.as_deref().unwrap_or_default());
    let stored = stored.map_err(|_| Error::internal("a stored policy is unreadable"))?;
    Ok(pb::RedactionPolicy { revision: row.redaction_revision, secrets_waived: row.secrets_waived, ..stored })
}

/// Returns the personal kinds that were chosen to be kept in a project, or in the memories of the member with this id.
pub async fn kept_in(tx: &mut Tx, scope: uuid::Uuid) -> Result<Vec<String>> {
    let kinds = sql::query_scalar!(
        r#"SELECT kept_kinds AS "kinds!" FROM journal.projects WHERE tenant_id = $1 AND id = $2
           UNION ALL SELECT kept_kinds FROM journal.members WHERE tenant_id = $1 AND id = $2"#,
        tx.tenant(),
        scope,
    );
    Ok(kinds.fetch_optional(&mut **tx).await?.unwrap_or_default())
}
