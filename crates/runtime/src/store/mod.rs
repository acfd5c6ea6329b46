//! PostgreSQL: transactions confined to a tenant, and the tables that every service has.

pub(crate) mod backlog;
mod connect;
mod connection;
pub mod epoch;
mod fitness;
pub mod outbox;
mod pool;
mod probe;
pub mod requests;
pub(crate) mod schema;
pub mod sql;
mod tunnel;
mod untenanted;

use std::{
    collections::BTreeSet,
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use custody_tls::Reloading;
use sqlx::postgres::{PgDatabaseError, PgSeverity};
use uuid::Uuid;

use self::{outbox::Consumers, pool::Pool};
use crate::{
    Error, Result, Role,
    call::{
        deadline,
        load::{Lines, Place},
    },
    input::ids::TenantId,
};

pub(crate) use self::{
    connect::{Database, Server},
    fitness::is_disk_full,
    probe::Probe,
};
pub use self::{connection::Connection, untenanted::Untenanted};

const CONNECTION_PATIENCE: Duration = Duration::from_secs(5);
const BY_INDEX: &str = "; SET LOCAL plan_cache_mode = force_generic_plan; SET LOCAL enable_seqscan = off";
pub const BACKUP_LOCK: i64 = i64::from_be_bytes(*b"cbackup1");
/// How long the journal may cache a tenant's state.
pub const TENANT_LEASE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Db {
    pool: Arc<Pool>,
    consumers: Consumers,
    /// Limits one holder's transactions to three quarters of the pool.
    lines: Lines,
    /// Whether the service connects through a transaction pooler, such as PgBouncer.
    pooler: bool,
    service: Role,
    request_id_lifetime: Duration,
}

/// A transaction that sees and writes one tenant's rows at a time. Dropping it rolls it back.
pub struct Tx {
    connection: Connection,
    consumers: Consumers,
    /// The outbox consumers to wake on commit, because this transaction queued work for them.
    to_ring: BTreeSet<&'static str>,
    _place: Place,
    tenant: TenantId,
    service: Role,
    request_id_lifetime: Duration,
}

/// Collects one field of every row, as the array that a statement's `unnest` takes for that column.
pub fn column<'a, R, T>(rows: &'a [R], field: fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// Formats a PostgreSQL array literal, for the statement to cast. A list for each row is passed this way, because an
/// array cannot hold arrays of differing lengths.
pub fn list(items: impl IntoIterator<Item: ToString>) -> String {
    let mut text = String::from("{");
    for (at, item) in items.into_iter().enumerate() {
        text.push_str(if at == 0 { "\"" } else { ",\"" });
        for letter in item.to_string().chars() {
            text.extend(matches!(letter, '"' | '\\').then_some('\\').into_iter().chain([letter]));
        }
        text.push('"');
    }
    text + "}"
}

impl Db {
    pub(crate) fn new(
        server: Reloading<Server>,
        settings: &Database,
        service: Role,
        request_id_lifetime: Duration,
    ) -> Self {
        let size = settings.connections.get() as usize;
        Self {
            pool: Pool::new(server, size),
            consumers: Consumers::default(),
            lines: Lines::new((size * 3).div_ceil(4)),
            pooler: settings.transaction_pooling,
            service,
            request_id_lifetime,
        }
    }

    /// Starts a transaction that is confined to `tenant`. It fails if the tenant is fenced for a restore or a move.
    ///
    /// Every setting is local to the transaction, so nothing stays on a pooled connection. The statement timeout makes
    /// PostgreSQL itself stop a statement whose caller has given up.
    pub async fn begin(&self, tenant: TenantId) -> Result<Tx> {
        self.begin_with(tenant, "").await
    }

    /// Starts a transaction like `begin`, with generic plans forced and sequential scans off. Use it on a hot path
    /// whose statements all use an index. Each is then planned once per connection. Otherwise PostgreSQL replans a
    /// statement that takes an array on every call, which takes longer than running it.
    pub async fn begin_by_index(&self, tenant: TenantId) -> Result<Tx> {
        self.begin_with(tenant, BY_INDEX).await
    }

    async fn begin_with(&self, tenant: TenantId, settings: &'static str) -> Result<Tx> {
        let _place = tokio::time::timeout(CONNECTION_PATIENCE, self.lines.wait()).await;
        let _place = _place.map_err(|_| Error::overloaded("one tenant's share of database.connections"))?;
        let mut connection = self.pool.lend().await?;
        let limit = deadline::remaining();
        // If the connection to the database is lost, `idle_in_transaction_session_timeout` frees the transaction's
        // locks.
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL custody.tenant = '{tenant}'; \
             SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = '20s'{settings}; \
             SELECT admit('{tenant}')",
            limit.as_millis(),
        );
        connection.begin(begin).await?;
        connection.allow(limit);
        let Self { service, request_id_lifetime, .. } = *self;
        let consumers = self.consumers.clone();
        let to_ring = BTreeSet::new();
        Ok(Tx { connection, consumers, to_ring, _place, tenant, service, request_id_lifetime })
    }

    /// Returns whether a backup holds `BACKUP_LOCK`. Objects must not be deleted meanwhile, since the rows that the
    /// backup has read name objects that it has yet to copy.
    pub async fn is_being_backed_up(&self) -> Result<bool> {
        let free = sql::query_scalar!("SELECT pg_try_advisory_xact_lock_shared($1)", BACKUP_LOCK);
        Ok(free.fetch_one(self.without_tenant()).await? != Some(true))
    }

    /// Whether the service's schema has this table or view.
    pub async fn has_relation(&self, name: &str) -> Result<bool> {
        let found = sql::query_scalar!(r#"SELECT to_regclass($1) IS NOT NULL AS "found!""#, name);
        Ok(found.fetch_one(self.without_tenant()).await?)
    }

    /// Returns an executor with no tenant, for the outbox and the directory of tenants. Tables under row-level security
    /// look empty through it.
    pub fn without_tenant(&self) -> Untenanted<'_> {
        Untenanted(self)
    }
}

