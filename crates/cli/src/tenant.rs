//! `custody tenant`.

use anyhow::Result;
use clap::Subcommand;
use custody_client::{Operator, proto::journal::v1::Tenant};
use futures::{TryStreamExt, future::try_join_all};
use serde_json::{Value, json};

use crate::{
    output::{Output, progress, time},
    target::Target,
};

const COLUMNS: &[&str] = &["name", "id", "create_time", "secrets_waived"];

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
    /// Count what the services hold for each tenant. It shows nothing but the counts
    Inventory {
        /// Only these tenants
        names: Vec<String>,
    },
    #[cfg(feature = "services")]
    #[command(flatten)]
    Stores(crate::stores::tenant::Command),
}

impl Command {
    pub async fn run(self, target: &Target, output: Output) -> Result<()> {
        match self {
            Self::Create { name, admin } => {
                output.table(COLUMNS, &[record(&target.operator()?.create_tenant(&name, &admin).await?)])
            }
            Self::List => output.list(COLUMNS, target.operator()?.list_tenants(), record).await,
            Self::Inventory { names } => inventory(&target.operator()?, names, output).await,
            #[cfg(feature = "services")]
            Self::Stores(command) => command.run(target, output).await,
        }
    }
}

async fn inventory(operator: &Operator, mut names: Vec<String>, output: Output) -> Result<()> {
    if names.is_empty() {
        names = operator.list_tenants().map_ok(|tenant| tenant.name).try_collect().await?;
    }
    let services = operator.diagnostics();
    let counting = progress("Counting", names.len());
    let mut records = Vec::new();
    for name in names {
        let counts = try_join_all(services.iter().map(|service| service.count_records(&name))).await?;
        let counts = counts.into_iter().flatten().map(|one| (one.name, one.count.into()));
        records.push(Value::Object([("name".to_owned(), name.into())].into_iter().chain(counts).collect()));
        counting.inc(1);
    }
    drop(counting);
    let first = records.first().and_then(Value::as_object);
    let columns = first.map_or(vec!["name"], |first| first.keys().map(String::as_str).collect());
    output.table(&columns, &records)
}

fn record(tenant: &Tenant) -> Value {
    json!({ "id": tenant.id, "name": tenant.name, "create_time": time(tenant.create_time), "secrets_waived": tenant.secrets_waived })
}
