//! Replaces one tenant's rows with those in a dump's SQL, which may have other tenants' too.

use anyhow::{Context, Result, ensure};
use custody_objects::ledger::NOTICES;
use sqlx::{AssertSqlSafe, PgConnection};
use tokio::io::{AsyncBufRead, AsyncBufReadExt};
use uuid::Uuid;

use super::rows::{self, DIRECTORY, Table};

/// The outbox consumers whose rows a restore keeps. They record what has happened in this fleet, which a restore does
/// not undo: acts, audit events, and secrets to remove.
const LASTING_WORK: &str = "'ledger', 'audit', 'vault'";
const SEND_BYTES: usize = 1 << 20;

/// Reads a dump's `COPY` blocks, one row at a time.
pub(super) struct Blocks<R> {
    sql: R,
    line: Vec<u8>,
    /// The name and value of each sequence that has been read so far.
    sequences: Vec<(String, i64)>,
}

impl<R: AsyncBufRead + Unpin> Blocks<R> {
    pub fn new(sql: R) -> Self {
        Self { sql, line: Vec::new(), sequences: Vec::new() }
    }

    async fn read_line(&mut self) -> Result<bool> {
        self.line.clear();
        self.sql.read_until(b'\n', &mut self.line).await?;
        Ok(self.line.pop().is_some())
    }

    /// Returns the next block's table and columns. The previous block must have been read to its end.
    pub async fn next(&mut self) -> Result<Option<(String, Vec<String>)>> {
        while self.read_line().await? {
            let line = str::from_utf8(&self.line)?;
            if let Some((table, columns)) =
                between(line, "COPY ", ") FROM stdin;").and_then(|rest| rest.split_once(" ("))
            {
                return Ok(Some((table.to_owned(), columns.split(", ").map(String::from).collect())));
            }
            if let Some((name, value)) =
                between(line, "SELECT pg_catalog.setval('", ", true);").and_then(|rest| rest.split_once("', "))
            {
                self.sequences.push((name.to_owned(), value.parse()?));
            }
        }
        Ok(None)
    }

    /// Returns the next row's fields, or `None` at the block's end. The fields keep the dump's escaping, so none
    /// contains a raw tab or line end.
    pub async fn row(&mut self) -> Result<Option<Vec<&[u8]>>> {
        ensure!(self.read_line().await?, "the dump ends in the middle of a table");
        Ok((self.line != b"\\.").then(|| self.line.split(|byte| *byte == b'\t').collect()))
    }
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    text.strip_prefix(start)?.strip_suffix(end)
}

pub(super) fn column(columns: &[String], name: &str) -> Result<usize> {
    columns.iter().position(|one| one == name).with_context(|| format!("a table of the dump has no column {name}"))
}

pub(super) struct Load<'a> {
    pub tenant: Uuid,
    pub name: &'a str,
    /// Whether to load the dump's trail too. If not, the fleet keeps the trail that it has, and loses no event.
    pub with_trail: bool,
}

impl Load<'_> {
    /// Begins a transaction in which no trigger fires and no foreign key is checked, since the rows are already
    /// consistent.
    pub async fn begin(database: &mut PgConnection) -> Result<()> {
        let begun = sqlx::raw_sql("BEGIN; SET LOCAL session_replication_role = replica").execute(database).await;
        begun.map(drop).context("the database's role needs GRANT SET ON PARAMETER session_replication_role")
    }

    /// Checks that `begin` will work, so that a missing privilege is reported before the tenant is fenced.
    pub async fn require_privilege(database: &mut PgConnection) -> Result<()> {
        Self::begin(database).await?;
        Ok(sqlx::raw_sql("ROLLBACK").execute(database).await.map(drop)?)
    }

    /// Deletes the tenant's rows and loads those in `sql`. The tenant is left in the state `loaded`.
    pub async fn run(&self, database: &mut PgConnection, sql: impl AsyncBufRead + Unpin) -> Result<()> {
        let mut tables = rows::tables(database).await?;
        tables.retain(|table| table.key.is_some() && (self.with_trail || !table.name.starts_with("audit.")));
        for table @ Table { name, key, .. } in &tables {
            let lasting =
                if table.is_queue() { format!("AND consumer NOT IN ({LASTING_WORK})") } else { String::new() };
            let delete = format!(
                "DELETE FROM {name} WHERE {} = '{}' {lasting}",
                key.as_deref().unwrap_or_default(),
                self.tenant
            );
            sqlx::raw_sql(AssertSqlSafe(delete)).execute(&mut *database).await?;
        }
        let mut blocks = Blocks::new(sql);
        while let Some((name, columns)) = blocks.next().await? {
            match tables.iter().find(|table| table.name == name) {
                Some(table) => self.copy(database, table, columns, &mut blocks).await?,
                None => while blocks.row().await?.is_some() {},
            }
        }
        // Advance each sequence past the dump's value, so that a number which the rows use, such as a fence's, is not
        // given out again. The margin allows for other tenants, which go on drawing numbers meanwhile.
        for (name, value) in
            blocks.sequences.iter().filter(|(name, _)| !name.contains(".outbox_") && !name.contains(".erasure_rules_"))
        {
            let raise = "SELECT setval($1::regclass, $2 + 1000000) WHERE coalesce(pg_sequence_last_value($1::regclass), 0) < $2";
            sqlx::query(raise).bind(name).bind(value).execute(&mut *database).await?;
        }
        Ok(())
    }

    async fn copy(
        &self,
        database: &mut PgConnection,
        table: &Table,
        mut columns: Vec<String>,
        blocks: &mut Blocks<impl AsyncBufRead + Unpin>,
    ) -> Result<()> {
        let tenant = self.tenant.to_string();
        let key = column(&columns, table.key.as_deref().unwrap_or_default())?;
        let find = |is_wanted: bool, names: [&str; 2]| match is_wanted {
            true => anyhow::Ok(Some([column(&columns, names[0])?, column(&columns, names[1])?])),
            false => Ok(None),
        };
        let queue = find(table.is_queue(), ["id", "consumer"])?;
        let directory = find(table.name == DIRECTORY, ["name", "state"])?;
        // Leave out an outbox row's id, so that this fleet assigns a new one.
        if let Some([id, _]) = queue {
            columns.remove(id);
        }
        let mut copy =
            database.copy_in_raw(&format!("COPY {} ({}) FROM STDIN", table.name, columns.join(", "))).await?;
        let mut pending = Vec::new();
        while let Some(mut fields) = blocks.row().await? {
            if fields.get(key) != Some(&tenant.as_bytes()) {
                continue;
            }
            if let Some([id, consumer]) = queue {
                // The backup's waiting acts and notices are left out, since its other rows already show their effects.
                if [b"ledger", NOTICES.as_bytes()].contains(&fields[consumer]) {
                    continue;
                }
                fields.remove(id);
            }
            if let Some([name, state]) = directory {
                (fields[name], fields[state]) = (self.name.as_bytes(), b"loaded");
            }
            pending.extend(fields.join(&b'\t'));
            pending.push(b'\n');
            if pending.len() >= SEND_BYTES {
                copy.send(std::mem::take(&mut pending)).await?;
            }
        }
        copy.send(pending).await?;
        copy.finish().await.map(drop).with_context(|| format!("cannot load {}", table.name))
    }
}
