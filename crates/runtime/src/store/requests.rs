//! Request ids: a repeated write gets what the first call made.
//!
//! Only a write that succeeded leaves a record, in the transaction of the write itself.

use std::{collections::HashMap, time::Duration};

use custody_proto::Repeatable;
use prost::Message;
use uuid::Uuid;

use super::{Db, Tx};
use crate::{
    Error, Reason, Result,
    background::{Job, rest},
    input::ids,
    record::audit::Event,
    store::sql,
};

const ID_BYTES: usize = 128;

pub fn check_id(request_id: &str) -> Result<()> {
    if request_id.len() > ID_BYTES {
        return Err(Error::invalid("request_id", format!("must be at most {ID_BYTES} bytes; use a UUID")));
    }
    Ok(())
}

pub fn reused() -> Error {
    Error::new(
        Reason::RequestIdReused,
        "this request_id came earlier with other content; give each new request a new id",
    )
}

/// What a write made, from which its response can be built again.
#[derive(Clone, Debug, Default)]
pub struct Made {
    pub ids: Vec<Uuid>,
    pub number: i64,
}

impl Made {
    /// The result of a removal that found nothing. It is recorded too, so that a repeat does not remove something
    /// newer.
    pub const NOTHING: Self = Self { ids: Vec::new(), number: -1 };

    pub fn id(id: impl Into<Uuid>) -> Self {
        Self { ids: vec![id.into()], number: 0 }
    }

    pub fn number(number: i64) -> Self {
        Self { ids: Vec::new(), number }
    }

    pub fn first_id(&self) -> Result<Uuid> {
        self.ids.first().copied().ok_or_else(|| Error::internal("a request's record has no id"))
    }
}

/// The result of a write's work: what it made, and the events that say so in the trail.
#[derive(Default)]
#[must_use]
pub struct Done {
    made: Made,
    events: Vec<Event>,
}

impl Done {
    /// Takes one event, an `Option` of one, or several.
    pub fn with(events: impl IntoIterator<Item = Event>) -> Self {
        Self { made: Made::default(), events: Vec::from_iter(events) }
    }

    pub fn and(mut self, event: Event) -> Self {
        self.events.push(event);
        self
    }

    pub fn made(self, made: Made) -> Self {
        Self { made, ..self }
    }
}

impl From<Made> for Done {
    fn from(made: Made) -> Self {
        Self::default().made(made)
    }
}

/// One sending of a write. If it has no request id, it is never a repeat and leaves no record.
#[derive(Clone, Copy)]
pub struct Attempt(Option<Identified>);

#[derive(Clone, Copy)]
struct Identified {
    key: Uuid,
    digest: [u8; 32],
}

impl Attempt {
    /// Makes the attempt for a request. Its text must be redacted already, so that no digest of a secret is stored.
    pub fn of<R: Repeatable>(redacted: &R) -> Result<Self> {
        Self::new(R::RPC, redacted.request_id(), redacted)
    }

    /// Makes an attempt whose content is something other than the RPC's request. That too must be redacted already.
    pub fn new(rpc: &str, request_id: &str, redacted: &impl Message) -> Result<Self> {
        check_id(request_id)?;
        Ok(Self((!request_id.is_empty()).then(|| Identified {
            key: ids::hashed(&[rpc.as_bytes(), request_id.as_bytes()]),
            digest: blake3::hash(&redacted.encode_to_vec()).into(),
        })))
    }

    /// Does a write once, however often its request is sent, and returns what it made.
    ///
    /// The first time, it runs `work`, records its events and the request, and commits. A repeat runs nothing, commits
    /// nothing, and returns what the first call made. `caller` is the member or the workload that chose the request id.
    pub async fn once<E: From<Error>>(
        self,
        tx: Tx,
        caller: impl Into<Uuid>,
        work: impl AsyncFnOnce(&mut Tx) -> Result<Done, E>,
    ) -> Result<Made, E> {
        self.once_then(tx, caller, work, async |_, made| Ok(made)).await
    }

    /// Does a write as `once` does, and then has `answer` read the response in the same transaction. `answer` also runs
    /// for a repeat.
    pub async fn once_then<T, E: From<Error>>(
        self,
        mut tx: Tx,
        caller: impl Into<Uuid>,
        work: impl AsyncFnOnce(&mut Tx) -> Result<Done, E>,
        answer: impl AsyncFnOnce(&mut Tx, Made) -> Result<T, E>,
    ) -> Result<T, E> {
        let caller = caller.into();
        if let Some(made) = self.earlier(&mut tx, caller).await? {
            return answer(&mut tx, made).await;
        }
        let made = self.finish(work(&mut tx).await?, &mut tx, caller).await?;
        let answer = answer(&mut tx, made).await?;
        tx.commit().await?;
        Ok(answer)
    }

    pub(crate) async fn finish(self, Done { made, events }: Done, tx: &mut Tx, caller: Uuid) -> Result<Made> {
        if !events.is_empty() {
            Event::record_all(tx, events).await?;
        }
        self.record(tx, caller, made.clone()).await?;
        Ok(made)
    }

