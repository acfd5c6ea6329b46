//! Looks for the canaries in every table, in Valkey, in the bucket and in logs.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use memchr::memmem;
use object_store::ObjectStoreExt;
use redis::{AsyncCommands, ClientTlsConfig, TlsCertificates};
use sqlx::{AssertSqlSafe, PgConnection};

use super::{Canary, Sightings};
use crate::stores::{Stores, Valkey, schemas};

/// Of every table, Custody's or not, that is in the database.
const COLUMNS: &str = "
    SELECT n.nspname::text, c.relname::text, a.attname::text, coalesce(col_description(c.oid, a.attnum), 'unclassified'),
           a.atttypid = 'bytea'::regtype, format('%I.%I', n.nspname, c.relname), quote_ident(a.attname)
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relkind IN ('r', 'm') AND a.attnum > 0 AND NOT a.attisdropped AND n.nspname !~ '^(pg_|information_schema$)'
      AND c.relname NOT IN ('_migrations', '_shared_migrations')
    ORDER BY 1, 2, a.attnum";

#[derive(Clone)]
pub struct Column {
    pub schema: String,
    pub table: String,
    pub name: String,
    pub class: String,
    is_bytes: bool,
    /// The table and the column, for a statement.
    quoted: [String; 2],
}

pub struct Scanner<'a> {
    stores: &'a Stores,
    database: PgConnection,
    columns: Vec<Column>,
    logs: Vec<PathBuf>,
}

struct Hunt<'a>(&'a [Canary], Sightings);

impl Hunt<'_> {
    fn look(&mut self, place: &str, bytes: &[u8]) {
        for (canary, places) in self.0.iter().zip(&mut self.1) {
            places.extend(memmem::find(bytes, canary.word.as_bytes()).map(|_| place.to_owned()));
        }
    }
}

impl<'a> Scanner<'a> {
    pub async fn open(stores: &'a Stores, logs: Vec<PathBuf>) -> Result<Self> {
        Ok(Self { stores, database: stores.connect().await?, columns: Vec::new(), logs })
    }

    pub fn skipped(&self) -> Vec<String> {
        let valkey =
            self.stores.settings.valkey.is_none().then_some("Valkey was not searched, since --stores names none.");
        valkey
            .into_iter()
            .chain(self.logs.is_empty().then_some("No log was searched; give --log."))
            .map(String::from)
            .collect()
    }

    pub fn data_map(&self) -> Vec<Column> {
        self.columns.iter().filter(|column| schemas().contains(&&*column.schema)).cloned().collect()
    }

    pub async fn scan(&mut self, tenant_id: &str, canaries: &[Canary]) -> Result<Sightings> {
        let mut hunt = Hunt(canaries, vec![BTreeSet::new(); canaries.len()]);
        self.tables(&mut hunt).await.context("cannot search the database")?;
        self.bucket(tenant_id, &mut hunt).await.context("cannot search the bucket")?;
        if let Some(settings) = &self.stores.settings.valkey {
            valkey(settings, &mut hunt).await.context("cannot search Valkey")?;
        }
        for path in &self.logs {
            let mut read = || {
                BufReader::new(fs::File::open(path)?)
                    .split(b'\n')
                    .try_for_each(|line| line.map(|line| hunt.look("logs", &line)))
            };
            read().with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(hunt.1)
    }

    /// All rows, of every tenant. The server does the matching, so no other tenant's data comes here.
    async fn tables(&mut self, hunt: &mut Hunt<'_>) -> Result<()> {
        let rows = sqlx::query_as(COLUMNS).fetch_all(&mut self.database).await?.into_iter();
        let column = |(schema, table, name, class, is_bytes, relation, quoted)| Column {
            schema,
            table,
            name,
            class,
            is_bytes,
            quoted: [relation, quoted],
        };
        self.columns = rows.map(column).collect();
        let any = format!("({})", Vec::from_iter(hunt.0.iter().map(|canary| canary.word.as_str())).join("|"));
        for table in self.columns.chunk_by(|a, b| a.quoted[0] == b.quoted[0]) {
            let text = |Column { is_bytes, quoted: [_, name], .. }: &Column| match is_bytes {
                true => format!("encode(t.{name}, 'escape')"),
                false => format!("t.{name}::text COLLATE \"default\""),
            };
            let values =
                Vec::from_iter(table.iter().enumerate().map(|(at, column)| format!("({at}, {})", text(column))))
                    .join(", ");
            let query = format!(
                "SELECT DISTINCT v.place, lower(m.found[1]) FROM {} t, LATERAL (VALUES {values}) v (place, value),
                 regexp_matches(v.value, $1, 'gi') m (found)",
                table[0].quoted[0]
            );
            for (at, word) in sqlx::query_as::<_, (i32, String)>(AssertSqlSafe(query))
                .bind(&any)
                .fetch_all(&mut self.database)
                .await?
            {
                let Column { schema, table, name, .. } = &table[at as usize];
                hunt.look(&format!("{schema}.{table}.{name}"), word.as_bytes());
            }
        }
        Ok(())
    }

    /// Every key, and every object but the other tenants' files and packs.
    async fn bucket(&self, tenant_id: &str, hunt: &mut Hunt<'_>) -> Result<()> {
        let mut objects = self.stores.objects.list(None);
        while let Some(object) = objects.try_next().await? {
            let key: &str = object.location.as_ref();
            let mut parts = key.split('/');
            let (folder, owner) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
            hunt.look("bucket keys", key.as_bytes());
            if ["library", "snapshots"].contains(&folder) && owner != tenant_id {
                continue;
            }
            let bytes = match self.stores.objects.get(&object.location).await {
                Err(object_store::Error::NotFound { .. }) => continue,
                found => found?.bytes().await?,
            };
            let place = format!("bucket {folder}");
            hunt.look(&place, &bytes);
            hunt.look(&place, &zstd::decode_all(&bytes[..]).unwrap_or_default());
        }
        Ok(())
    }
}

async fn valkey(Valkey { url, ca, certificate, key }: &Valkey, hunt: &mut Hunt<'_>) -> Result<()> {
    let read = |path: &Option<PathBuf>| path.as_ref().map(fs::read).transpose();
    let client_tls =
        read(certificate)?.zip(read(key)?).map(|(client_cert, client_key)| ClientTlsConfig { client_cert, client_key });
    let client = redis::Client::build_with_tls(url.as_str(), TlsCertificates { client_tls, root_cert: read(ca)? })?;
    let patient = redis::AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    let (mut connection, mut cursor) = (client.get_multiplexed_async_connection_with_config(&patient).await?, 0_u64);
    loop {
        let keys: Vec<Vec<u8>>;
        (cursor, keys) = redis::cmd("SCAN").arg(cursor).arg(&["COUNT", "1000"]).query_async(&mut connection).await?;
        for key in keys {
            hunt.look("valkey", &key);
            // Custody keeps only strings there.
            hunt.look(
                "valkey",
                &connection.get::<_, Option<Vec<u8>>>(&key).await.unwrap_or_default().unwrap_or_default(),
            );
        }
        if cursor == 0 {
            return Ok(());
        }
    }
}
