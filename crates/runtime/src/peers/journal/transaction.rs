//! The transactions that a permit begins. Each lends out its [`Tx`] and never gives it up, so `Tx::commit` is out of reach.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use super::{Allowed, SecondCheck};
use crate::{
    Result,
    store::{
        Tx,
        requests::{Attempt, Done, Made},
    },
};

/// A transaction that cannot commit.
pub struct Reading(Tx);

/// The transaction of a caller's write, after the checks for tombstones and for a later claim have passed. Dropping it
/// rolls it back.
pub struct Writing {
    tx: Tx,
    allowed: Arc<Allowed>,
    second_check: SecondCheck,
}

impl Reading {
    pub(super) fn new(tx: Tx) -> Self {
        Self(tx)
    }
}

impl Writing {
    pub(super) fn new(tx: Tx, allowed: Arc<Allowed>, second_check: SecondCheck) -> Self {
        Self { tx, allowed, second_check }
    }

    /// Commits the write. If the resource's second check with the journal is due now, it makes that first.
    pub async fn commit(self) -> Result<()> {
        if self.second_check == SecondCheck::BeforeCommit {
            self.allowed.confirm().await?;
        }
        self.tx.commit().await
    }

    /// Does the write once, however often its request is sent, and returns what it made. See [`Attempt::once`].
    pub async fn once(self, attempt: Attempt, work: impl AsyncFnOnce(&mut Tx) -> Result<Done>) -> Result<Made> {
        self.once_then(attempt, work, async |_, made| Ok(made)).await
    }

    /// Does the write once, and then has `answer` read the response in the same transaction. `answer` also runs for a repeat.
    pub async fn once_then<T>(
        mut self,
        attempt: Attempt,
        work: impl AsyncFnOnce(&mut Tx) -> Result<Done>,
        answer: impl AsyncFnOnce(&mut Tx, Made) -> Result<T>,
    ) -> Result<T> {
        let member = self.allowed.member;
        if let Some(made) = attempt.earlier(&mut self.tx, member).await? {
            return answer(&mut self.tx, made).await;
        }
        let done = work(&mut self.tx).await?;
        let made = attempt.finish(done, &mut self.tx, member.into()).await?;
        let answer = answer(&mut self.tx, made).await?;
        self.commit().await?;
        Ok(answer)
    }
}

impl Deref for Reading {
    type Target = Tx;

    fn deref(&self) -> &Tx {
        &self.0
    }
}

impl DerefMut for Reading {
    fn deref_mut(&mut self) -> &mut Tx {
        &mut self.0
    }
}

impl Deref for Writing {
    type Target = Tx;

    fn deref(&self) -> &Tx {
        &self.tx
    }
}

impl DerefMut for Writing {
    fn deref_mut(&mut self) -> &mut Tx {
        &mut self.tx
    }
}
