//! Where the secrets of credentials, applications and bindings are kept: in Vault, or else in one replica's memory.
//!
//! A secret is stored under a new id before any database row refers to it, and is removed only once no row does. Before
//! the secret is stored, a delayed removal is queued, which does nothing if a row refers to the secret by then. So no
//! failure loses a secret or leaves one behind.

use std::{
    collections::HashMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use custody_runtime::{
    Error, Reason, Result,
    call::deadline,
    input::ids::TenantId,
    store::{Db, Tx},
};
use tokio::time::Instant;
use uuid::Uuid;

use super::{Secret, Vault, needed, removal};
use crate::replica::Replica;

/// How long a cached copy of a secret from Vault is used. It is also how long a newly stored secret is kept while no
/// database row refers to it.
pub(super) const GRACE: Duration = Duration::from_secs(60);
/// How long a read waits for a lagging Vault standby node to return a secret that a database row refers to.
const STANDBY_PATIENCE: Duration = Duration::from_secs(5);
const MOST_COPIES: usize = 512;

/// Says where a secret is kept. It holds nothing of the secret itself.
#[derive(Clone)]
pub struct Stored {
    pub tenant: TenantId,
    /// The id of the credential, the application or the binding that the secret belongs to.
    pub row: Uuid,
    pub id: Uuid,
    /// The replica in whose memory the secret is, or `None` if it is in Vault.
    pub replica: Option<Replica>,
}

pub struct Keeper {
    pub(super) db: Db,
    vault: Option<Vault>,
    held: Mutex<HashMap<Uuid, Held>>,
}

pub(super) struct Held {
    pub stored: Stored,
    secret: Secret,
    /// The secret's version in Vault.
    version: u64,
    pub since: Instant,
}

impl Keeper {
    pub fn new(db: Db, vault: Option<Vault>) -> Self {
        Self { db, vault, held: Mutex::default() }
    }

    pub fn vault(&self) -> Result<&Vault> {
        self.vault.as_ref().ok_or_else(|| {
            let remedy = "the broker has no Vault to keep secrets in; enter one for each call, or have an operator set \
                          service.vault.url (`custody up --with vault` does so for a local fleet)";
            Error::new(Reason::VaultRequired, remedy)
        })
    }

    /// Stores `secret`, and then calls `commit` to write the database row that refers to it. `commit` also returns any
    /// secret that is now unused, and `put` removes that one. The unused secret is either the old one, which `commit`
    /// replaced and passed to [`Keeper::discard`], or the new one if the request was a repeat.
    pub async fn put<T, F: Future<Output = Result<(T, Option<Stored>)>>>(
        &self,
        stored: Stored,
        secret: Secret,
        commit: impl FnOnce(Stored) -> F,
    ) -> Result<T> {
        let work = async {
            if stored.replica.is_some() {
                self.hold(&stored, secret, 0);
            } else {
                let vault = self.vault()?;
                let mut tx = self.db.begin(stored.tenant).await?;
                removal::queue(&mut tx, &stored, GRACE, false).await?;
                tx.commit().await?;
                vault.create(&stored, &secret).await?;
            }
            commit(stored).await
        };
        let (made, unused) = deadline::until(deadline::current().min(Instant::now() + GRACE / 2), work).await?;
        self.remove_soon(unused).await;
        Ok(made)
    }

    /// Queues a secret's removal, and returns the secret. Call it in the transaction that removes the last reference to
    /// that secret.
    pub async fn discard(tx: &mut Tx, stored: Option<Stored>) -> Result<Option<Stored>> {
        if let Some(stored) = stored.as_ref().filter(|stored| stored.replica.is_none()) {
            removal::queue(tx, stored, Duration::ZERO, false).await?;
        }
        Ok(stored)
    }

    /// Queues the revocation of a connection's tokens, and then the removal of its secret.
    pub async fn discard_connection(tx: &mut Tx, stored: &Stored, delay: Duration) -> Result<()> {
        removal::queue(tx, stored, delay, true).await
    }

    /// Tries to remove a discarded secret at once, after its transaction has committed. If that fails, the queued
    /// removal does it.
    pub async fn remove_soon(&self, stored: Option<Stored>) {
        if let Some(stored) = stored {
            drop(tokio::time::timeout(Duration::from_secs(2), self.remove(&stored)).await);
        }
    }

    pub async fn remove(&self, stored: &Stored) -> Result<()> {
        self.held().remove(&stored.id);
        if stored.replica.is_some() { Ok(()) } else { self.vault()?.remove(stored).await }
    }

    /// Returns a secret, from memory if it can. The caller must have just read the row that names it.
    pub async fn get(&self, stored: &Stored) -> Result<Secret> {
        match self.in_memory(stored) {
            Some(secret) => Ok(secret),
            None => Ok(self.latest(stored).await?.0),
        }
    }

    /// Returns a secret's latest value and its version, without relying on a copy from Vault. An OAuth client's secret
    /// changes as its tokens do.
    pub async fn latest(&self, stored: &Stored) -> Result<(Secret, u64)> {
        if stored.replica.is_some() {
            return Ok((self.in_memory(stored).ok_or_else(lost)?, 0));
        }
        let started = Instant::now();
        let mut pause = Duration::from_millis(50);
        let (secret, version) = loop {
            match self.vault()?.read(stored).await? {
                Some(found) => break found,
                None if !self.is_named(stored).await? => return Err(super::replaced()),
                None if started.elapsed() < STANDBY_PATIENCE => {}
                None => return Err(needed("the secret is no longer in Vault")),
            }
            tokio::time::sleep(pause).await;
            pause = Duration::from_secs(1).min(pause * 2);
        };
        // A Vault standby node can return an older version than this replica has already seen.
        if let Some(later) = self.held().get(&stored.id).filter(|held| held.version > version) {
            return Ok((later.secret.clone(), later.version));
        }
        self.hold(stored, secret.clone(), version);
        Ok((secret, version))
    }

    pub(super) async fn is_named(&self, stored: &Stored) -> Result<bool> {
        stored.is_named(&mut self.db.begin(stored.tenant).await?).await
    }

    /// Replaces a secret's value. Returns false if it has changed since `version`, or is gone.
    pub(super) async fn update(&self, stored: &Stored, secret: &Secret, version: u64) -> Result<bool> {
        let written = stored.replica.is_some() || self.vault()?.write(stored, secret, version).await?;
        if written && let Some(held) = self.held().get_mut(&stored.id) {
            (held.secret, held.version) = (secret.clone(), version + 1);
        }
        Ok(written)
    }

    fn in_memory(&self, stored: &Stored) -> Option<Secret> {
        self.held().get(&stored.id).filter(|held| held.stored.tenant == stored.tenant).map(|held| held.secret.clone())
    }

    fn hold(&self, stored: &Stored, secret: Secret, version: u64) {
        let mut held = self.held();
        if stored.replica.is_some() || held.len() < MOST_COPIES || held.contains_key(&stored.id) {
            held.insert(stored.id, Held { stored: stored.clone(), secret, version, since: Instant::now() });
        }
    }

    pub(super) fn held(&self) -> MutexGuard<'_, HashMap<Uuid, Held>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stored {
    /// Returns the replica that a call must be forwarded to, or `None` if this replica can get the secret.
    pub fn elsewhere(&self, own: &Replica) -> Option<&Replica> {
        self.replica.as_ref().filter(|holder| *holder != own)
    }
}

pub fn lost() -> Error {
    let remedy =
        "the binding's secret was only in the memory of a replica that has stopped; have an operator put it again";
    Error::new(Reason::CredentialNeeded, remedy)
}
