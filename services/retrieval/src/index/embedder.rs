//! Gives passages their vectors, after they can already be found by keyword.
//!
//! A scope stays in the queue while some of its passages have no vector, or have one from another model. The scope goes
//! to the back of the queue after each batch, so a large import does not keep a single message waiting.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use custody_index::{
    meaning::Vector,
    segment::{Embedded, Kind, Segment},
    word_vectors::WordVectors,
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

use super::{Marks, passages::searchable, seams, segments};
use crate::{
    Retrieval, counters,
    embedding::{Embedding, ToEmbed, provider::Fault},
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

#[derive(PartialEq)]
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
        let embedding = Embedding::of(&mut db.begin_by_index(tenant).await?, models.passages.as_ref()).await?;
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
        let caught_up = self.store(db.begin_by_index(tenant).await?, scope, model, &passages, vectors).await?;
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
    ) -> Result<(Vec<Waiting>, Vec<(Vector, WordVectors)>), Fault> {
        let mut tx = self.retrieval.db.begin_by_index(tenant).await?;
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
            let label = String::from_utf8_lossy(&one.label);
            let words_from = marks.of_messages.then(|| searchable(&label, "").len());
            ToEmbed { text: searchable(&label, &text), words_from }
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
        vectors: Vec<(Vector, WordVectors)>,
    ) -> Result<bool> {
        let marks = Marks::lock(&mut tx, scope).await?;
        let current = Embedding::of(&mut tx, self.retrieval.models.passages.as_ref()).await?;
        if current.as_ref().map_or(NONE, Embedding::model) != model {
            return Ok(false);
        }
        // A passage may have been retracted meanwhile, made again with other text, or embedded by another replica.
        let mut made = Vec::from_iter(passages.iter().zip(vectors));
        let mut embedded = Vec::new();
        let mut next = None;
        for one in if current.is_some() { waiting(&mut tx, scope, &marks, model, BATCH + 1).await? } else { Vec::new() }
        {
            let Some(at) = made.iter().position(|(passage, _)| **passage == one) else {
                next = Some((one.sequence, one.part));
                break;
            };
            let (vector, words) = made.swap_remove(at).1;
            embedded.push(Embedded { sequence: one.sequence, part: one.part, vector, words });
        }
        let count = embedded.len();
        let new = Segment::of_vectors(model, embedded);
        if marks.of_memories {
            memory::similar::link(&mut tx, &self.retrieval, scope, &new).await?;
        }
        if marks.model != model {
            segments::clear(&mut tx, scope, &[Kind::Vectors]).await?;
        }
        segments::append(&mut tx, scope, new).await?;
        let (sequence, parts) = next.unwrap_or((if current.is_some() { marks.indexed + 1 } else { 1 }, 0));
        sql::query!(
            "UPDATE retrieval.scopes SET embedded_sequence = $3, embedded_parts = $4, model = $5, lost_vectors = lost_vectors AND $6,
                                         generation = retrieval.new_generation()
             WHERE tenant_id = $1 AND id = $2",
            tx.tenant(),
            scope,
            sequence - 1,
            parts,
            model,
            next.is_some(),
        )
        .execute(&mut *tx)
        .await?;
        tx.commit().await?;
        counters::PASSAGES_EMBEDDED.add(count as u64);
        Ok(next.is_none())
    }
}

/// Returns the scope's first passages that have no vector from this model.
async fn waiting(tx: &mut Tx, scope: Uuid, marks: &Marks, model: &str, most: i64) -> Result<Vec<Waiting>> {
    let (sequence, part) = marks.next_to_embed(model);
    let passages = sql::query_as!(
        Waiting,
        "SELECT sequence, part, label, text FROM retrieval.passages
         WHERE tenant_id = $1 AND scope_id = $2 AND (sequence, part) >= ($3, $4) ORDER BY sequence, part LIMIT $5",
        tx.tenant(),
        scope,
        sequence,
        part,
        most,
    );
    Ok(passages.fetch_all(&mut **tx).await?)
}
