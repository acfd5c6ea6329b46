//! A tenant's stored retention policy.

use custody_proto::journal::v1::RetentionPolicy;
use custody_runtime::{
    Error, Result,
    store::{Tx, sql},
};
use prost::Message;

pub async fn load(tx: &mut Tx) -> Result<RetentionPolicy> {
    let stored = sql::query_scalar!("SELECT policy FROM journal.retention_policies WHERE tenant_id = $1", tx.tenant());
    let stored = stored.fetch_optional(&mut **tx).await?.unwrap_or_default();
    RetentionPolicy::decode(&stored[..]).map_err(|_| Error::internal("a retention policy is unreadable"))
}

pub async fn store(tx: &mut Tx, policy: &RetentionPolicy) -> Result<()> {
    sql::query!(
        "INSERT INTO journal.retention_policies (policy) VALUES ($1) ON CONFLICT (tenant_id) DO UPDATE SET policy = $1",
        policy.encode_to_vec(),
    )
    .execute(&mut **tx)
    .await?;
    Ok(())
}
