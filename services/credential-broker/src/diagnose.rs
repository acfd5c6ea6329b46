//! The broker's own checks and counts.

use std::time::Duration;

use custody_runtime::{
    Result,
    input::names::TenantName,
    observe::diagnostics::{Check, Diagnose, attempt, failed, ok, warning},
    store::sql,
};

use crate::{Broker, confine, secret::Vault};

async fn examine(vault: &Vault) -> Check {
    let trial = async {
        vault.try_out().await?;
        Ok(ok("vault", "the broker can log in and read its folder"))
    };
    let remedy = "check that Vault is unsealed, and that its login, mount and policy match `[service.vault]`";
    let check = attempt("vault", remedy, trial).await;
    if !vault.has_wrong_mount() {
        return check;
    }
    let remedy = "set service.vault.mount to one made with `vault secrets enable -version=2 kv`";
    failed("vault", "its mount is not KV version 2, so a secret that is forgotten would stay there", remedy)
}

#[tonic::async_trait]
impl Diagnose for Broker {
    async fn checks(&self) -> Vec<Check> {
        let vault = match self.secrets.vault() {
            Ok(vault) => examine(vault).await,
            Err(_) => warning(
                "vault",
                "there is none, so no credential is remembered and a restart loses the bindings' secrets",
                "set service.vault.url",
            ),
        };
        vec![confine::examine(), vault]
    }

    /// The broker starts even if Vault cannot be reached, since the mount is checked again at each login.
    async fn checks_at_start(&self) -> Vec<Check> {
        let Ok(vault) = self.secrets.vault() else { return Vec::new() };
        let check = tokio::time::timeout(Duration::from_secs(3), examine(vault)).await;
        Vec::from_iter(check.ok().filter(|_| vault.has_wrong_mount()))
    }

    async fn counts(&self, tenant: &TenantName) -> Result<Vec<(&'static str, i64)>> {
        let mut tx = self.db.begin(self.tenant_id(tenant).await?).await?;
        let found = sql::query!(
            r#"SELECT (SELECT count(*) FROM credential_broker.sources WHERE tenant_id = $1) AS "sources!",
                      (SELECT count(*) FROM credential_broker.receipts WHERE tenant_id = $1) AS "receipts!",
                      count(owner_id) AS "credentials!", count(*) - count(owner_id) AS "bindings!"
               FROM credential_broker.credentials WHERE tenant_id = $1"#,
            tx.tenant()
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
