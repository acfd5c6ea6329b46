//! PostgreSQL: transactions confined to a tenant, and the tables that every service has.

pub(crate) mod backlog;
mod connect;
pub mod outbox;
pub mod requests;
pub(crate) mod schema;
mod untenanted;

use std::{
    collections::BTreeSet,
    ops::{Deref, DerefMut},
    time::Duration,
};

use custody_tls::Reloading;
use opentelemetry::KeyValue;
use sqlx::{
    AssertSqlSafe, Connection, PgConnection, PgPool, Postgres, Transaction,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use uuid::Uuid;

pub(crate) use self::connect::Database;
pub use self::untenanted::Untenanted;
use crate::{
    Error, Result, Role, deadline,
    ids::TenantId,
    load::{Lines, Place},
    metrics,
};

const CONNECTION_PATIENCE: Duration = Duration::from_secs(5);
pub const BACKUP_LOCK: i64 = i64::from_be_bytes(*b"cbackup1");

#[derive(Clone)]
pub struct Db {
    pool: PgPool,
    /// One holder's transactions leave a quarter of the pool to the others.
    lines: Lines,
    /// Whether a transaction pooler stands before PostgreSQL.
    pooler: bool,
    service: Role,
    request_id_lifetime: Duration,
}

/// A transaction that sees and writes one tenant's rows at a time. Dropping it rolls it back.
pub struct Tx {
    inner: Transaction<'static, Postgres>,
    _place: Place,
    tenant: TenantId,
    service: Role,
    request_id_lifetime: Duration,
}

/// One field of every row: the array that a statement's `unnest` takes for that column.
pub fn column<'a, R, T>(rows: &'a [R], field: fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// An array of ids or numbers, as text to cast. An array cannot hold arrays of differing lengths, so rows' lists travel so.
pub fn list(items: impl IntoIterator<Item: ToString>) -> String {
    format!("{{{}}}", Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(","))
}

impl Db {
    pub(crate) fn new(
        login: &Reloading<PgConnectOptions>,
        connections: u32,
        pooler: bool,
        service: Role,
        request_id_lifetime: Duration,
    ) -> Self {
        let mut logins = login.subscribe();
        let pool = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(CONNECTION_PATIENCE)
            // A connection that has just been used is not worth a round trip to test.
            .test_before_acquire(false)
            .before_acquire(|connection, meta| {
                Box::pin(async move {
                    if meta.idle_for > Duration::from_secs(1) {
                        connection.ping().await?;
                    }
                    Ok(true)
                })
            })
            // Otherwise each connection keeps room for the largest statement and row that it has carried.
            .after_release(|connection, _| {
                connection.shrink_buffers();
                Box::pin(async { Ok(true) })
            })
            .connect_lazy_with((**logins.borrow()).clone());
        let renewed = pool.clone();
        tokio::spawn(async move {
            while logins.changed().await.is_ok() {
                renewed.set_connect_options((**logins.borrow()).clone());
            }
        });
        Self { pool, lines: Lines::new((connections as usize * 3).div_ceil(4)), pooler, service, request_id_lifetime }
    }

    /// Keeps the metrics of this pool.
    pub(crate) fn report_use(&self) {
        let (pool, limit) = (self.pool.clone(), self.pool.options().get_max_connections());
        metrics::gauge("custody.db.connections.limit", "", move || [(None, limit.into())]);
        metrics::gauge("custody.db.connections", "", move || {
            let (open, idle) = (pool.size(), pool.num_idle() as u32);
            [("used", open.saturating_sub(idle)), ("idle", idle)]
                .map(|(state, count)| (Some(KeyValue::new("state", state)), count.into()))
        });
    }

    pub(crate) async fn is_writable(&self) -> bool {
        let writable = sqlx::query_scalar!("SELECT NOT pg_is_in_recovery()").fetch_one(self.without_tenant());
        matches!(tokio::time::timeout(Duration::from_secs(2), writable).await, Ok(Ok(Some(true))))
    }

    /// Every setting here ends with the transaction, so nothing stays on a pooled connection, and
    /// PostgreSQL itself stops a statement whose caller has given up.
    pub async fn begin(&self, tenant: TenantId) -> Result<Tx> {
        self.begin_with(tenant, "").await
    }

    /// As `begin`, for a busy path whose every statement goes by an index. Each is then planned once on a connection.
    /// PostgreSQL would plan one that takes an array for each call, which takes longer than running it.
    pub async fn begin_by_index(&self, tenant: TenantId) -> Result<Tx> {
        self.begin_with(tenant, "; SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off")
            .await
    }

    async fn begin_with(&self, tenant: TenantId, settings: &'static str) -> Result<Tx> {
        let _place = tokio::time::timeout(CONNECTION_PATIENCE, self.lines.wait()).await;
        let _place = _place.map_err(|_| Error::overloaded("one tenant's share of database.connections"))?;
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL custody.tenant = '{tenant}'; \
             SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = '30s'{settings}",
            deadline::remaining().as_millis(),
        );
        // A UUID, a number and constants are all that went into it.
        let inner = self.pool.begin_with(AssertSqlSafe(begin)).await?;
        Ok(Tx { inner, _place, tenant, service: self.service, request_id_lifetime: self.request_id_lifetime })
    }

    /// A backup holds this lock, since the rows that it has read name objects that it has yet to copy.
    pub async fn is_being_backed_up(&self) -> Result<bool> {
        let free = sqlx::query_scalar!("SELECT pg_try_advisory_xact_lock_shared($1)", BACKUP_LOCK);
        Ok(free.fetch_one(self.without_tenant()).await? != Some(true))
    }

    /// For the queue and the directory of tenants. Every other table is empty through this.
    pub fn without_tenant(&self) -> Untenanted<'_> {
        Untenanted { pool: &self.pool, pooler: self.pooler }
    }
}

impl Tx {
    pub fn tenant(&self) -> TenantId {
        self.tenant
    }

    pub(crate) fn service(&self) -> Role {
        self.service
    }

    /// Moves the rest of the transaction to another tenant.
    pub async fn enter(&mut self, tenant: TenantId) -> Result<()> {
        sqlx::query!("SELECT set_config('custody.tenant', $1, true)", tenant.to_string())
            .fetch_one(&mut **self)
            .await?;
        self.tenant = tenant;
        Ok(())
    }

    /// Waits for every other transaction that has taken or shares a turn on `key`, and holds up
    /// later ones until this one ends. Turns come in the order asked for.
    pub async fn take_turn(&mut self, key: Uuid) -> Result<()> {
        sqlx::query!("SELECT FROM pg_advisory_xact_lock($1)", lock_number(key)).execute(&mut **self).await?;
        Ok(())
    }

    /// As `take_turn`, but transactions that share a turn do not wait for one another.
    pub async fn share_turns(&mut self, keys: impl IntoIterator<Item = Uuid>) -> Result<()> {
        let numbers = turn_numbers(keys);
        let share = sqlx::query!("SELECT FROM unnest($1::bigint[]) AS n, pg_advisory_xact_lock_shared(n)", &numbers);
        share.execute(&mut **self).await?;
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.inner.commit().await?)
    }
}

/// The advisory locks of these turns, in the order in which to take them.
pub fn turn_numbers(keys: impl IntoIterator<Item = Uuid>) -> Vec<i64> {
    Vec::from_iter(keys.into_iter().map(lock_number).collect::<BTreeSet<_>>())
}

fn lock_number(key: Uuid) -> i64 {
    let (high, low) = key.as_u64_pair();
    (high ^ low) as i64
}

impl Deref for Tx {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.inner
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.inner
    }
}
