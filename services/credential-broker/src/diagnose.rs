//! The broker's own checks and counts.

use custody_runtime::{
    Result,
    diagnostics::{Check, Diagnose, attempt, ok, warning},
    names::TenantName,
};

use crate::{Broker, confine};

#[tonic::async_trait]
impl Diagnose for Broker {
    async fn checks(&self) -> Vec<Check> {
        let vault = match self.secrets.vault() {
            Ok(vault) => {
                let remedy =
                    "check that Vault is unsealed, and that its login, mount and policy match `[service.vault]`";
                let trial = async {
                    vault.try_out().await?;
                    Ok(ok("vault", "the broker can log in and read its folder"))
                };
                attempt("vault", remedy, trial).await
            }
            Err(_) => warning(
                "vault",
                "there is none, so no credential is remembered and a restart loses the bindings' secrets",
                "set service.vault.url",
            ),
        };
        vec![confine::examine(), vault]
    }

    async fn counts(&self, tenant: &TenantName) -> Result<Vec<(&'static str, i64)>> {
        let mut tx = self.db.begin(self.journal.tenant(tenant).await?).await?;
        let found = sqlx::query!(
            r#"SELECT (SELECT count(*) FROM credential_broker.sources WHERE tenant_id = $1) AS "sources!",
                      (SELECT count(*) FROM credential_broker.receipts WHERE tenant_id = $1) AS "receipts!",
                      count(owner_id) AS "credentials!", count(*) - count(owner_id) AS "bindings!"
               FROM credential_broker.credentials WHERE tenant_id = $1"#,
            tx.tenant().0
        )
        .fetch_one(&mut *tx)
        .await?;
        Ok(vec![
            ("sources", found.sources),
            ("credentials", found.credentials),
            ("bindings", found.bindings),
            ("receipts", found.receipts),
        ])
    }
}
