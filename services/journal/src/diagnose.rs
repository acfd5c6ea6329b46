//! The journal's own health checks, and its counts of a tenant's records.

use custody_runtime::{
    Reloading, Result,
    input::names::TenantName,
    observe::diagnostics::{Check, Diagnose, attempt, warning},
    store::sql,
};

use crate::{
    Journal,
    model::valkey,
    tenant::{member::administrators, redaction},
};

/// Runs the journal's checks for `custody doctor`, and counts a tenant's records.
pub struct Examiner {
    pub journal: Journal,
    pub valkey: Option<Reloading<redis::Client>>,
}

impl Examiner {
    async fn valkey(&self) -> Check {
        let Some(client) = &self.valkey else {
            return warning(
                valkey::CHECK,
                "there is none, so watches poll each second and there is no presence",
                "set service.valkey.url",
            );
        };
        let remedy = "check that Valkey runs, and that its address, authority and login match `[service.valkey]`";
        attempt(valkey::CHECK, remedy, valkey::examine(&client.current(), self.journal.wake.is_linked())).await
    }
}

#[tonic::async_trait]
impl Diagnose for Examiner {
    async fn checks(&self) -> Vec<Check> {
        let waivers = attempt(redaction::CHECK, "mend the database first", redaction::examine(&self.journal.db));
        let objects = &self.journal.files.objects;
        let leaders =
            attempt(administrators::CHECK, "mend the database first", administrators::examine(&self.journal.db));
        let (valkey, bucket, copies, ledger, waivers, leaders) = tokio::join!(
            self.valkey(),
            objects.examine(),
            objects.examine_copies(),
            self.journal.ledger.examine(),
            waivers,
            leaders
        );
        [vec![valkey, bucket, copies], ledger, vec![waivers, leaders]].concat()
    }

    async fn counts(&self, tenant: &TenantName) -> Result<Vec<(&'static str, i64)>> {
        let mut tx = self.journal.tenants.begin(tenant).await?;
        let found = sql::query!(
            r#"SELECT (SELECT count(*) FROM journal.members WHERE tenant_id = $1) AS "members!",
                      count(*) AS "conversations!", coalesce(sum(head), 0)::bigint AS "entries!",
                      (SELECT count(*) FROM journal.tasks WHERE tenant_id = $1 AND delete_time IS NULL) AS "tasks!",
                      (SELECT count(*) FROM journal.runs WHERE tenant_id = $1) AS "runs!",
                      (SELECT count(*) FROM journal.projects WHERE tenant_id = $1) AS "projects!",
                      (SELECT count(*) FROM journal.items WHERE tenant_id = $1 AND delete_time IS NULL) AS "items!",
                      (SELECT coalesce(sum(size), 0)::bigint FROM journal.versions WHERE tenant_id = $1) AS "item_bytes!"
               FROM journal.conversations WHERE tenant_id = $1 AND delete_time IS NULL"#,
            tx.tenant()
        )
        .fetch_one(&mut *tx)
        .await?;
        Ok(vec![
            ("members", found.members),
            ("conversations", found.conversations),
            ("entries", found.entries),
            ("tasks", found.tasks),
            ("runs", found.runs),
            ("projects", found.projects),
            ("items", found.items),
            ("item_bytes", found.item_bytes),
        ])
    }
}
