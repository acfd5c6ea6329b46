//! Whether the PostgreSQL server is one that a service can work with.

use anyhow::Result;
use sqlx::{Connection, PgConnection};

use crate::{
    observe::diagnostics::{Check, failed, ok},
    store::sql,
};

const CHECK: &str = "database";
const OLDEST_VERSION: i32 = 16;
const DISK_FULL: &str = "53100";

pub(super) async fn examine(connection: &mut PgConnection, allow_fsync_off: bool) -> Result<Check> {
    let mut tx = connection.begin().await?;
    let found = sql::query!(
        r#"SELECT current_setting('server_version') AS "version!",
                  current_setting('server_version_num')::integer / 10000 AS "major!", pg_is_in_recovery() AS "standby!",
                  current_setting('transaction_read_only')::boolean AS "read_only!",
                  current_setting('fsync')::boolean AS "fsync!", current_setting('synchronous_commit') <> 'off' AS "waits!""#
    )
    .fetch_one(&mut *tx)
    .await?;
    let version = found.version;
    let (finding, remedy) = if found.major < OLDEST_VERSION {
        (&*format!("PostgreSQL {version} is too old"), &*format!("upgrade it to {OLDEST_VERSION} or later"))
    } else if found.standby {
        ("the server is a standby", "name the primary; after a failover, wait for its name to lead to the new one")
    } else if found.read_only {
        (
            "the database is read-only",
            "turn default_transaction_read_only off; some hosts turn it on when the disk is full",
        )
    } else if !found.waits {
        ("commits would not be durable", "turn synchronous_commit on")
    } else if !found.fsync && !allow_fsync_off {
        let remedy =
            "turn fsync on; if the host makes commits durable another way, as Neon does, set database.allow_fsync_off";
        ("commits would not be durable", remedy)
    } else {
        // Test for a full disk. With so little memory, the rows spill to a temporary file of about a megabyte on the
        // disk that holds the data.
        let spill = "SET LOCAL work_mem = '64kB'; SET LOCAL temp_tablespaces = '';
                     SELECT count(*) FROM unnest(array_fill(repeat('x', 1000), ARRAY[1000]))";
        if let Err(error) = sqlx::raw_sql(spill).execute(&mut *tx).await
            && is_disk_full(&error)
        {
            return Ok(disk_full());
        }
        let commits = if found.fsync { "durable commits" } else { "fsync off, as database.allow_fsync_off allows" };
        return Ok(ok(CHECK, format!("PostgreSQL {version}, with {commits}")));
    };
    Ok(failed(CHECK, finding, remedy))
}

pub(crate) fn is_disk_full(error: &sqlx::Error) -> bool {
    error.as_database_error().is_some_and(|error| error.code().as_deref() == Some(DISK_FULL))
}

pub(super) fn disk_full() -> Check {
    failed(CHECK, "PostgreSQL's disk is full", "make its volume larger, or free space on it")
}
