//! The permit: evidence that an access decision was made, in a transaction that is still open.

use std::{marker::PhantomData, ops::Deref};

use custody_runtime::{
    Error, Result,
    input::ids::TenantId,
    record::audit::Event,
    store::{
        Db, Tx,
        requests::{Attempt, Done, Made},
    },
};
use uuid::Uuid;

/// The mode of a permit that was decided without locks. It cannot be used for a write.
pub enum Read {}

/// The mode of a permit that holds the locks which a revocation would need.
pub enum Write {}

/// Evidence that the caller may use one resource. Only the `access` module can make one.
///
/// `On` says what the resource is and what the caller's relation to it is, such as `OwnItem`. The permit dereferences
/// to it, and gives no way to change it. Dropping a permit rolls its transaction back.
pub struct Permit<On, Mode> {
    tx: Tx,
    /// The member or the workload to whom the call's request id belongs.
    requester: Uuid,
    on: On,
    mode: PhantomData<Mode>,
}

impl<On, Mode> Permit<On, Mode> {
    pub(super) fn new(tx: Tx, requester: impl Into<Uuid>, on: On) -> Self {
        Self { tx, requester: requester.into(), on, mode: PhantomData }
    }

    /// Takes the permit apart, so that a further decision can go on in its transaction.
    pub(super) fn open(self) -> (Tx, On) {
        (self.tx, self.on)
    }

    pub fn tenant(&self) -> TenantId {
        self.tx.tenant()
    }

    /// Lends the transaction. A borrowed transaction cannot be committed.
    pub fn tx(&mut self) -> &mut Tx {
        &mut self.tx
    }

    /// Lends the transaction together with what was decided.
    pub fn parts(&mut self) -> (&mut Tx, &On) {
        (&mut self.tx, &self.on)
    }

    /// Ends the transaction, and returns what was decided.
    pub fn into_inner(self) -> On {
        self.on
    }
}

impl<On> Permit<On, Read> {
    /// Ends a read that the trail must show, and records its event. The event has a transaction of its own, so that nothing
    /// which was done under this permit is committed.
    pub async fn audit(self, db: &Db, event: Event) -> Result<()> {
        let tenant = self.tenant();
        drop(self.tx);
        let mut tx = db.begin(tenant).await?;
        event.record(&mut tx).await?;
        tx.commit().await
    }
}

impl<On> Permit<On, Write> {
    /// Does a write once, however often its request is sent, and commits it. See [`Attempt::once`].
    pub async fn once(self, attempt: Attempt, work: impl AsyncFnOnce(&mut Tx, &On) -> Result<Done>) -> Result<Made> {
        self.once_then(attempt, work, async |_, _, made| Ok(made)).await
    }

    /// Does a write once, and has `answer` read the response before the commit. See [`Attempt::once_then`].
    pub async fn once_then<T, E: From<Error>>(
        self,
        attempt: Attempt,
        work: impl AsyncFnOnce(&mut Tx, &On) -> Result<Done, E>,
        answer: impl AsyncFnOnce(&mut Tx, &On, Made) -> Result<T, E>,
    ) -> Result<T, E> {
        let Self { tx, requester, on, .. } = self;
        attempt
            .once_then(tx, requester, async |tx| work(tx, &on).await, async |tx, made| answer(tx, &on, made).await)
            .await
    }

    /// Commits a write that has no request id, or whose repeat also changes something.
    pub async fn commit(self) -> Result<()> {
        self.tx.commit().await
    }

    /// Turns this into a read permit. Use it for a read that is allowed only to those who could write.
    pub fn into_read(self) -> Permit<On, Read> {
        Permit::new(self.tx, self.requester, self.on)
    }
}

impl<On, Mode> Deref for Permit<On, Mode> {
    type Target = On;

    fn deref(&self) -> &On {
        &self.on
    }
}

/// The decision about a write that can end its caller's own access, such as leaving a conversation. A repeat of such a
/// request would fail the access check, so it is recognized as a repeat instead of being denied.
pub enum Parting<On> {
    Allowed(Box<Permit<On, Write>>),
    Repeat(Made),
}

impl<On> Parting<On> {
    pub(super) fn allowed(permit: Permit<On, Write>) -> Self {
        Self::Allowed(Box::new(permit))
    }

    /// Does the write, unless this is a repeat, and returns what it made.
    pub async fn once(self, attempt: Attempt, work: impl AsyncFnOnce(&mut Tx, &On) -> Result<Done>) -> Result<Made> {
        match self {
            Self::Allowed(permit) => permit.once(attempt, work).await,
            Self::Repeat(made) => Ok(made),
        }
    }
}
