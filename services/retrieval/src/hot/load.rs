//! Brings scopes' segments into memory. One search at a time loads a scope, and reads only the segments that are new.

use std::sync::Arc;

use custody_index::segment::Kind;
use custody_runtime::{
    Result,
    store::{Tx, column, sql},
};
use futures::TryStreamExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    Visit,
    shelves::{Segments, Stamped, bytes_for},
};
use crate::{counters, index::segments::decode};

/// A stored segment, without its body.
pub struct Listed {
    pub sequence: i64,
    pub part: i32,
    pub stamp: i64,
    bytes: usize,
}

pub struct Listing {
    pub scope: Uuid,
    generation: i64,
    pub segments: Vec<Listed>,
}

/// Lists the segments of those scopes that exist, in the order of the scopes' ids.
pub async fn list(tx: &mut Tx, kind: Kind, scopes: &[Uuid]) -> Result<Vec<Listing>> {
    let rows = sql::query!(
        r#"SELECT s.id, s.generation, g.sequence AS "sequence?", g.part AS "part?", g.stamp AS "stamp?", g.memory_bytes AS "bytes?"
           FROM retrieval.scopes s
           LEFT JOIN LATERAL (SELECT sequence, part, stamp, memory_bytes FROM retrieval.segments
                              WHERE tenant_id = $1 AND scope_id = s.id AND kind = $3 OFFSET 0) g ON true
           WHERE s.tenant_id = $1 AND s.id = ANY ($2)"#,
        tx.tenant(),
        scopes,
        kind.name(),
    );
    let mut rows = rows.fetch_all(&mut **tx).await?;
    rows.sort_unstable_by_key(|row| (row.id, row.sequence, row.part));
    let listings = rows.chunk_by(|a, b| a.id == b.id).map(|rows| {
        let segments = rows.iter().filter_map(|row| {
            Some(Listed { sequence: row.sequence?, part: row.part?, stamp: row.stamp?, bytes: row.bytes? as usize })
        });
        Listing { scope: rows[0].id, generation: rows[0].generation, segments: segments.collect() }
    });
    Ok(listings.collect())
}

/// The scopes that one search has taken on to load. Dropping it shelves what it has read, so a search that runs out of
/// time leaves less for the next.
pub struct Load {
    visit: Visit,
    kind: Kind,
    finished: CancellationToken,
    /// In the order of their ids.
    scopes: Vec<Loading>,
    /// Until the scopes have been listed, their segments may include some that an erasure has since removed.
    is_listed: bool,
}

struct Loading {
    id: Uuid,
    segments: Vec<Stamped>,
    /// Set once `segments` are all of the scope's.
    read: Option<(i64, Instant)>,
}

impl Load {
    /// `scopes` have the segments that are already in memory. Their entries must have been marked with `finished`.
    pub fn new(visit: Visit, kind: Kind, finished: CancellationToken, scopes: Vec<(Uuid, Segments)>) -> Self {
        let mut scopes =
            Vec::from_iter(scopes.into_iter().map(|(id, held)| Loading { id, segments: held.to_vec(), read: None }));
        scopes.sort_unstable_by_key(|scope| scope.id);
        Self { visit, kind, finished, scopes, is_listed: false }
    }

    /// Returns each scope with its segments, or with `None` if it has no room or changed while it was read.
    pub async fn run(mut self, tx: &mut Tx) -> Result<Vec<(Uuid, Option<Segments>)>> {
        let began = Instant::now();
        let mut listings = list(tx, self.kind, &column(&self.scopes, |scope| scope.id)).await?;
        let size = |one: &Listing| ((one.scope, self.kind), bytes_for(one.segments.iter().map(|listed| listed.bytes)));
        let sizes = Vec::from_iter(listings.iter().map(size));
        let granted = self.visit.with_shelves(|shelves| shelves.make_room(self.visit.tenant, &sizes));
        let mut granted = granted.into_iter().flatten();
        listings.retain(|_| granted.next() == Some(true));

        let mut missing = Vec::new();
        for scope in &mut self.scopes {
            let listed =
                listings.binary_search_by_key(&scope.id, |one| one.scope).map_or(&[][..], |at| &listings[at].segments);
            let mut held = foldhash::HashMap::from_iter(scope.segments.drain(..).map(|one| (one.stamp, one)));
            for one in listed {
                match held.remove(&one.stamp) {
                    Some(held) => scope.segments.push(held),
                    None => missing.push((scope.id, one)),
                }
            }
        }
        self.is_listed = true;
        self.read(tx, &missing).await?;
        for listing in &listings {
            let scope = self.scope(listing.scope);
            scope.read = (scope.segments.len() == listing.segments.len()).then_some((listing.generation, began));
        }
        Ok(self.shelve())
    }

    async fn read(&mut self, tx: &mut Tx, missing: &[(Uuid, &Listed)]) -> Result<()> {
        if missing.is_empty() {
            return Ok(());
        }
        let scopes = column(missing, |(scope, _)| *scope);
        let sequences = column(missing, |(_, one)| one.sequence);
        let parts = column(missing, |(_, one)| one.part);
        let stamps = column(missing, |(_, one)| one.stamp);
        let rows = sql::query!(
            "SELECT g.scope_id, g.stamp, g.body
             FROM unnest($3::uuid[], $4::bigint[], $5::integer[], $6::bigint[]) AS wanted (scope_id, sequence, part, stamp),
                  LATERAL (SELECT scope_id, stamp, body FROM retrieval.segments
                           WHERE tenant_id = $1 AND scope_id = wanted.scope_id AND kind = $2 AND sequence = wanted.sequence
                             AND part = wanted.part AND stamp = wanted.stamp LIMIT 1) g",
            tx.tenant(),
            self.kind.name(),
            &scopes,
            &sequences,
            &parts,
            &stamps,
        );
        let mut rows = rows.fetch(&mut **tx);
        while let Some(row) = rows.try_next().await? {
            let segment = Arc::new(decode(self.kind, &row.body)?);
            self.scope(row.scope_id).segments.push(Stamped { stamp: row.stamp, segment });
            counters::SEGMENTS_LOADED.add(1);
        }
        Ok(())
    }

    fn scope(&mut self, id: Uuid) -> &mut Loading {
        let at = self.scopes.partition_point(|scope| scope.id < id);
        &mut self.scopes[at]
    }

    fn shelve(&mut self) -> Vec<(Uuid, Option<Segments>)> {
        let all = Vec::from_iter(self.scopes.drain(..).map(|Loading { id, mut segments, read }| {
            segments.sort_by_key(|one| one.segment.keys().at(id, 0));
            (id, Segments::from(segments), read)
        }));
        self.visit.with_shelves(|shelves| {
            let shelf = shelves.of(self.visit.tenant);
            for (id, segments, read) in &all {
                let entry = shelf.entry((*id, self.kind), self.visit.began);
                entry.loading = None;
                let segments = if self.is_listed { segments } else { &entry.segments }.clone();
                shelf.put((*id, self.kind), segments, *read);
            }
        });
        self.finished.cancel();
        all.into_iter().map(|(id, segments, read)| (id, read.map(|_| segments))).collect()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.shelve();
    }
}
