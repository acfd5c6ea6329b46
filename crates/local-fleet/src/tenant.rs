//! The tenant that a new fleet starts with.

use anyhow::{Context, Result};
use custody_client::{Client, Config, ErrorReason};
use custody_proto::journal::v1::UpdateMemberRequest;

pub const TENANT: &str = "local";
/// The subjects of its administrators.
pub const ADMINISTRATORS: [&str; 2] = ["admin", "reviewer"];

/// It can be run again after an interruption.
pub(crate) async fn create(operator: &Config, gateway: &Config) -> Result<()> {
    let [first, second] = ADMINISTRATORS;
    if let Err(error) = Client::connect(operator)?.operator().create_tenant(TENANT, first).await
        && error.reason() != Some(ErrorReason::TenantExists)
    {
        return Err(error).with_context(|| format!("cannot create the tenant {TENANT}"));
    }
    let request = UpdateMemberRequest { subject: second.into(), administrator: Some(true), ..Default::default() };
    let updated = Client::connect(gateway)?.member(TENANT, first)?.update_member(request).await;
    updated.map(drop).with_context(|| format!("cannot make {second} an administrator of {TENANT}"))
}
