//! The search index, as PostgreSQL holds it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use custody_client::Client;
use custody_index::segment::{Embedded, Indexed, Kind, Segment};
use sqlx::AssertSqlSafe;

use crate::{Fleet, Hold, Process, Service};

/// What the segments hold of one passage.
#[derive(Debug, Default, PartialEq)]
pub struct Packed {
    pub words: Option<Indexed>,
    /// With its model.
    pub vector: Option<(String, Embedded)>,
}

impl Fleet {
    /// Unpacks the segments that meet a condition. Returns their passages by scope, sequence and part.
    pub async fn packed(&self, condition: &str) -> Result<BTreeMap<(String, i64, i32), Packed>> {
        let query = format!("SELECT scope_id::text, kind, body FROM retrieval.segments WHERE {condition}");
        let rows: Vec<(String, String, Vec<u8>)> =
            sqlx::query_as(AssertSqlSafe(query)).fetch_all(&mut self.sql_as("postgres").await?).await?;
        let mut all = BTreeMap::<_, Packed>::new();
        for (scope, kind, body) in rows {
            let mut is_twice = false;
            match Kind::named(&kind).and_then(|kind| Segment::decode(kind, &body)).context("a segment is unreadable")? {
                Segment::Words(words) => words.unpack().into_iter().for_each(|one| {
                    is_twice |=
                        all.entry((scope.clone(), one.sequence, one.part)).or_default().words.replace(one).is_some();
                }),
                Segment::Vectors(vectors) => vectors.unpack().into_iter().for_each(|one| {
                    let packed = all.entry((scope.clone(), one.sequence, one.part)).or_default();
                    is_twice |= packed.vector.replace((vectors.model().to_owned(), one)).is_some();
                }),
            }
            ensure!(!is_twice, "a passage of {scope} is in two segments of {kind}");
        }
        Ok(all)
    }

    /// Returns, in order, the vectors of the segments that meet a condition, each with its model.
    pub async fn vectors(&self, condition: &str) -> Result<Vec<(String, Embedded)>> {
        Ok(self.packed(condition).await?.into_values().filter_map(|packed| packed.vector).collect())
    }

    /// Makes every write of a segment of this kind wait.
    pub async fn hold_segments(&self, kind: &str) -> Result<Hold> {
        self.sql(&format!(
            "CREATE FUNCTION public.await_{kind}() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(hashtext('{kind}')); RETURN NEW; END $$;
             CREATE TRIGGER await_{kind} BEFORE INSERT ON retrieval.segments FOR EACH ROW WHEN (NEW.kind = '{kind}')
             EXECUTE FUNCTION public.await_{kind}()"
        ))
        .await?;
        self.hold(&format!("SELECT pg_advisory_xact_lock(hashtext('{kind}'))")).await
    }

    /// Starts a further retrieval replica, and returns a gateway that calls it.
    pub async fn second_retrieval(&self) -> Result<Client> {
        self.start(Process::Service(Service::Retrieval, 1)).await?;
        let mut config = self.config("gateway");
        config.retrieval_url = self.url(Service::Retrieval, 1)?;
        Ok(Client::connect(&config)?)
    }
}
