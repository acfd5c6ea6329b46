//! A connection that is borrowed from the pool. Every wait on it has a timeout.

use std::{
    fmt, io,
    sync::Arc,
    task::{Poll, ready},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{BoxFuture, ready},
    stream::{self, BoxStream},
};
use sqlx::{
    AssertSqlSafe, Connection as _, Describe, Either, Error, Execute, Executor, Postgres, SqlStr,
    postgres::{PgQueryResult, PgRow, PgStatement, PgTypeInfo},
};
use tokio::{sync::OwnedSemaphorePermit, time::sleep};
use tokio_util::sync::CancellationToken;

use super::pool::{Open, Pool};
use crate::background::waiting;

/// How long after a statement's own timeout we wait for the server to report that timeout.
const SLACK: Duration = Duration::from_secs(5);
/// How long a connection may take to answer once it is retired.
const LAST_CHANCE: Duration = Duration::from_secs(3);

pub(super) type Results<'a> = BoxStream<'a, Result<Either<PgQueryResult, PgRow>, Error>>;

/// A pooled connection. Dropping it rolls back any open transaction, and then returns it to the pool.
pub struct Connection {
    /// `None` only while it is being dropped.
    lent: Option<Lent>,
}

struct Lent {
    pool: Arc<Pool>,
    open: Open,
    permit: OwnedSemaphorePermit,
    /// How long to wait for the server's next result.
    patience: Duration,
    state: State,
    in_transaction: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Ready,
    /// A statement's results have not been read to their end.
    Busy,
    Silent,
}

impl Connection {
    pub(super) fn new(pool: Arc<Pool>, open: Open, permit: OwnedSemaphorePermit) -> Self {
        Self { lent: Some(Lent { pool, open, permit, patience: SLACK, state: State::Ready, in_transaction: false }) }
    }

    fn lent(&mut self) -> &mut Lent {
        self.lent.as_mut().expect("it is lent until it is dropped")
    }

    /// Sets the client-side timeout for later statements, given that each may run for `limit` on the server.
    pub(super) fn allow(&mut self, limit: Duration) {
        self.lent().patience = limit + SLACK;
    }

    /// Starts a transaction. `statement` must start with BEGIN, and must contain no text from a request.
    pub(super) async fn begin(&mut self, statement: String) -> Result<(), Error> {
        self.allow(SLACK);
        self.lent().in_transaction = true;
        self.execute(AssertSqlSafe(statement)).await.map(drop)
    }

    pub(super) async fn commit(&mut self) -> Result<(), Error> {
        self.execute("COMMIT").await?;
        self.lent().in_transaction = false;
        Ok(())
    }

    pub(super) async fn test(&mut self, patience: Duration) -> Result<(), Error> {
        self.lent().patience = patience;
        self.lent().ping().await
    }

    /// Closes the connection, and returns its pool permit for use by a replacement.
    pub(super) fn discard(mut self) -> OwnedSemaphorePermit {
        self.lent.take().expect("it is lent until it is dropped").permit
    }
}

impl Lent {
    fn run<'e, 'q: 'e>(&'e mut self, query: impl 'q + Execute<'q, Postgres>) -> Results<'e> {
        watch(self.open.raw.fetch_many(query), &self.open.retired, self.patience, &mut self.state)
    }

    /// Pings the server, after reading what is left of any earlier statement's results.
    async fn ping(&mut self) -> Result<(), Error> {
        let pong = self.open.raw.ping().into_stream().map_ok(|()| Either::Left(PgQueryResult::default())).boxed();
        drain(watch(pong, &self.open.retired, self.patience, &mut self.state)).await
    }

    /// Rolls back or finishes reading, and then returns the connection to the pool. The permit is held while an
    /// abandoned statement is still running, so that callers who give up cannot pile statements up at the server.
    async fn tidy(mut self) {
        let tidied = if self.in_transaction { drain(self.run("ROLLBACK")).await } else { self.ping().await };
        if tidied.is_ok() {
            self.pool.put_back(self.open);
        }
    }
}

async fn drain(results: Results<'_>) -> Result<(), Error> {
    results.try_for_each(|_| ready(Ok(()))).await
}

/// Wraps `results` so that it ends with a timeout error if the server is silent for too long.
fn watch<'e>(
    mut results: Results<'e>,
    retired: &'e CancellationToken,
    patience: Duration,
    state: &'e mut State,
) -> Results<'e> {
    let silent = || Err(Error::Io(io::ErrorKind::TimedOut.into()));
    if *state == State::Silent {
        return stream::iter([silent()]).boxed();
    }
    *state = State::Busy;
    let mut alarm = None;
    let watched = stream::poll_fn(move |context| {
        if *state == State::Silent {
            return Poll::Ready(None);
        }
        if let Poll::Ready(result) = results.poll_next_unpin(context) {
            (alarm, *state) = (None, if result.is_none() { State::Ready } else { State::Busy });
            return Poll::Ready(result);
        }
        ready!(alarm.get_or_insert_with(|| silence(retired, patience).boxed()).poll_unpin(context));
        *state = State::Silent;
        Poll::Ready(Some(silent()))
    });
    watched.boxed()
}

async fn silence(retired: &CancellationToken, patience: Duration) {
    let _wait = waiting(patience);
    tokio::select! {
        () = sleep(patience) => {}
        () = retired.cancelled().then(|()| sleep(LAST_CHANCE)) => {}
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(lent) = self.lent.take() else { return };
        match lent.state {
            State::Silent => {}
            State::Ready if !lent.in_transaction => lent.pool.put_back(lent.open),
            State::Ready | State::Busy => drop(tokio::spawn(lent.tidy())),
        }
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Connection")
    }
}

/// Returns the first row. It reads all the results, so that the connection is ready for the next statement.
pub(super) fn first_row(results: Results<'_>) -> BoxFuture<'_, Result<Option<PgRow>, Error>> {
    results.try_fold(None, |first: Option<PgRow>, result| ready(Ok(first.or(result.right())))).boxed()
}

/// Returns the error for `prepare` and `describe`. Only sqlx's macros call those, on connections of their own.
pub(super) fn unsupported<'e, T: Send + 'e>() -> BoxFuture<'e, Result<T, Error>> {
    ready(Err(Error::InvalidArgument("a pooled connection only runs statements".into()))).boxed()
}

impl<'c> Executor<'c> for &'c mut Connection {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E: 'q + Execute<'q, Postgres>>(self, query: E) -> Results<'e>
    where
        'c: 'e,
    {
        self.lent().run(query)
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, Result<Option<PgRow>, Error>>
    where
        'c: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        first_row(self.fetch_many(query))
    }

    fn prepare_with<'e>(self, _: SqlStr, _: &'e [PgTypeInfo]) -> BoxFuture<'e, Result<PgStatement, Error>>
    where
        'c: 'e,
    {
        unsupported()
    }

    fn describe<'e>(self, _: SqlStr) -> BoxFuture<'e, Result<Describe<Postgres>, Error>>
    where
        'c: 'e,
    {
        unsupported()
    }
}
