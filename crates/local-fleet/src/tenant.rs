//! The tenant that a new fleet starts with.

use anyhow::{Context, Result};
use custody_client::{Client, Config, ErrorReason};

pub const TENANT: &str = "local";
/// The subjects of its administrators.
pub const ADMINISTRATORS: [&str; 2] = ["admin", "reviewer"];

/// Creates the tenant and its administrators. It can be run again after an interruption.
pub(crate) async fn create(operator: &Config) -> Result<()> {
    let [first, second] = ADMINISTRATORS;
    let operator = Client::connect(operator)?.operator();
    if let Err(error) = operator.create_tenant(TENANT, first).await
        && error.reason() != Some(ErrorReason::TenantExists)
    {
        return Err(error).with_context(|| format!("cannot create the tenant {TENANT}"));
    }
    let appointed = operator.appoint_administrator(TENANT, second).await;
    appointed.map(drop).with_context(|| format!("cannot make {second} an administrator of {TENANT}"))
}
