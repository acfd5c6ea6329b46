//! One tenant at a time, while the fleet serves the others: its rows, its restore, and its move to another fleet.

mod fence;
mod load;
mod relocate;
mod restore;
mod rows;

use anyhow::{Context, Result, ensure};
use sqlx::PgConnection;
use uuid::Uuid;

pub(crate) use self::rows::{INDEX, write_rows};
pub use self::{
    relocate::{Moved, relocate},
    restore::{Plan, Restored},
};

/// Its row in the directory. migrations/journal/0013_ledger.sql gives the states.
pub(crate) struct Tenant {
    pub id: Uuid,
    name: String,
    state: String,
}

impl Tenant {
    /// `key` is its name or its id.
    async fn find(database: &mut PgConnection, column: &'static str, key: &str) -> Result<Option<Self>> {
        let query = format!("SELECT id, name, state FROM journal.tenants WHERE {column}::text = $1");
        let found = sqlx::query_as(sqlx::AssertSqlSafe(query)).bind(key).fetch_optional(database).await?;
        Ok(found.map(|(id, name, state)| Self { id, name, state }))
    }

    async fn named(database: &mut PgConnection, name: &str) -> Result<Option<Self>> {
        Self::find(database, "name", name).await
    }

    async fn with_id(database: &mut PgConnection, id: Uuid) -> Result<Option<Self>> {
        Self::find(database, "id", &id.to_string()).await
    }
}

const UNKNOWN: &str = "the fleet has no such tenant; `custody tenant list` shows its tenants";

pub(crate) async fn require_served(database: &mut PgConnection, name: &str) -> Result<Tenant> {
    let tenant = Tenant::named(database, name).await?.context(UNKNOWN)?;
    ensure!(tenant.state != "moved", "the tenant has moved to another fleet");
    ensure!(tenant.state == "open", "the tenant is being restored or moved; try again once that has ended");
    Ok(tenant)
}

/// Fails unless the tenant with this id can have the name in this fleet.
async fn require_name(database: &mut PgConnection, id: Uuid, name: &str) -> Result<()> {
    custody_runtime::names::TenantName::parse("--new-name", name)?;
    let is_free = Tenant::named(database, name).await?.is_none_or(|other| other.id == id);
    ensure!(is_free, "another tenant of that fleet is named {name}; give this one another with --new-name");
    Ok(())
}
