//! Blocks every service's access to one tenant. This fence is an advisory lock on the operator's connection, so it is
//! released if the command dies.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use custody_runtime::store::TENANT_LEASE;
use sqlx::PgConnection;
use uuid::Uuid;

use crate::{SCHEMAS, Stores, backup, connected_services};

const PATIENCE: Duration = Duration::from_secs(600);

/// Fences the tenant. Returns once its open transactions have ended, and no journal replica still has it cached as
/// served. No service removes an object while the fence is up.
pub async fn raise(stores: &Stores, database: &mut PgConnection, tenant: Uuid) -> Result<()> {
    let _fencing = (stores.bars.spinner)("Fencing the tenant");
    // Wait for any running backup first, while the tenant is still served.
    backup::lock(database).await?;
    sqlx::raw_sql("SET lock_timeout = '1min'").execute(&mut *database).await?;
    let raised =
        sqlx::query("SELECT pg_advisory_lock(journal.tenant_lock($1))").bind(tenant).execute(&mut *database).await;
    raised.context("the tenant's transactions did not end within a minute, so nothing was changed")?;
    tokio::time::sleep(TENANT_LEASE).await;
    Ok(())
}

/// Releases the fence, and then waits until `done`, a query about the tenant `$1`, is true. Returns false if any
/// service is not connected to do that work, or after `PATIENCE`.
pub async fn lower(stores: &Stores, database: &mut PgConnection, tenant: Uuid, done: &'static str) -> Result<bool> {
    let _waiting = (stores.bars.spinner)("Waiting for the services");
    let started = Instant::now();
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
/// Selects whether a tenant has left, and the erasure of its copy in this fleet is complete.
pub const IS_ERASED: &str = "
    SELECT journal.has_left(state) AND NOT EXISTS (
        SELECT FROM journal.orders WHERE tenant_id = $1 AND reference = 'moved' AND replayed_held IS NOT NULL
          AND state = journal.ORDER_STATE_RUNNING())
    FROM journal.tenants WHERE id = $1";
