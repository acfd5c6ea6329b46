//! Gives passages their vectors, after they can already be found by keyword.
//!
//! A scope is in the queue for as long as its vectors are behind, or are another model's. It goes to the back after
//! each batch, so a large import does not keep a single message waiting.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use custody_runtime::{
    Error, Result,
    background::Job,
    deadline,
    ids::{self, TenantId},
    store::{Tx, column, outbox::Queue},
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{Marks, passages::searchable, seams};
use crate::{
    Retrieval, counters,
    embedding::{Embedding, Vector},
    memory,
};

pub const BEHIND: Queue<Behind> = Queue::new("embedder");
/// Several, so that one which waits for a provider holds up no other tenant. They share the one local encoder.
const EMBEDDERS: usize = 4;
const BATCH: i64 = 16;
const LEASE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(600);
/// A scope's model while there is none.
const NONE: &str = "none";

#[derive(Clone, prost::Message)]
pub struct Behind {
    #[prost(string, tag = "1")]
    scope_id: String,
}

pub async fn queue(tx: &mut Tx, scopes: &[Uuid]) -> Result<()> {
    BEHIND.push(tx, Vec::from_iter(scopes.iter().map(|scope| Behind { scope_id: scope.to_string() }))).await
}

pub struct Embedder {
    retrieval: Retrieval,
    /// Only one is woken by the indexer. The others look each second.
    listens: bool,
    pauses: Arc<Mutex<HashMap<TenantId, Pause>>>,
}

/// Of a tenant whose provider has failed. Another model has no part in it.
struct Pause {
    model: String,
    length: Duration,
    end: Instant,
}

struct Waiting {
    sequence: i64,
    part: i32,
    label: Vec<u8>,
    text: Vec<u8>,
}

impl Job for Embedder {
    const NAME: &'static str = "embedder";

    async fn round(&mut self) -> Result<()> {
        let Retrieval { db, progress, models, .. } = &self.retrieval;
        // A provider must not be sent what a restore has yet to erase again.
        custody_runtime::epoch::settled().await;
        let indexed_more = progress.notified();
        let Some(claimed) = BEHIND.claim(db, 1, LEASE).await?.pop() else {
            tokio::select! {
                () = indexed_more, if self.listens => {}
                () = tokio::time::sleep(POLL) => {}
            }
            return Ok(());
        };
        let (tenant, scope, work) = (claimed.tenant, ids::parse("scope_id", &claimed.item.scope_id)?, [claimed.id]);
        let embedding = Embedding::of(&mut db.begin(tenant).await?, models.passages.as_ref()).await?;
        let model = embedding.as_ref().map_or(NONE, Embedding::model);
        if let Some(rest) = self.paused(tenant, model) {
            return BEHIND.renew(db, &work, rest).await;
        }
        let (passages, vectors) = match &embedding {
            None => Default::default(),
            Some(embedding @ Embedding::Local(_)) => self.embed(tenant, scope, embedding).await?,
            Some(embedding @ Embedding::Outside(_)) => {
                let patience = self.retrieval.tuning.provider_timeout;
                BEHIND.renew(db, &work, LEASE + patience).await?;
                match deadline::until(Instant::now() + patience, self.embed(tenant, scope, embedding)).await {
                    Ok(batch) => {
                        self.pauses().remove(&tenant);
                        batch
                    }
                    Err(error) => return BEHIND.renew(db, &work, self.pause(tenant, model, &error)).await,
                }
            }
        };
        let caught_up = self.store(db.begin(tenant).await?, scope, model, &passages, vectors).await?;
        progress.notify_waiters();
        if caught_up { BEHIND.acknowledge(db, &work).await } else { BEHIND.release(db, &work).await }
    }
}

impl Embedder {
    pub fn all(retrieval: &Retrieval) -> [Self; EMBEDDERS] {
        let pauses = Arc::<Mutex<_>>::default();
        std::array::from_fn(|at| Self { retrieval: retrieval.clone(), listens: at == 0, pauses: pauses.clone() })
    }

    fn pauses(&self) -> MutexGuard<'_, HashMap<TenantId, Pause>> {
        self.pauses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn paused(&self, tenant: TenantId, model: &str) -> Option<Duration> {
        self.pauses().get(&tenant).filter(|pause| pause.model == model)?.end.checked_duration_since(Instant::now())
    }

    /// For as long as the provider asks, or else twice as long as the last time.
    fn pause(&self, tenant: TenantId, model: &str, error: &Error) -> Duration {
        tracing::warn!(%tenant, reason = error.reason().wire_name(), "a provider failed and will be tried again");
        counters::PROVIDER_FAILURES.add(1);
        let mut pauses = self.pauses();
        let doubled = pauses.get(&tenant).map_or(POLL / 2, |pause| LONGEST_PAUSE.min(pause.length * 2));
        let length = error.retry_delay().map_or(doubled, |asked| asked.clamp(POLL / 2, LONGEST_ASKED_PAUSE));
        pauses.insert(tenant, Pause { model: model.to_owned(), length, end: Instant::now() + length });
        length
    }

