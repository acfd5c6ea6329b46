//! PostgreSQL: transactions confined to a tenant, and the tables that every service has.

pub mod outbox;
pub mod requests;
pub(crate) mod schema;

use std::{
    collections::BTreeSet,
    ops::{Deref, DerefMut},
    time::Duration,
};

use anyhow::{Context, ensure};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, PgConnection, PgPool, Postgres, Transaction,
    postgres::{PgConnectOptions, PgPoolOptions, PgSslMode},
};
use uuid::Uuid;

use crate::{
    Result, Role, deadline,
    ids::TenantId,
    settings::{Database, Tls, role_name},
};

#[derive(Clone)]
pub struct Db {
    pool: PgPool,
    service: Role,
    request_id_lifetime: Duration,
}

/// A transaction that sees and writes one tenant's rows. Dropping it rolls it back.
pub struct Tx {
    inner: Transaction<'static, Postgres>,
    tenant: TenantId,
    service: Role,
    request_id_lifetime: Duration,
}

/// One field of every row: the array that a statement's `unnest` takes for that column.
pub fn column<'a, R, T>(rows: &'a [R], field: fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// The service's certificate logs it in, and the server must prove its name.
pub(crate) fn connect_options(settings: &Database, tls: &Tls, service: Role) -> anyhow::Result<PgConnectOptions> {
    let url: http::Uri = settings.url.parse().ok().context("database.url is not a URL")?;
    ensure!(matches!(url.scheme_str(), Some("postgres" | "postgresql")), "database.url must start with postgres://");
    let user = url.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
    let has_password = user.is_some_and(|(user, _)| user.contains(':')) || settings.url.contains("password=");
    ensure!(!has_password, "database.url must hold no password; tls.certificate logs the service in");
    let options: PgConnectOptions = settings.url.parse().context("database.url is not a PostgreSQL URL")?;
    Ok(options
        .ssl_mode(PgSslMode::VerifyFull)
        .ssl_root_cert_from_pem(tls.read_ca()?)
        .ssl_client_cert_from_pem(tls.read_certificate()?)
        .ssl_client_key_from_pem(tls.read_key()?)
        .application_name(&format!("custody-{}", role_name(service)))
        .disable_statement_logging())
}

impl Db {
    pub(crate) fn new(
        options: PgConnectOptions,
        connections: u32,
        service: Role,
        request_id_lifetime: Duration,
    ) -> Self {
        let pool = PgPoolOptions::new()
            .max_connections(connections)
            .acquire_timeout(Duration::from_secs(5))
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
            .connect_lazy_with(options);
        Self { pool, service, request_id_lifetime }
    }

    /// Every setting here ends with the transaction, so nothing stays on a pooled connection, and
    /// PostgreSQL itself stops a statement whose caller has given up.
    pub async fn begin(&self, tenant: TenantId) -> Result<Tx> {
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL custody.tenant = '{tenant}'; \
             SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = '30s'",
            deadline::remaining().as_millis(),
        );
        // A UUID and a number are all that went into it.
        let inner = self.pool.begin_with(AssertSqlSafe(begin)).await?;
        Ok(Tx { inner, tenant, service: self.service, request_id_lifetime: self.request_id_lifetime })
    }

    /// For the queue and the directory of tenants. Every other table is empty through this.
    pub fn without_tenant(&self) -> &PgPool {
        &self.pool
    }
}

impl Tx {
    pub fn tenant(&self) -> TenantId {
        self.tenant
    }

    pub(crate) fn service(&self) -> Role {
        self.service
    }

    /// Moves the rest of the transaction to another tenant, as one that it has just created.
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
        let numbers = Vec::from_iter(keys.into_iter().map(lock_number).collect::<BTreeSet<_>>());
        let share = sqlx::query!("SELECT FROM unnest($1::bigint[]) AS n, pg_advisory_xact_lock_shared(n)", &numbers);
        share.execute(&mut **self).await?;
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.inner.commit().await?)
    }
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
