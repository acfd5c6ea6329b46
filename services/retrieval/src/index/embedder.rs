//! Gives passages their vectors, after they can already be found by keyword.
//!
//! A scope stays in the queue while some of its passages have no vector, or have one from another model. The scope goes
//! to the back of the queue after each batch, so a large import does not keep a single message waiting.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use custody_runtime::{
    Error, Result,
    input::ids::{self, TenantId},
    store::{
        Tx, column,
        outbox::{Claimed, Next, Queue, QueueJob},
        sql,
    },
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{Marks, passages::searchable, seams};
use crate::{
    Retrieval, counters,
    embedding::{Embedding, Vector, provider::Fault},
    memory,
};

pub const BEHIND: Queue<Behind> = Queue::of_index("embedder");
/// There are several embedders, so that one which waits for a provider holds up no other tenant. They share the one
/// local encoder.
const EMBEDDERS: usize = 4;
const BATCH: i64 = 16;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(600);
/// The model name that a scope records while its tenant has no embedding model.
const NONE: &str = "none";

#[derive(Clone, prost::Message)]
pub struct Behind {
    #[prost(string, tag = "1")]
    pub scope_id: String,
}

pub async fn queue(tx: &mut Tx, scopes: &[Uuid]) -> Result<()> {
    BEHIND.push(tx, Vec::from_iter(scopes.iter().map(|scope| Behind { scope_id: scope.to_string() }))).await
}

/// Gives a scope one more try, if its embedding has been given up.
pub async fn try_again(tx: &mut Tx, scope: Uuid) -> Result<()> {
    BEHIND.try_once_more(tx, Behind { scope_id: scope.to_string() }).await
}

pub struct Embedder {
    retrieval: Retrieval,
    pauses: Arc<Mutex<HashMap<TenantId, Pause>>>,
}

/// A pause in the work of a tenant whose provider has failed. It does not apply once the tenant has another model.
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

impl QueueJob for Embedder {
    type Item = Behind;
    const NAME: &'static str = "embedder";
    const QUEUE: Queue<Behind> = BEHIND;

    /// Waits until any restore has finished, since a provider must not be sent text that the restore has yet to erase
    /// again.
    async fn ready(&self) {
        custody_runtime::store::epoch::settled().await;
    }

    async fn work(&self, claimed: &Claimed<Behind>) -> Result<Next> {
        let Retrieval { db, progress, models, .. } = &self.retrieval;
        let tenant = claimed.tenant;
        let scope = ids::parse("scope_id", &claimed.item.scope_id)?;
        let embedding = Embedding::of(&mut db.begin(tenant).await?, models.passages.as_ref()).await?;
        let model = embedding.as_ref().map_or(NONE, Embedding::model);
        if let Some(rest) = self.paused(tenant, model) {
            return Ok(Next::After(rest));
        }
        let batch = match &embedding {
            None => Ok(Default::default()),
            Some(embedding) => self.embed(tenant, scope, embedding).await,
        };
        let (passages, vectors) = match batch {
            Ok(batch) => batch,
            Err(Fault::OfWork(error)) => return Err(error),
            Err(Fault::OfProvider(error)) => return Ok(Next::After(self.pause(tenant, model, &error))),
        };
        self.pauses().remove(&tenant);
        let caught_up = self.store(db.begin(tenant).await?, scope, model, &passages, vectors).await?;
        progress.notify_waiters();
        Ok(if caught_up { Next::Done } else { Next::After(Duration::ZERO) })
    }
}

impl Embedder {
    pub fn all(retrieval: &Retrieval) -> [Self; EMBEDDERS] {
        let pauses = Arc::<Mutex<_>>::default();
        std::array::from_fn(|_| Self { retrieval: retrieval.clone(), pauses: pauses.clone() })
    }

    fn pauses(&self) -> MutexGuard<'_, HashMap<TenantId, Pause>> {
        self.pauses.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn paused(&self, tenant: TenantId, model: &str) -> Option<Duration> {
        self.pauses().get(&tenant).filter(|pause| pause.model == model)?.end.checked_duration_since(Instant::now())
    }

