//! Reads one tenant's rows. The catalog says which tables there are, so a new one is never left out.

use anyhow::Result;
use futures::TryStreamExt;
use sqlx::{AssertSqlSafe, PgConnection};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use uuid::Uuid;

use crate::SCHEMAS;

/// The tables of the search index, and of the replicas that hold it. No backup has their rows, since those can be rebuilt.
pub const INDEX: [&str; 3] = ["retrieval.passages", "retrieval.segments", "retrieval.replicas"];
pub(super) const DIRECTORY: &str = "journal.tenants";

pub(super) struct Table {
    /// The name, qualified by its schema.
    pub name: String,
    /// The writable columns, quoted and separated by commas.
    columns: String,
    /// The column that names the tenant. `None` for a table that is not divided by tenant.
    pub key: Option<String>,
}

impl Table {
    pub fn is_queue(&self) -> bool {
        self.name.ends_with(".outbox")
    }
}

pub(super) async fn tables(database: &mut PgConnection) -> Result<Vec<Table>> {
    let tables = sqlx::query_as(
        "SELECT format('%I.%I', n.nspname, c.relname), string_agg(quote_ident(a.attname), ', ' ORDER BY a.attnum),
                CASE WHEN c.oid = $2::regclass THEN 'id' WHEN bool_or(a.attname = 'tenant_id') THEN 'tenant_id' END
         FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
         WHERE c.relkind = 'r' AND n.nspname = ANY ($1) AND a.attnum > 0 AND NOT a.attisdropped AND a.attgenerated = ''
         GROUP BY c.oid, n.nspname ORDER BY c.oid <> $2::regclass, 1",
    );
    let tables = tables.bind(SCHEMAS).bind(DIRECTORY).fetch_all(database).await?;
    Ok(tables.into_iter().map(|(name, columns, key)| Table { name, columns, key }).collect())
}

/// Writes a tenant's rows in pg_dump's data format, along with the fleet-wide tables and the sequences.
pub async fn write_rows(
    database: &mut PgConnection,
    tenant: Uuid,
    with_index: bool,
    out: &mut (impl AsyncWrite + Unpin),
) -> Result<()> {
    for Table { name, columns, key } in
        tables(database).await?.iter().filter(|table| with_index || !INDEX.contains(&&*table.name))
    {
        out.write_all(format!("COPY {name} ({columns}) FROM stdin;\n").as_bytes()).await?;
        let filter = key.as_ref().map_or(String::new(), |key| format!("WHERE {key} = '{tenant}'"));
        let mut rows =
            database.copy_out_raw(&format!("COPY (SELECT {columns} FROM {name} {filter}) TO STDOUT")).await?;
        while let Some(bytes) = rows.try_next().await? {
            out.write_all(&bytes).await?;
        }
        out.write_all(b"\\.\n").await?;
    }
    let sequences = sqlx::query_scalar(
        "SELECT format(E'SELECT pg_catalog.setval(%L, %s, true);\\n', format('%I.%I', schemaname, sequencename), last_value)
         FROM pg_sequences WHERE schemaname = ANY ($1) AND last_value IS NOT NULL",
    );
    let sequences: Vec<String> = sequences.bind(SCHEMAS).fetch_all(database).await?;
    Ok(out.write_all(sequences.concat().as_bytes()).await?)
}

/// Returns, for each table, how many rows the tenant has and a sum of their hashes. The outboxes and `journal.tenants`
/// are left out, since they differ from fleet to fleet.
pub(super) async fn summary(database: &mut PgConnection, tenant: Uuid) -> Result<Vec<(String, i64, String)>> {
    let mut all = Vec::new();
    for table in tables(database)
        .await?
        .into_iter()
        .filter(|table| table.key.is_some() && !table.is_queue() && table.name != DIRECTORY)
    {
        let query = format!(
            "SELECT count(*), coalesce(sum(('x' || left(encode(sha256(convert_to(t::text, 'UTF8')), 'hex'), 16))::bit(64)::bigint), 0)::text
             FROM {} t WHERE tenant_id = $1",
            table.name
        );
        let (count, sum) =
            sqlx::query_as(AssertSqlSafe(query)).persistent(false).bind(tenant).fetch_one(&mut *database).await?;
        all.push((table.name, count, sum));
    }
    Ok(all)
}
