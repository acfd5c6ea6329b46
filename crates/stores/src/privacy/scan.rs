//! Looks for the canaries in every table, in Valkey, in the bucket and in logs.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
};

use anyhow::{Context, Result};
use futures::TryStreamExt;
use object_store::{ObjectStoreExt, path::Path};
use sqlx::{AssertSqlSafe, PgConnection};
use uuid::Uuid;

use super::{
    canary::Canary,
    finding::{Finding, Topic, fault_of},
};
use crate::{
    SCHEMAS, Stores,
    catalog::{self, Column, Table},
};

/// The bucket's folders that have one folder for each tenant.
const OF_TENANTS: [&str; 2] = ["library", "snapshots"];

/// For each canary, the places where it was found.
pub type Sightings = Vec<BTreeSet<String>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// The rows of all tenants, every key of the bucket, and the logs.
    Everything,
    /// Only the throwaway tenant's rows and objects, so the scan is no slower in a large deployment.
    Tenant,
}

pub struct Scanner<'a> {
    stores: &'a Stores,
    database: PgConnection,
    tables: Vec<Table>,
    logs: Vec<PathBuf>,
    tenant: Uuid,
}

struct Hunt<'a>(&'a [Canary], Sightings);

impl Hunt<'_> {
    fn look(&mut self, place: &str, bytes: &[u8]) {
        for (canary, places) in self.0.iter().zip(&mut self.1) {
            places.extend(canary.is_in(bytes).then(|| place.to_owned()));
        }
    }
}

impl<'a> Scanner<'a> {
    pub async fn open(stores: &'a Stores, logs: Vec<PathBuf>, tenant: Uuid) -> Result<Self> {
        let mut database = stores.connect().await?;
        Ok(Self { stores, tables: catalog::tables(&mut database).await?, database, logs, tenant })
    }

    /// Each store, with how it was searched if it was.
    pub fn coverage(&self) -> Vec<(&'static str, Option<String>)> {
        let tables = self.tables.len();
        let logs = self.logs.len();
        vec![
            (
                "Database",
                Some(format!("Every column of all {tables} tables, with the search index and the audit trail")),
            ),
            ("Database statistics", Some("Whether pg_stats samples any column of people's words".into())),
            (
                "Object store",
                Some("Every key, and every object but other tenants' files and snapshots, decompressed".into()),
            ),
            ("Valkey", self.stores.settings.valkey.as_ref().map(|_| "Every key and value".into())),
            ("Logs", (logs > 0).then(|| format!("Every line of {logs} {}", if logs == 1 { "file" } else { "files" }))),
        ]
    }

    /// Custody's own tables.
    pub fn data_map(&self) -> impl Iterator<Item = &Table> {
        self.tables.iter().filter(|table| SCHEMAS.contains(&&*table.schema))
    }

    pub async fn catalog_findings(&mut self) -> Result<[Finding; 2]> {
        let sampled = fault_of("SAMPLED", catalog::sampled_columns(&mut self.database).await?);
        let unclassified = self.data_map().flat_map(|table| {
            table.columns.iter().filter(|column| column.class == "unclassified").map(|column| table.place(column))
        });
        Ok([
            Topic::Storage.finding("Every column has a class", fault_of("NOT CLASSIFIED", unclassified)),
            Topic::Storage.finding("The database's statistics keep no sample of people's words", sampled),
        ])
    }

    pub async fn scan(&mut self, canaries: &[Canary], reach: Reach) -> Result<Sightings> {
        let mut hunt = Hunt(canaries, vec![BTreeSet::new(); canaries.len()]);
        // Valkey is searched first, since its keys soon expire.
        if let Some(valkey) = &self.stores.settings.valkey {
            let walk = valkey.walk(|key, value| [key, value].into_iter().for_each(|bytes| hunt.look("valkey", bytes)));
            walk.await.context("cannot search Valkey")?;
        }
        self.rows(&mut hunt, reach).await.context("cannot search the database")?;
        let folders = match reach {
            Reach::Everything => vec![None],
            Reach::Tenant => OF_TENANTS.map(|folder| Some(format!("{folder}/{}", self.tenant).into())).into(),
        };
        for folder in folders {
            self.bucket(folder, &mut hunt).await.context("cannot search the bucket")?;
        }
        for path in self.logs.iter().filter(|_| reach == Reach::Everything) {
            let mut read = || {
                BufReader::new(fs::File::open(path)?)
                    .split(b'\n')
                    .try_for_each(|line| line.map(|line| hunt.look("logs", &line)))
            };
            read().with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(hunt.1)
    }

    /// Searches every table. PostgreSQL does the matching, so no other tenant's data reaches this process.
    async fn rows(&mut self, hunt: &mut Hunt<'_>, reach: Reach) -> Result<()> {
        // Bytes inside JSON or an array are written in hexadecimal.
        let forms =
            hunt.0.iter().flat_map(|canary| canary.forms().map(hex::encode).into_iter().chain([canary.word.clone()]));
        let any = format!("({})", Vec::from_iter(forms).join("|"));
        for table in &self.tables {
            let value = |(at, Column { kind, quoted, class, .. }): (usize, &Column)| match &**kind {
                // The index keeps a word as its hash.
                "bytea" if class == "projection" => {
                    format!("({at}, encode(t.{quoted}, 'escape')), ({at}, encode(t.{quoted}, 'hex'))")
                }
                "bytea" => format!("({at}, encode(t.{quoted}, 'escape'))"),
                _ => format!("({at}, t.{quoted}::text COLLATE \"default\")"),
            };
            let query = format!(
                "SELECT DISTINCT v.place, lower(m.found[1]) FROM {} t, LATERAL (VALUES {}) v (place, value),
                 regexp_matches(v.value, $2, 'gi') m (found) WHERE {}",
                table.quoted,
                Vec::from_iter(table.columns.iter().enumerate().map(value)).join(", "),
                if reach == Reach::Tenant { table.of_tenant() } else { "true" },
            );
            let found = sqlx::query_as::<_, (i32, String)>(AssertSqlSafe(query)).bind(self.tenant).bind(&any);
            for (at, word) in found.fetch_all(&mut self.database).await? {
                hunt.look(&table.place(&table.columns[at as usize]), &hex::decode(&word).unwrap_or(word.into()));
            }
        }
        Ok(())
    }

    /// Searches every key, and the content of every object except other tenants' files and packs.
    async fn bucket(&self, within: Option<Path>, hunt: &mut Hunt<'_>) -> Result<()> {
        let mut objects = self.stores.objects.list(within.as_ref());
        let tenant = self.tenant.to_string();
        while let Some(object) = objects.try_next().await? {
            let key: &str = object.location.as_ref();
            let mut parts = key.split('/');
            let folder = parts.next().unwrap_or_default();
            let owner = parts.next().unwrap_or_default();
            hunt.look("bucket keys", key.as_bytes());
            if OF_TENANTS.contains(&folder) && owner != tenant {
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
