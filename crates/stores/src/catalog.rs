//! What PostgreSQL's catalog says: each column's class, whether the planner keeps samples of it, and which migrations have run.

use anyhow::Result;
use sqlx::{AssertSqlSafe, PgConnection};

use crate::SCHEMAS;

/// Selects the columns of every table in the database, whether or not it is Custody's.
const COLUMNS: &str = "
    SELECT n.nspname::text, c.relname::text, a.attname::text, coalesce(col_description(c.oid, a.attnum), 'unclassified'),
           format_type(a.atttypid, NULL), format('%I.%I', n.nspname, c.relname), quote_ident(a.attname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE (c.relkind = 'r' OR c.relkind = 'm' AND c.relispopulated) AND a.attnum > 0 AND NOT a.attisdropped
      AND n.nspname !~ '^(pg_|information_schema$)' AND c.relname NOT IN ('_migrations', '_shared_migrations')
    ORDER BY 1, 2, a.attnum";

const SAMPLED: &str = "
    SELECT format('%s.%s.%s', n.nspname, c.relname, a.attname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relkind = 'r' AND col_description(c.oid, a.attnum) IN ('content', 'personal', 'projection')
      AND a.atttypid = ANY ('{text,text[],bytea,jsonb}'::regtype[])
      AND (a.attstattarget IS DISTINCT FROM 0 OR EXISTS (
               SELECT FROM pg_stats s WHERE (s.schemaname, s.tablename, s.attname) = (n.nspname, c.relname, a.attname)
                 AND num_nonnulls(s.most_common_vals::text, s.histogram_bounds::text, s.most_common_elems::text) > 0))
    ORDER BY 1";

pub struct Table {
    pub schema: String,
    pub name: String,
    /// The schema and the name, quoted for use in SQL.
    pub quoted: String,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub name: String,
    pub quoted: String,
    pub class: String,
    /// Its SQL type, such as `uuid[]`.
    pub kind: String,
}

impl Table {
    pub fn full_name(&self) -> String {
        format!("{}.{}", self.schema, self.name)
    }

    pub fn place(&self, column: &Column) -> String {
        format!("{}.{}.{}", self.schema, self.name, column.name)
    }

    /// Returns an SQL condition that the row `t` belongs to the tenant `$1`. In a table with no tenant column, every
    /// row passes.
    pub fn of_tenant(&self) -> &'static str {
        let names_one = self.columns.iter().any(|column| column.name == "tenant_id" && column.kind == "uuid");
        if names_one { "t.tenant_id = $1" } else { "$1::uuid IS NOT NULL" }
    }
}

pub async fn tables(database: &mut PgConnection) -> Result<Vec<Table>> {
    let mut tables = Vec::<Table>::new();
    for (schema, table, name, class, kind, relation, quoted) in sqlx::query_as(COLUMNS).fetch_all(database).await? {
        let column = Column { name, quoted, class, kind };
        match tables.last_mut().filter(|last| last.quoted == relation) {
            Some(last) => last.columns.push(column),
            None => tables.push(Table { schema, name: table, quoted: relation, columns: vec![column] }),
        }
    }
    Ok(tables)
}

/// Returns the columns that can hold people's words and whose values are sampled in `pg_stats`, or will be after the
/// next `ANALYZE`. No erasure reaches those samples.
pub async fn sampled_columns(database: &mut PgConnection) -> Result<Vec<String>> {
    Ok(sqlx::query_scalar(SAMPLED).fetch_all(database).await?)
}

/// Returns a digest of the applied migrations. Two databases with the same digest have had the same migrations.
pub async fn schema_digest(database: &mut PgConnection) -> Result<String> {
    let tables = SCHEMAS
        .iter()
        .flat_map(|schema| ["_migrations", "_shared_migrations"].map(|table| format!("{schema}.{table}")));
    let applied = Vec::from_iter(tables.map(|table| format!("SELECT checksum FROM {table}"))).join(" UNION ALL ");
    let digest =
        format!("SELECT encode(sha256(string_agg(checksum, '' ORDER BY checksum)), 'hex') FROM ({applied}) applied");
    Ok(sqlx::query_scalar(AssertSqlSafe(digest)).fetch_one(database).await?)
}