    /// Pauses a tenant's work for as long as the provider asks, or else for twice as long as the last time. Returns
    /// that length.
    fn pause(&self, tenant: TenantId, model: &str, error: &Error) -> Duration {
        tracing::warn!(%tenant, reason = error.reason().wire_name(), "a provider failed and will be tried again");
        counters::PROVIDER_FAILURES.add(1);
        let mut pauses = self.pauses();
        let doubled = pauses.get(&tenant).map_or(FIRST_PAUSE, |pause| LONGEST_PAUSE.min(pause.length * 2));
        let length = error.retry_delay().map_or(doubled, |asked| asked.clamp(FIRST_PAUSE, LONGEST_ASKED_PAUSE));
        pauses.insert(tenant, Pause { model: model.to_owned(), length, end: Instant::now() + length });
        length
    }

    /// Embeds the next batch of one scope's passages.
    async fn embed(
        &self,
        tenant: TenantId,
        scope: Uuid,
        embedding: &Embedding,
    ) -> Result<(Vec<Waiting>, Vec<Vector>), Fault> {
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
        let wholes = match embedding {
            Embedding::Outside(_) if marks.of_memories => {
                memory::fields::wholes(&mut tx, scope, &column(&passages, |passage| passage.sequence)).await?
            }
            _ => Vec::new(),
        };
        drop(tx);
        let redactor = self.retrieval.redaction.current(tenant).await?;
        let policy = if marks.of_memories { redactor.derived.policy() } else { redactor.authored.policy() };
        let texts = Vec::from_iter(passages.iter().enumerate().map(|(at, one)| {
            let mut text = String::from_utf8_lossy(&one.text).into_owned();
            if let Some(seam) = seams.get(at) {
                text = seam.blank(redactor.provider.policy(), &text);
            }
            if let Some(whole) = wholes.iter().find(|whole| whole.sequence == one.sequence) {
                text = whole.blank(redactor.provider.policy(), &text);
            }
            searchable(&String::from_utf8_lossy(&one.label), &text)
        }));
        Ok((passages, embedding.of_passages(&self.retrieval, tenant, &redactor, policy, texts).await?))
    }

    /// Stores a batch's vectors, and returns whether nothing more can be done for the scope.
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
        let stored = sql::query!(
            "INSERT INTO retrieval.vectors AS v (scope_id, sequence, part, model, embedding, graph)
             SELECT $2, new.sequence, new.part, $3, new.embedding, CASE WHEN $8 THEN vector_dims(new.embedding) END
             FROM unnest($4::bigint[], $5::integer[], $6::halfvec[], $7::bytea[]) AS new (sequence, part, embedding, text),
                  LATERAL (SELECT FROM retrieval.passages
                           WHERE tenant_id = $1 AND scope_id = $2 AND sequence = new.sequence AND part = new.part
                             AND label || text = new.text LIMIT 1) p
             ON CONFLICT (tenant_id, scope_id, sequence, part) DO UPDATE
             SET model = $3, embedding = excluded.embedding, graph = excluded.graph WHERE v.model <> $3
             RETURNING sequence, part",
            tx.tenant(),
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
        sql::query!(
            "UPDATE retrieval.scopes SET embedded_sequence = $3, model = $4 WHERE tenant_id = $1 AND id = $2",
            tx.tenant(),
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

/// Returns the scope's first passages that have no vector from this model.
async fn waiting(tx: &mut Tx, scope: Uuid, marks: &Marks, model: &str, most: i64) -> Result<Vec<Waiting>> {
    let passages = sql::query_as!(
        Waiting,
        "SELECT sequence, part, label, text FROM retrieval.passages p
         WHERE tenant_id = $1 AND scope_id = $2 AND sequence > $3
           AND (SELECT model FROM retrieval.vectors
                WHERE tenant_id = $1 AND scope_id = $2 AND sequence = p.sequence AND part = p.part) IS DISTINCT FROM $4
         ORDER BY sequence, part LIMIT $5",
        tx.tenant(),
        scope,
        marks.searchable(Some(model)),
        model,
        most,
    );
    Ok(passages.fetch_all(&mut **tx).await?)
}
