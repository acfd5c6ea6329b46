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
    restore::Plan,
};

/// The states of a tenant that has moved away.
const LEFT_STATES: [&str; 2] = ["moved", "vacated"];

/// A tenant's row in `journal.tenants`. migrations/journal/0013_ledger.sql describes the states.
pub(crate) struct Tenant {
    pub id: Uuid,
    name: String,
    state: String,
}

impl Tenant {
    /// Returns whether the tenant has moved away, so that its data here is erased or is being erased.
    fn has_left(&self) -> bool {
        LEFT_STATES.contains(&&*self.state)
    }

    /// Finds the tenant whose `column`, which is `name` or `id`, equals `key`.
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
    ensure!(!tenant.has_left(), "the tenant has left this fleet");
    ensure!(tenant.state == "open", "the tenant is being restored or moved; try again once that has ended");
    Ok(tenant)
}

/// Fails unless the tenant with this id can have the name in this fleet.
async fn require_name(database: &mut PgConnection, id: Uuid, name: &str) -> Result<()> {
    custody_runtime::input::names::TenantName::parse("--new-name", name)?;
    let is_free = Tenant::named(database, name).await?.is_none_or(|other| other.id == id);
    ensure!(is_free, "another tenant of that fleet is named {name}; give this one another with --new-name");
    Ok(())
}

/// Fails while the copy of a tenant that has left is still being erased. That erasure would remove the incoming data
/// too.
async fn require_erased(database: &mut PgConnection, id: Uuid) -> Result<()> {
    let is_erased = sqlx::query_scalar::<_, bool>(fence::IS_ERASED).bind(id).fetch_one(database).await?;
    ensure!(is_erased, "that fleet is still erasing the copy that it had before; try again shortly");
    Ok(())
}
