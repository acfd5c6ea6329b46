//! `custody tenant`.

use anyhow::Result;
use clap::Subcommand;
use custody_client::proto::journal::v1::Tenant;
use serde_json::{Value, json};

use crate::{
    output::{Output, time},
    target::Target,
};

const COLUMNS: &[&str] = &["name", "id", "create_time"];

#[derive(Subcommand)]
pub enum Command {
    /// Create a tenant and its first administrator
    Create {
        /// Lower-case letters, digits, - and _
        name: String,
        /// The first administrator
        #[arg(long, value_name = "MEMBER")]
        admin: String,
    },
    /// List the tenants
    List,
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        let operator = target.operator()?;
        match self {
            Self::Create { name, admin } => {
                output.table(COLUMNS, &[record(&operator.create_tenant(&name, &admin).await?)])
            }
            Self::List => output.list(COLUMNS, operator.list_tenants(), record).await,
        }
    }
}

fn record(tenant: &Tenant) -> Value {
    json!({ "id": tenant.id, "name": tenant.name, "create_time": time(tenant.create_time) })
}
