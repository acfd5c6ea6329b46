//! Migrations, and the checks that a service makes of its database before it serves.

use anyhow::{Context, Result, bail, ensure};
use sqlx::{AssertSqlSafe, ConnectOptions, PgConnection, migrate::Migrator, postgres::PgConnectOptions};

use crate::{Role, settings::role_name};

/// The shared migrations and then the service's own, each with its table of what was applied.
fn migrators(own: Migrator) -> [(&'static str, Migrator); 2] {
    [("_shared_migrations", sqlx::migrate!("../../migrations/shared")), ("_migrations", own)]
}

async fn connect(options: &PgConnectOptions, service: Role) -> Result<PgConnection> {
    let mut connection = options.connect().await.context("database.url: cannot connect")?;
    let schema = role_name(service).replace('-', "_");
    let found = sqlx::query_scalar!("SELECT current_schema()::text").fetch_one(&mut connection).await?;
    ensure!(
        found.as_ref() == Some(&schema),
        "database.url: the role's search_path must start with the schema {schema}"
    );
    Ok(connection)
}

pub(crate) async fn migrate(options: &PgConnectOptions, service: Role, own: Migrator) -> Result<()> {
    let mut connection = connect(options, service).await?;
    for (table, mut migrator) in migrators(own) {
        migrator.dangerous_set_table_name(table);
        migrator.run(&mut connection).await.context("cannot migrate; database.url must name the schema's owner")?;
    }
    Ok(())
}

pub(crate) async fn check(options: &PgConnectOptions, service: Role, own: Migrator) -> Result<()> {
    let mut connection = connect(options, service).await?;
    let found = sqlx::query!(
        r#"SELECT r.rolsuper OR r.rolbypassrls OR pg_has_role(n.nspowner, 'MEMBER') AS "privileged!",
                  current_setting('fsync')::boolean AND current_setting('synchronous_commit') <> 'off' AS "durable!"
           FROM pg_roles r, pg_namespace n WHERE r.rolname = current_user AND n.nspname = current_schema()"#
    )
    .fetch_one(&mut connection)
    .await?;
    ensure!(!found.privileged, "database.url: the role could bypass row-level security; name the service's own role");
    ensure!(found.durable, "database.url: commits would not be durable; turn fsync and synchronous_commit on");

    for (table, migrator) in migrators(own) {
        let applied = applied(&mut connection, table).await?;
        let known: Vec<_> = migrator.iter().map(|migration| (migration.version, migration.checksum.to_vec())).collect();
        if let Some((version, _)) = applied.iter().find(|migration| !known.contains(migration)) {
            bail!(
                "the schema has a migration that this release does not know ({table} {version}); run the release that made it"
            );
        }
        ensure!(applied.len() == known.len(), "the schema is behind this release; run the `migrate` command first");
    }
    Ok(())
}

async fn applied(connection: &mut PgConnection, table: &'static str) -> Result<Vec<(i64, Vec<u8>)>> {
    let query = AssertSqlSafe(format!("SELECT version, checksum FROM {table} WHERE success"));
    match sqlx::query_as(query).fetch_all(connection).await {
        // The table is not there, or not ours to read, until the first migration has run.
        Err(sqlx::Error::Database(error)) if matches!(error.code().as_deref(), Some("42P01" | "42501")) => {
            Ok(Vec::new())
        }
        rows => Ok(rows?),
    }
}