impl Tx {
    pub fn tenant(&self) -> TenantId {
        self.tenant
    }

    pub(crate) fn service(&self) -> Role {
        self.service
    }

    /// Plans the rest of the transaction's statements as `Db::begin_by_index` does.
    pub async fn plan_by_index(&mut self) -> Result<()> {
        sqlx::raw_sql(BY_INDEX).execute(&mut **self).await?;
        Ok(())
    }

    /// Moves the rest of the transaction to another tenant.
    pub async fn enter(&mut self, tenant: TenantId) -> Result<()> {
        let enter = sql::query!("SELECT FROM set_config('custody.tenant', $1::uuid::text, true), admit($1)", tenant);
        enter.execute(&mut **self).await?;
        self.tenant = tenant;
        Ok(())
    }

    /// Moves the transaction to another tenant, even one that is fenced. It is for the work that finishes a restore.
    pub async fn enter_fenced(&mut self, tenant: TenantId) -> Result<()> {
        sql::query!("SELECT set_config('custody.tenant', $1, true)", tenant.to_string()).fetch_one(&mut **self).await?;
        self.tenant = tenant;
        Ok(())
    }

    /// Takes the exclusive advisory lock on `key` until the transaction ends. Waiters get it in the order that they
    /// asked.
    pub async fn lock(&mut self, key: Uuid) -> Result<()> {
        sql::query!("SELECT FROM pg_advisory_xact_lock($1)", lock_number(key)).execute(&mut **self).await?;
        Ok(())
    }

    /// Takes the advisory locks on `keys` in shared mode until the transaction ends. Only exclusive locks conflict.
    pub async fn lock_shared(&mut self, keys: impl IntoIterator<Item = Uuid>) -> Result<()> {
        let numbers = lock_numbers(keys);
        let share = sql::query!("SELECT FROM unnest($1::bigint[]) AS n, pg_advisory_xact_lock_shared(n)", &numbers);
        share.execute(&mut **self).await?;
        Ok(())
    }

    fn ring_on_commit(&mut self, consumer: &'static str) {
        self.to_ring.insert(consumer);
    }

    pub async fn commit(mut self) -> Result<()> {
        self.connection.commit().await?;
        self.to_ring.iter().for_each(|consumer| self.consumers.get(consumer).bell.notify_one());
        Ok(())
    }
}

/// Whether a statement that was its own transaction has certainly not been committed. After any other failure, such as a
/// lost connection, it may have been.
pub fn is_rolled_back(error: &sqlx::Error) -> bool {
    let reported = error.as_database_error().and_then(|error| error.try_downcast_ref::<PgDatabaseError>());
    reported.is_some_and(|error| error.severity() == PgSeverity::Error)
}

/// Returns the advisory lock numbers of these keys, sorted so that every transaction takes them in the same order.
pub fn lock_numbers(keys: impl IntoIterator<Item = Uuid>) -> Vec<i64> {
    Vec::from_iter(keys.into_iter().map(lock_number).collect::<BTreeSet<_>>())
}

fn lock_number(key: Uuid) -> i64 {
    let (high, low) = key.as_u64_pair();
    (high ^ low) as i64
}

impl Deref for Tx {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Tx {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}
