//! The pool of connections.
//!
//! sqlx's own pool waits without a deadline on a connection that has gone silent, and cannot give up its connections
//! after a failover. Here all the connections of one generation can be retired together.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use custody_tls::Reloading;
use opentelemetry::KeyValue;
use sqlx::{Connection as _, PgConnection};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{CONNECTION_PATIENCE, connect::Server, connection::Connection};
use crate::{background::waiting, observe::metrics};

const LIFETIME: Duration = Duration::from_secs(30 * 60);
const IDLE_LIFETIME: Duration = Duration::from_secs(10 * 60);
/// A connection that was used this recently is lent without a test, which saves a round trip.
const FRESH: Duration = Duration::from_secs(1);
const TEST_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Pool {
    pub server: Reloading<Server>,
    size: usize,
    permits: Arc<Semaphore>,
    /// The idle connections, as a stack: the most recently used is lent next.
    idle: Mutex<Vec<Open>>,
    generation: Mutex<CancellationToken>,
}

pub(super) struct Open {
    pub raw: PgConnection,
    /// Cancelled when its generation is retired.
    pub retired: CancellationToken,
    opened: Instant,
    used: Instant,
}

impl Open {
    fn is_spent(&self) -> bool {
        self.retired.is_cancelled() || self.opened.elapsed() > LIFETIME || self.used.elapsed() > IDLE_LIFETIME
    }
}

impl Pool {
    pub fn new(server: Reloading<Server>, size: usize) -> Arc<Self> {
        let permits = Arc::new(Semaphore::new(size));
        let pool = Arc::new(Self { server, size, permits, idle: Mutex::default(), generation: Mutex::default() });
        metrics::gauge("custody.db.connections.limit", "", move || [(None, size as f64)]);
        let watched = pool.clone();
        metrics::gauge("custody.db.connections", "", move || {
            [("used", watched.size - watched.permits.available_permits()), ("idle", watched.idle().len())]
                .map(|(state, count)| (Some(KeyValue::new("state", state)), count as f64))
        });
        pool
    }

    pub async fn lend(self: &Arc<Self>) -> sqlx::Result<Connection> {
        let _wait = waiting(CONNECTION_PATIENCE);
        let deadline = Instant::now() + CONNECTION_PATIENCE;
        let lend = async {
            let mut permit = self.permits.clone().acquire_owned().await.map_err(|_| sqlx::Error::PoolClosed)?;
            if let Some(open) = self.take_idle() {
                let is_fresh = open.used.elapsed() < FRESH;
                let mut connection = Connection::new(self.clone(), open, permit);
                if is_fresh || connection.test(TEST_PATIENCE).await.is_ok() {
                    return Ok(connection);
                }
                permit = connection.discard();
            }
            // Connect in a separate task, so that a slow login still adds to the pool if the caller gives up.
            tokio::spawn(self.clone().open(permit, deadline)).await.map_err(io::Error::other)?
        };
        timeout_at(deadline, lend).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
    }

    async fn open(self: Arc<Self>, permit: OwnedSemaphorePermit, deadline: Instant) -> sqlx::Result<Connection> {
        let mut pause = Duration::from_millis(10);
        loop {
            let retired = self.generation().clone();
            match self.server.current().connect_to_write().await {
                Ok(raw) => {
                    let open = Open { raw, retired, opened: Instant::now(), used: Instant::now() };
                    return Ok(Connection::new(self, open, permit));
                }
                Err(error) if is_starting(&error) && Instant::now() + pause < deadline => {}
                Err(error) => return Err(error),
            }
            tokio::time::sleep(pause).await;
            pause = FRESH.min(pause * 2);
        }
    }

    fn take_idle(&self) -> Option<Open> {
        let mut idle = self.idle();
        idle.extract_if(.., |open| open.is_spent()).for_each(close);
        idle.pop()
    }

    /// Returns a connection to the pool. It must have no statement in progress and no open transaction.
    pub fn put_back(&self, mut open: Open) {
        // Shrink the buffers, or each connection would keep room for the largest statement and row that it has carried.
        open.raw.shrink_buffers();
        self.idle().push(Open { used: Instant::now(), ..open });
    }

    /// Retires every open connection. None is lent again, and one that is in use gets only a short time to answer.
    pub fn retire(&self) {
        std::mem::take(&mut *self.generation()).cancel();
        self.idle().drain(..).for_each(close);
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Open>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn generation(&self) -> MutexGuard<'_, CancellationToken> {
        self.generation.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn close(open: Open) {
    tokio::spawn(timeout(TEST_PATIENCE, open.raw.close()));
}

/// Returns whether a login is worth retrying: the server is not listening yet, is starting up, or has no connection
/// free.
fn is_starting(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(error) => error.kind() == io::ErrorKind::ConnectionRefused,
        sqlx::Error::Database(error) => error.is_transient_in_connect_phase(),
        _ => false,
    }
}
