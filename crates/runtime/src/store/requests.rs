//! Request ids: a repeated write gets what the first call made.
//!
//! Only a write that succeeded leaves a record, in the transaction of the write itself.

use std::{collections::HashMap, time::Duration};

use prost::Message;
use uuid::Uuid;

use super::{Db, Tx};
use crate::{
    Error, Reason, Result,
    background::{Job, rest},
    ids,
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
    /// For a removal that found nothing. It is recorded too, so that a repeat does not remove what has been made since.
    pub const NOTHING: Self = Self { ids: Vec::new(), number: -1 };

    pub fn id(id: Uuid) -> Self {
        Self { ids: vec![id], number: 0 }
    }

    pub fn first_id(&self) -> Result<Uuid> {
        self.ids.first().copied().ok_or_else(|| Error::internal("a request's record has no id"))
    }
}

/// One sending of a write. With no request id it is never a repeat and leaves no record.
#[derive(Clone, Copy)]
pub struct Attempt(Option<Identified>);

#[derive(Clone, Copy)]
struct Identified {
    key: Uuid,
    digest: [u8; 32],
}

impl Attempt {
    /// `redacted` is the request as it will be stored, so that no digest is of a secret.
    pub fn new(rpc: &str, request_id: &str, redacted: &impl Message) -> Result<Self> {
        check_id(request_id)?;
        Ok(Self((!request_id.is_empty()).then(|| Identified {
            key: ids::hashed(&[rpc.as_bytes(), request_id.as_bytes()]),
            digest: blake3::hash(&redacted.encode_to_vec()).into(),
        })))
    }

    /// What an earlier call with this id made. A call that is still running is waited for.
    pub async fn earlier(self, tx: &mut Tx, caller: Uuid) -> Result<Option<Made>> {
        let Some(Identified { key, .. }) = self.0 else { return Ok(None) };
        tx.take_turn(ids::hashed(&[caller.as_bytes(), key.as_bytes()])).await?;
        Ledger::load(tx, [(caller, self)]).await?.earlier(caller, self)
    }

    pub async fn record(self, tx: &mut Tx, caller: Uuid, made: Made) -> Result<()> {
        let mut ledger = Ledger::default();
        ledger.add(caller, self, made);
        ledger.save(tx).await
    }
}

/// The records of many attempts in one transaction. It takes no lock: if another transaction
/// records one of the same ids first, `save` fails and the attempts must be made again.
#[derive(Default)]
pub struct Ledger {
    records: HashMap<(Uuid, Uuid), (Vec<u8>, Made)>,
    added: Vec<(Uuid, Uuid)>,
}

impl Ledger {
    pub async fn load(tx: &mut Tx, attempts: impl IntoIterator<Item = (Uuid, Attempt)>) -> Result<Self> {
        let (callers, keys): (Vec<_>, Vec<_>) =
            attempts.into_iter().filter_map(|(caller, attempt)| Some((caller, attempt.0?.key))).unzip();
        if keys.is_empty() {
            return Ok(Self::default());
        }
        let rows = sqlx::query!(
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

    pub async fn save(mut self, tx: &mut Tx) -> Result<()> {
        if self.added.is_empty() {
            return Ok(());
        }
        // One order for all writers, so that two cannot each wait for the other's record.
        self.added.sort_unstable();
        let (callers, keys): (Vec<_>, Vec<_>) = self.added.iter().copied().unzip();
        let (mut digests, mut numbers, mut lists) = (Vec::new(), Vec::new(), Vec::new());
        for (digest, made) in self.added.iter().filter_map(|key| self.records.remove(key)) {
            digests.push(digest);
            numbers.push(made.number);
            lists.push(super::list(made.ids));
        }
        let saved = sqlx::query!(
            "INSERT INTO requests (caller_id, key, digest, made_ids, made_number, expire_time)
             SELECT caller_id, key, digest, list::uuid[], number, now() + make_interval(secs => $6)
             FROM unnest($1::uuid[], $2::uuid[], $3::bytea[], $4::text[], $5::bigint[])
                  AS new (caller_id, key, digest, list, number)
             ON CONFLICT DO NOTHING",
            &callers,
            &keys,
            &digests,
            &lists,
            &numbers,
            tx.request_id_lifetime.as_secs_f64(),
        );
        if saved.execute(&mut **tx).await?.rows_affected() < keys.len() as u64 {
            let remedy = "this request_id came at the same time with other content; give each new request a new id";
            return Err(Error::new(Reason::RequestIdReused, remedy));
        }
        Ok(())
    }
}

/// Removes records once they expire. Until it has, they still answer repeats.
pub(crate) struct Expiry(pub Db);

impl Job for Expiry {
    const NAME: &'static str = "request expiry";

    async fn round(&mut self) -> Result<()> {
        const BATCH: i32 = 5000;
        let removed = sqlx::query_scalar!(r#"SELECT remove_expired_requests($1) AS "removed!""#, BATCH);
        if removed.fetch_one(self.0.without_tenant()).await? < BATCH.into() {
            rest(self.0.request_id_lifetime.min(Duration::from_secs(60))).await?;
        }
        Ok(())
    }
}
