//! Runs PostgreSQL's client programs.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use sqlx::PgConnection;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    process::Command,
};

use crate::{SCHEMAS, Stores};

impl Stores {
    pub(crate) fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(self.settings.tools.clone().unwrap_or_default().join(name));
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// Fails unless the program has the server's major version, which it returns. A newer program writes statements
    /// that the server refuses, and an older one refuses the server.
    pub(crate) async fn require_matching(&self, name: &str, database: &mut PgConnection) -> Result<i32> {
        let server: i32 = sqlx::query_scalar("SELECT current_setting('server_version_num')::integer / 10000")
            .fetch_one(database)
            .await?;
        let remedy = format!("install PostgreSQL {server}'s tools, and name their folder as `tools` in --stores");
        let said = self.tool(name).arg("--version").output().await;
        let said = said.with_context(|| format!("cannot run {name}; {remedy}"))?.stdout;
        // Such as "pg_dump (PostgreSQL) 16.4 (Debian 16.4-1)".
        let said = String::from_utf8_lossy(&said);
        let number = said.split(|letter: char| !letter.is_ascii_digit()).find(|part| !part.is_empty());
        let tool: i32 =
            number.and_then(|number| number.parse().ok()).with_context(|| format!("{name} gave no version"))?;
        ensure!(
            tool == server,
            "{name} is of PostgreSQL {tool} and the server of {server}, which could not load what it writes; {remedy}"
        );
        Ok(server)
    }

    /// Dumps the five schemas, as they were at an exported snapshot.
    pub(crate) async fn dump(
        &self,
        snapshot: &str,
        options: &[String],
        out: &mut (impl AsyncWrite + Unpin),
    ) -> Result<()> {
        let mut dump = self.tool("pg_dump");
        dump.args(["--snapshot", snapshot, "--dbname", &self.settings.database]).args(options);
        dump.args(SCHEMAS.map(|schema| format!("--schema={schema}")));
        let mut dump = dump.stdout(Stdio::piped()).spawn().context("cannot run pg_dump")?;
        tokio::io::copy(&mut dump.stdout.take().context("cannot open a pipe")?, out)
            .await
            .context("cannot write the dump")?;
        ensure!(dump.wait().await?.success(), "pg_dump failed");
        Ok(())
    }

    /// Runs pg_restore to turn a dump into SQL. Returns its output, and a future that sends it the dump and must be
    /// polled while the output is read. The SQL is complete only if that future succeeds.
    pub(crate) fn unpack(
        &self,
        mut dump: impl AsyncRead + Unpin,
        options: &[&str],
    ) -> Result<(tokio::process::ChildStdout, impl Future<Output = Result<()>>)> {
        let mut reader = self.tool("pg_restore");
        let reader = reader.arg("--file=-").args(options).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut reader = reader.spawn().context("cannot run pg_restore")?;
        let (mut input, script) = reader.stdin.take().zip(reader.stdout.take()).context("cannot open a pipe")?;
        let feeding = async move {
            let fed = tokio::io::copy(&mut dump, &mut input).await;
            drop(input);
            // A broken pipe is no error: pg_restore stops reading once it has all that it was asked for.
            if let Err(error) = fed
                && error.kind() != std::io::ErrorKind::BrokenPipe
            {
                return Err(error).context("cannot read the dump");
            }
            ensure!(reader.wait().await?.success(), "pg_restore failed");
            Ok(())
        };
        Ok((script, feeding))
    }
}
