//! Notices that the database is lost, and retires the pool's connections when it is back.
//!
//! The probe has its own connection, so that a busy pool is not mistaken for a lost database. If a failover breaks that
//! connection, it has broken the pool's too.

use std::{pin::pin, time::Duration};

use sqlx::PgConnection;
use tokio::{sync::watch, time::timeout};

use super::{Db, connect::check_writable};
use crate::{
    Result,
    background::{Job, rest, waiting},
};

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Probe {
    db: Db,
    is_writable: watch::Sender<bool>,
    own: Option<PgConnection>,
}

impl Probe {
    pub fn new(db: Db, is_writable: watch::Sender<bool>) -> Self {
        Self { db, is_writable, own: None }
    }

    /// Returns a connection that has just answered.
    async fn look(&mut self) -> sqlx::Result<PgConnection> {
        let server = self.db.pool.server.current();
        if let Some(mut own) = self.own.take() {
            let answer = {
                let mut asked = pin!(check_writable(&mut own));
                match timeout(PATIENCE, &mut asked).await {
                    Ok(answer) => answer,
                    Err(_) => {
                        self.report(false);
                        // Race the old connection against a new one. A server that is merely slow answers on the old
                        // connection first, so if the new one wins, the old ones are taken to be broken.
                        tokio::select! {
                            biased;
                            answer = asked => answer,
                            new = server.connect_to_write() => return new.inspect(|_| self.retire()),
                        }
                    }
                }
            };
            if answer.is_ok() {
                return Ok(own);
            }
            // Stop using the old server: it may now be a standby, which could still show revoked access.
            self.retire();
            self.report(false);
        }
        let new = server.connect_to_write().await?;
        if !*self.is_writable.borrow() {
            self.retire();
        }
        Ok(new)
    }

    fn retire(&self) {
        tracing::warn!("the database was lost, so its connections are being replaced");
        self.db.pool.retire();
    }

    fn report(&self, is_writable: bool) {
        self.is_writable.send_if_modified(|was| std::mem::replace(was, is_writable) != is_writable);
    }
}

impl Job for Probe {
    const NAME: &'static str = "database probe";

    async fn round(&mut self) -> Result<()> {
        let wait = waiting(PATIENCE + super::connect::LOGIN_PATIENCE * 2);
        self.own = self.look().await.ok();
        drop(wait);
        self.report(self.own.is_some());
        rest(if self.own.is_some() { BETWEEN_LOOKS } else { BETWEEN_LOOKS / 4 }).await
    }
}
