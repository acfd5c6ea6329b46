//! Keeps every service away from one tenant. The fence is a lock of the operator's connection, so it falls if the command dies.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use custody_runtime::store::TENANT_LEASE;
use sqlx::PgConnection;
use uuid::Uuid;

use crate::{SCHEMAS, Stores, backup, connected_services};

const PATIENCE: Duration = Duration::from_secs(600);

/// Returns once the tenant's open transactions have ended, and no replica of the journal takes it for served. No service removes
/// an object meanwhile.
pub async fn raise(stores: &Stores, database: &mut PgConnection, tenant: Uuid) -> Result<()> {
    let _fencing = (stores.bars.spinner)("Fencing the tenant");
    // This waits for any backup, with the tenant still served.
    backup::take_turn(database).await?;
    sqlx::raw_sql("SET lock_timeout = '1min'").execute(&mut *database).await?;
    let raised =
        sqlx::query("SELECT pg_advisory_lock(journal.tenant_lock($1))").bind(tenant).execute(&mut *database).await;
    raised.context("the tenant's transactions did not end within a minute, so nothing was changed")?;
    tokio::time::sleep(TENANT_LEASE).await;
    Ok(())
}

/// Then waits until `done`, a query about the tenant `$1`, is true. Returns false if one of the services is not there to make it so,
/// or after `PATIENCE`.
pub async fn lower(stores: &Stores, database: &mut PgConnection, tenant: Uuid, done: &'static str) -> Result<bool> {
    let (_waiting, started) = ((stores.bars.spinner)("Waiting for the services"), Instant::now());
    sqlx::raw_sql("SELECT pg_advisory_unlock_all()").execute(&mut *database).await?;
    while !sqlx::query_scalar::<_, bool>(done).bind(tenant).fetch_one(&mut *database).await? {
        if connected_services(database).await? < SCHEMAS.len() || started.elapsed() > PATIENCE {
            return Ok(false);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(true)
}

pub const IS_SERVED: &str = "SELECT state = 'open' FROM journal.tenants WHERE id = $1";
/// Whether the order that erases the copy of a tenant which has left is complete.
pub const IS_ERASED: &str = "
    SELECT state IN ('moved', 'vacated') AND NOT EXISTS (
        SELECT FROM journal.orders WHERE tenant_id = $1 AND reference = 'moved' AND replayed_held IS NOT NULL AND state = 3)
    FROM journal.tenants WHERE id = $1";