    /// Returns what an earlier call with this id made, if there was one. It waits for a call that is still running.
    pub async fn earlier(self, tx: &mut Tx, caller: impl Into<Uuid>) -> Result<Option<Made>> {
        let caller = caller.into();
        let Some(Identified { key, .. }) = self.0 else { return Ok(None) };
        tx.lock(ids::hashed(&[caller.as_bytes(), key.as_bytes()])).await?;
        Records::load(tx, [(caller, self)]).await?.earlier(caller, self)
    }

    /// Records the request. Only a write that `once` cannot express calls this itself.
    pub async fn record(self, tx: &mut Tx, caller: Uuid, made: Made) -> Result<()> {
        let mut records = Records::default();
        records.add(caller, self, made);
        records.save(tx).await
    }
}

/// The records of many attempts in one transaction. It takes no lock: if another transaction
/// records one of the same ids first, `save` fails and the attempts must be made again.
#[derive(Default)]
pub struct Records {
    records: HashMap<(Uuid, Uuid), (Vec<u8>, Made)>,
    added: Vec<(Uuid, Uuid)>,
}

impl Records {
    pub async fn load(tx: &mut Tx, attempts: impl IntoIterator<Item = (Uuid, Attempt)>) -> Result<Self> {
        let (callers, keys): (Vec<_>, Vec<_>) =
            attempts.into_iter().filter_map(|(caller, attempt)| Some((caller, attempt.0?.key))).unzip();
        if keys.is_empty() {
            return Ok(Self::default());
        }
        let rows = sql::query!(
            "SELECT r.caller_id, r.key, r.digest, r.made_ids, r.made_number
             FROM unnest($1::uuid[], $2::uuid[]) AS wanted (caller_id, key),
                  LATERAL (SELECT * FROM requests WHERE caller_id = wanted.caller_id AND key = wanted.key LIMIT 1) r",
            &callers,
            &keys,
        )
        .fetch_all(&mut **tx)
        .await?;
        let records = rows
            .into_iter()
            .map(|row| ((row.caller_id, row.key), (row.digest, Made { ids: row.made_ids, number: row.made_number })));
        Ok(Self { records: records.collect(), added: Vec::new() })
    }

    pub fn earlier(&self, caller: Uuid, attempt: Attempt) -> Result<Option<Made>> {
        let Some(attempt) = attempt.0 else { return Ok(None) };
        match self.records.get(&(caller, attempt.key)) {
            Some((digest, _)) if *digest != attempt.digest => Err(reused()),
            found => Ok(found.map(|(_, made)| made.clone())),
        }
    }

    pub fn add(&mut self, caller: Uuid, attempt: Attempt, made: Made) {
        if let Some(Identified { key, digest }) = attempt.0 {
            self.records.insert((caller, key), (digest.to_vec(), made));
            self.added.push((caller, key));
        }
    }

    pub async fn save(self, tx: &mut Tx) -> Result<()> {
        if self.added.is_empty() {
            return Ok(());
        }
        let Unsaved { callers, keys, digests, lists, numbers, seconds } = self.unsaved_for(tx.request_id_lifetime);
        sql::query!(
            "SELECT record_requests($1, $2, $3, $4, $5, $6)",
            &callers,
            &keys,
            &digests,
            &lists,
            &numbers,
            seconds
        )
        .fetch_one(&mut **tx)
        .await?;
        Ok(())
    }

    /// Returns the added records, for a write that saves them in a statement of its own.
    pub fn unsaved(self, db: &Db) -> Unsaved {
        self.unsaved_for(db.request_id_lifetime)
    }

    fn unsaved_for(mut self, lifetime: Duration) -> Unsaved {
        // Every writer inserts its records sorted, so that two cannot deadlock on each other's.
        self.added.sort_unstable();
        let (callers, keys) = self.added.iter().copied().unzip();
        let records = self.added.iter().filter_map(|key| self.records.remove(key));
        let (digests, lists, numbers) =
            records.map(|(digest, made)| (digest, super::list(made.ids), made.number)).collect();
        Unsaved { callers, keys, digests, lists, numbers, seconds: lifetime.as_secs_f64() }
    }
}

/// The arguments of the SQL function `record_requests`.
pub struct Unsaved {
    pub callers: Vec<Uuid>,
    pub keys: Vec<Uuid>,
    pub digests: Vec<Vec<u8>>,
    pub lists: Vec<String>,
    pub numbers: Vec<i64>,
    pub seconds: f64,
}

/// The job that removes expired records. Until it has removed one, that record still answers repeats.
pub(crate) struct Expiry(pub Db);

impl Job for Expiry {
    const NAME: &'static str = "request expiry";

    async fn round(&mut self) -> Result<()> {
        const BATCH: i32 = 5000;
        let removed = sql::query_scalar!(r#"SELECT remove_expired_requests($1) AS "removed!""#, BATCH);
        if removed.fetch_one(self.0.without_tenant()).await? < BATCH.into() {
            rest(self.0.request_id_lifetime.min(Duration::from_secs(60))).await?;
        }
        Ok(())
    }
}
