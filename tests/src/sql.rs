//! The fleet's database, as its operator sees it.

use std::cell::RefCell;

use anyhow::Result;
use custody_index::terms::Term;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::{Fleet, eventually};

impl Fleet {
    pub async fn sql_as(&self, role: &str) -> Result<PgConnection> {
        Ok(PgConnection::connect(&self.database_url(role)).await?)
    }

    /// Runs a script as the superuser. A script that locks two tables can lose a deadlock to a service's own work, and
    /// is then run again.
    pub async fn sql(&self, script: &str) -> Result<()> {
        let mut connection = self.sql_as("postgres").await?;
        loop {
            match sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut connection).await {
                Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some("40P01") => {}
                outcome => return Ok(outcome.map(drop)?),
            }
        }
    }

    /// Runs a query as the superuser, and returns its first column as text.
    pub async fn select(&self, query: &str) -> Result<Vec<String>> {
        thread_local! {
            /// The last connection and its URL, kept because a login costs more than a query. Each test has a thread of
            /// its own.
            static KEPT: RefCell<Option<(String, PgConnection)>> = RefCell::default();
        }
        let url = self.database_url("postgres");
        let mut kept = KEPT.take().filter(|kept| kept.0 == url).map(|kept| kept.1);
        if let Some(connection) = &mut kept
            && connection.ping().await.is_err()
        {
            kept = None;
        }
        let mut connection = match kept {
            Some(connection) => connection,
            None => PgConnection::connect(&url).await?,
        };
        let query = AssertSqlSafe(format!("SELECT first::text FROM ({query}) AS found (first)"));
        let found = sqlx::query_scalar(query).persistent(false).fetch_all(&mut connection).await?;
        KEPT.set(Some((url, connection)));
        Ok(found)
    }

    pub async fn tenants_tables(&self) -> Result<Vec<String>> {
        let tables = "SELECT attrelid::regclass FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
                      WHERE attname = 'tenant_id' AND relkind = 'r'";
        self.select(tables).await
    }

    /// Every row that any service holds for a tenant.
    pub async fn dump(&self, tenant_id: &str) -> Result<Dump> {
        let rows = |table| format!("SELECT t::text FROM {table} t WHERE tenant_id = '{tenant_id}'");
        let all = Vec::from_iter(self.tenants_tables().await?.into_iter().map(rows)).join(" UNION ALL ");
        Ok(Dump(self.select(&all).await?.concat().to_lowercase()))
    }

    /// Runs a statement in a transaction that stays open.
    pub async fn hold(&self, statement: &str) -> Result<Hold> {
        let mut connection = self.sql_as("postgres").await?;
        sqlx::raw_sql(AssertSqlSafe(format!("BEGIN; {statement}"))).execute(&mut connection).await?;
        Ok(Hold(connection))
    }

    /// Makes this write, such as `INSERT ON retrieval.passages`, fail for each row that meets the condition.
    pub async fn poison(&self, write: &str, condition: &str) -> Result<()> {
        self.sql(&format!(
            "CREATE OR REPLACE FUNCTION public.poison() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'poisoned'; END $$;
             CREATE TRIGGER poison BEFORE {write} FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION public.poison()"
        ))
        .await
    }

    /// Undoes every `poison`.
    pub async fn cure(&self) -> Result<()> {
        self.sql("DROP FUNCTION public.poison CASCADE").await
    }

    /// Makes every write to the conversation wait.
    pub async fn hold_chat(&self, chat: &str) -> Result<Hold> {
        self.hold(&format!("SELECT FROM journal.conversations WHERE id = '{chat}' FOR UPDATE")).await
    }

    /// Makes audit wait before it stores any event of the tenant's. It works only once the tenant has a Merkle tree.
    pub async fn hold_tree(&self, tenant_id: &str) -> Result<Hold> {
        self.hold(&format!("SELECT FROM audit.trees WHERE tenant_id = '{tenant_id}' FOR UPDATE")).await
    }
}

pub struct Dump(String);

impl Dump {
    /// Whether the dump contains `text`, in any letter case, as bytes, or as a term of the index.
    pub fn holds(&self, text: &str) -> bool {
        let lower = text.to_lowercase();
        [hex::encode(text), hex::encode(Term::of_word(&lower).as_stored()), lower]
            .iter()
            .any(|form| self.0.contains(form))
    }
}

pub struct Hold(PgConnection);

impl Hold {
    /// Returns once `count` transactions wait for this one, or for one that waits for it.
    pub async fn blocks(&mut self, count: i64) -> Result<()> {
        let waiting = "WITH RECURSIVE chain (pid) AS (
                           SELECT pg_backend_pid()
                           UNION SELECT l.pid FROM pg_locks l, chain
                                 WHERE NOT l.granted AND chain.pid = ANY (pg_blocking_pids(l.pid)))
                       SELECT count(*) - 1 FROM chain";
        eventually("the writes are blocked", async || {
            let found: i64 = sqlx::query_scalar(waiting).fetch_one(&mut self.0).await?;
            Ok((found >= count).then_some(()))
        })
        .await
    }

    pub async fn commit(mut self) -> Result<()> {
        sqlx::raw_sql("COMMIT").execute(&mut self.0).await?;
        Ok(())
    }
}

/// A statement that puts an item in the journal's outbox.
pub fn outbox_insert(tenant_id: &str, consumer: &str, item: &impl prost::Message) -> String {
    let hex = hex::encode(item.encode_to_vec());
    format!("INSERT INTO journal.outbox (tenant_id, consumer, item) VALUES ('{tenant_id}', '{consumer}', '\\x{hex}')")
}