    /// A batch is from one scope.
    async fn embed(&self, tenant: TenantId, scope: Uuid, embedding: &Embedding) -> Result<(Vec<Waiting>, Vec<Vector>)> {
        let mut tx = self.retrieval.db.begin(tenant).await?;
        let marks = Marks::read(&mut tx, scope).await?;
        let passages = waiting(&mut tx, scope, &marks, embedding.model(), BATCH).await?;
        if passages.is_empty() {
            return Ok(Default::default());
        }
        let places = column(&passages, |passage| (passage.sequence, passage.part));
        let seams = match embedding {
            Embedding::Outside(_) => seams::around(&mut tx, scope, &places).await?,
            Embedding::Local(_) => Vec::new(),
        };
        drop(tx);
        let rules = self.retrieval.rules.current(tenant).await?;
        let policy = if marks.of_memories { &rules.derived } else { &rules.authored };
        let texts = Vec::from_iter(passages.iter().enumerate().map(|(at, one)| {
            let text = String::from_utf8_lossy(&one.text);
            let text = seams.get(at).map_or(text.clone(), |seam| seam.blank(&rules.provider, &text).into());
            searchable(&String::from_utf8_lossy(&one.label), &text)
        }));
        Ok((passages, embedding.embed(&self.retrieval, tenant, (&rules, policy), texts).await?))
    }

    /// Returns whether nothing more can be done for the scope.
    async fn store(
        &self,
        mut tx: Tx,
        scope: Uuid,
        model: &str,
        passages: &[Waiting],
        vectors: Vec<Vector>,
    ) -> Result<bool> {
        let marks = Marks::lock(&mut tx, scope).await?;
        let current = Embedding::of(&mut tx, self.retrieval.models.passages.as_ref()).await?;
        if current.as_ref().map_or(NONE, Embedding::model) != model {
            return Ok(false);
        }
        // A passage may have been retracted meanwhile, made again with other text, or embedded by another replica.
        let stored = sqlx::query!(
            "INSERT INTO retrieval.vectors AS v (scope_id, sequence, part, model, embedding, graph)
             SELECT $2, new.sequence, new.part, $3, new.embedding, CASE WHEN $8 THEN vector_dims(new.embedding) END
             FROM unnest($4::bigint[], $5::integer[], $6::halfvec[], $7::bytea[]) AS new (sequence, part, embedding, text),
                  LATERAL (SELECT FROM retrieval.passages
                           WHERE tenant_id = $1 AND scope_id = $2 AND sequence = new.sequence AND part = new.part
                             AND label || text = new.text LIMIT 1) p
             ON CONFLICT (tenant_id, scope_id, sequence, part) DO UPDATE
             SET model = $3, embedding = excluded.embedding, graph = excluded.graph WHERE v.model <> $3
             RETURNING sequence, part",
            tx.tenant().0,
            scope,
            model,
            &column(passages, |passage| passage.sequence),
            &column(passages, |passage| passage.part),
            &column(&vectors, |vector| vector.0.clone()) as _,
            &column(passages, |passage| [&passage.label[..], &passage.text].concat()),
            marks.passages > self.retrieval.tuning.exact_passages,
        );
        let stored = stored.fetch_all(&mut *tx).await?;
        if marks.of_memories {
            let firsts = Vec::from_iter(stored.iter().filter(|row| row.part == 0).map(|row| row.sequence));
            memory::similar::link(&mut tx, &self.retrieval, scope, &firsts).await?;
        }
        let next = if current.is_some() { waiting(&mut tx, scope, &marks, model, 1).await?.pop() } else { None };
        sqlx::query!(
            "UPDATE retrieval.scopes SET embedded_sequence = $3, model = $4 WHERE tenant_id = $1 AND id = $2",
            tx.tenant().0,
            scope,
            if current.is_some() { next.as_ref().map_or(marks.indexed, |passage| passage.sequence - 1) } else { 0 },
            model,
        )
        .execute(&mut *tx)
        .await?;
        tx.commit().await?;
        counters::PASSAGES_EMBEDDED.add(stored.len() as u64);
        Ok(next.is_none())
    }
}

/// The first passages that have no vector of this model.
async fn waiting(tx: &mut Tx, scope: Uuid, marks: &Marks, model: &str, most: i64) -> Result<Vec<Waiting>> {
    let passages = sqlx::query_as!(
        Waiting,
        "SELECT sequence, part, label, text FROM retrieval.passages p
         WHERE tenant_id = $1 AND scope_id = $2 AND sequence > $3
           AND (SELECT model FROM retrieval.vectors
                WHERE tenant_id = $1 AND scope_id = $2 AND sequence = p.sequence AND part = p.part) IS DISTINCT FROM $4
         ORDER BY sequence, part LIMIT $5",
        tx.tenant().0,
        scope,
        marks.searchable(Some(model)),
        model,
        most,
    );
    Ok(passages.fetch_all(&mut **tx).await?)
}
