//! Migrations, and the checks that a service makes of its database.

use anyhow::{Context, Result, bail, ensure};
use sqlx::{Acquire, AssertSqlSafe, Connection, PgConnection, migrate::Migrator};

use super::{Database, Server, fitness};
use crate::{
    Role,
    observe::diagnostics::{Check, CheckStatus, failed, ok},
    store::sql,
};

const BOOTSTRAP: &str = "apply the SQL that `custody db bootstrap` prints";

/// One service's schema, as this release has it.
pub(crate) struct Schema {
    name: String,
    allow_fsync_off: bool,
    /// The shared migrations and then the service's own, each with its table of what was applied.
    migrators: [(&'static str, Migrator); 2],
}

impl Schema {
    pub fn new(service: Role, own: Migrator, settings: &Database) -> Self {
        let mut migrators = [("_shared_migrations", sqlx::migrate!("../../migrations/shared")), ("_migrations", own)];
        for (table, migrator) in &mut migrators {
            migrator.dangerous_set_table_name(*table);
        }
        Self { name: service.word(), allow_fsync_off: settings.allow_fsync_off, migrators }
    }

    /// Connects, and fails if migrations cannot run on that server. A server with fsync off is accepted here, since
    /// only `serve` checks that.
    pub async fn connect_to_migrate(&self, server: &Server) -> Result<PgConnection> {
        let mut connection = server.connect().await.context("database.url: cannot connect")?;
        refuse(vec![fitness::examine(&mut connection, true).await?])?;
        self.check_search_path(&mut connection).await.map(|()| connection)
    }

    async fn check_search_path(&self, connection: &mut PgConnection) -> Result<()> {
        let mut tx = Connection::begin(connection).await?;
        let found = sql::query_scalar!("SELECT current_schema()::text").fetch_one(&mut *tx).await?;
        tx.commit().await?;
        let name = &self.name;
        ensure!(
            found.as_ref() == Some(name),
            "database.url: the role's search_path must start with {name}; {BOOTSTRAP}"
        );
        Ok(())
    }

    pub async fn migrate(&self, connection: &mut PgConnection) -> Result<()> {
        for (_, migrator) in &self.migrators {
            let remedy = "cannot migrate; check that database.url names the schema's owner, and that the SQL of \
                          `custody db bootstrap` has been run";
            migrator.run(&mut *connection).await.context(remedy)?;
        }
        Ok(())
    }

    /// Fails if the service must not serve from this database.
    pub async fn require(&self, server: &Server) -> Result<()> {
        refuse(self.examine(server).await?)
    }

    /// Checks the server, the role's privileges and the schema. It opens a new connection, so that it also tests the
    /// login with the current certificate or password.
    pub async fn examine(&self, server: &Server) -> Result<Vec<Check>> {
        let mut connection = match server.connect().await {
            Err(error) if fitness::is_disk_full(&error) => return Ok(vec![fitness::disk_full()]),
            connected => connected.context("database.url: cannot connect")?,
        };
        let fitness = fitness::examine(&mut connection, self.allow_fsync_off).await?;
        // On an unfit server the other checks would only mislead.
        if fitness.status() == CheckStatus::Failed {
            return Ok(vec![fitness]);
        }
        self.check_search_path(&mut connection).await?;
        let mut tx = Connection::begin(&mut connection).await?;
        let checks = vec![privileges(&mut tx).await?, fitness, self.version(&mut tx).await?];
        tx.rollback().await?;
        connection.close().await?;
        Ok(checks)
    }

    async fn version(&self, connection: &mut PgConnection) -> Result<Check> {
        let mut latest = 0;
        for (table, migrator) in &self.migrators {
            let applied = applied(connection, table).await?;
            let known: Vec<_> = migrator.iter().map(|one| (one.version, one.checksum.to_vec())).collect();
            if let Some((version, _)) = applied.iter().find(|migration| !known.contains(migration)) {
                let finding = format!("the schema has a migration that this release does not know ({table} {version})");
                return Ok(failed("schema", finding, "run the release that made it"));
            }
            if applied.len() < known.len() {
                return Ok(failed("schema", "the schema is behind this release", "run the `migrate` command first"));
            }
            latest = known.last().map_or(0, |(version, _)| *version);
        }
        Ok(ok("schema", format!("at migration {latest}")))
    }
}

fn refuse(checks: Vec<Check>) -> Result<()> {
    match checks.into_iter().find(|check| check.status() == CheckStatus::Failed) {
        Some(Check { finding, remedy, .. }) => bail!("database.url: {finding}; {remedy}"),
        None => Ok(()),
    }
}

async fn applied(connection: &mut PgConnection, table: &'static str) -> Result<Vec<(i64, Vec<u8>)>> {
    let query = AssertSqlSafe(format!("SELECT version, checksum FROM {table} WHERE success"));
    match sqlx::query_as(query).fetch_all(&mut *Acquire::begin(connection).await?).await {
        // The table is not there, or not ours to read, until the first migration has run.
        Err(sqlx::Error::Database(error)) if matches!(error.code().as_deref(), Some("42P01" | "42501")) => {
            Ok(Vec::new())
        }
        rows => Ok(rows?),
    }
}

async fn privileges(connection: &mut PgConnection) -> Result<Check> {
    let found = sql::query!(
        r#"SELECT current_user::text AS "role!",
                  r.rolsuper OR r.rolbypassrls OR pg_has_role(n.nspowner, 'MEMBER') AS "bypasses!",
                  (SELECT min(relname::text) FROM pg_class c JOIN pg_policy ON polrelid = c.oid
                   WHERE relnamespace = n.oid AND NOT (relrowsecurity AND relforcerowsecurity)) AS unconfined,
                  (SELECT min(relname::text) FROM pg_class c
                   WHERE relnamespace = n.oid AND relkind = 'r' AND has_table_privilege(c.oid, 'TRUNCATE')) AS truncatable,
                  (SELECT min(o.nspname::text) FROM pg_namespace o
                   WHERE o.oid <> n.oid AND pg_get_userbyid(o.nspowner) = 'custody_' || o.nspname || '_owner'
                     AND has_schema_privilege(o.oid, 'USAGE')) AS foreign_schema
           FROM pg_roles r, pg_namespace n WHERE r.rolname = current_user AND n.nspname = current_schema()"#
    )
    .fetch_one(connection)
    .await?;
    let (finding, remedy) = if found.bypasses {
        let remedy = "name the service's own role, with no SUPERUSER, no BYPASSRLS and no membership of the owner";
        (format!("the role {} could bypass row-level security", found.role), remedy.to_owned())
    } else if let Some(table) = found.unconfined {
        let remedy = format!("as the owner, ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY");
        (format!("row-level security is not forced on {table}"), remedy)
    } else if let Some(table) = found.truncatable {
        let remedy = "revoke what was granted by hand; migrations grant all that a service needs";
        (format!("the role {} may empty {table}", found.role), remedy.to_owned())
    } else if let Some(schema) = found.foreign_schema {
        let remedy = "revoke its USAGE of that schema, and its membership of any role such as pg_read_all_data";
        (format!("the role {} can reach the schema {schema}", found.role), remedy.to_owned())
    } else {
        return Ok(ok("privileges", format!("{} is confined to its schema, and to one tenant at a time", found.role)));
    };
    Ok(failed("privileges", finding, remedy))
}
