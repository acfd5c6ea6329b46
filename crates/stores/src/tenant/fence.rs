//! Keeps every service away from one tenant. The fence is a lock of the operator's connection, so it falls if the command dies.

use std::time::Duration;

use anyhow::{Context, Result};
use custody_runtime::store::{BACKUP_LOCK, TENANT_LEASE};
use sqlx::PgConnection;
use uuid::Uuid;

use crate::Stores;

/// Returns once the tenant's open transactions have ended, and no replica of the journal takes it for served. No service removes
/// an object meanwhile.
pub async fn raise(stores: &Stores, database: &mut PgConnection, tenant: Uuid) -> Result<()> {
    let _fencing = (stores.bars.spinner)("Fencing the tenant");
    // This one waits for any backup, with the tenant still served.
    sqlx::query("SELECT pg_advisory_lock($1)").bind(BACKUP_LOCK).execute(&mut *database).await?;
    sqlx::raw_sql("SET lock_timeout = '1min'").execute(&mut *database).await?;
    let raised =
        sqlx::query("SELECT pg_advisory_lock(journal.tenant_lock($1))").bind(tenant).execute(&mut *database).await;
    raised.context("the tenant's transactions did not end within a minute, so nothing was changed")?;
    tokio::time::sleep(TENANT_LEASE).await;
    Ok(())
}

/// Then waits until `done`, a query about the tenant `$1`, is true. Returns false, at once, if no journal is running to make it so.
pub async fn lower(stores: &Stores, database: &mut PgConnection, tenant: Uuid, done: &'static str) -> Result<bool> {
    let _waiting = (stores.bars.spinner)("Waiting for the services");
    sqlx::raw_sql("SELECT pg_advisory_unlock_all()").execute(&mut *database).await?;
    let is_running = "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND usename = 'custody_journal')";
    while !sqlx::query_scalar::<_, bool>(done).bind(tenant).fetch_one(&mut *database).await? {
        if !sqlx::query_scalar::<_, bool>(is_running).fetch_one(&mut *database).await? {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(true)
}

pub const IS_SERVED: &str = "SELECT state = 'open' FROM journal.tenants WHERE id = $1";
