mod kept;
mod old_data;
mod policy;

use custody_tests::{Result, Tenant, pb};

pub const EMAIL: &str = "kim@example.com";

pub fn kinds(names: &[&str]) -> Option<pb::PersonalKinds> {
    Some(pb::PersonalKinds { kinds: names.iter().map(ToString::to_string).collect() })
}

pub fn badge() -> pb::RedactionPattern {
    pb::RedactionPattern { name: "badge".into(), expression: "EMP-[0-9]{6}".into() }
}

pub async fn change(tenant: &Tenant, edit: impl FnOnce(&mut pb::RedactionPolicy)) -> Result<pb::RedactionPolicy> {
    let mut policy = tenant.admin().get_redaction_policy().await?;
    edit(&mut policy);
    Ok(tenant.admin().update_redaction_policy(policy).await?)
}
