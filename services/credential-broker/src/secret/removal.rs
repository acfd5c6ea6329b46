//! The background jobs that remove secrets from memory and from Vault.

use std::time::Duration;

use custody_runtime::{
    Result,
    background::{Job, rest},
    input::ids,
    store::{
        Tx,
        outbox::{Next, Queue},
        sql,
    },
};
use prost::Message;

use super::{Keeper, Stored, keeper::GRACE};
use crate::Broker;

pub const REMOVALS: Queue<Unused> = Queue::new("vault");

/// A secret that is to be removed from Vault, unless its row names it by then.
#[derive(Message)]
pub struct Unused {
    #[prost(string, tag = "1")]
    row_id: String,
    #[prost(string, tag = "2")]
    secret_id: String,
    /// Whether it is a connection's, whose tokens are revoked first.
    #[prost(bool, tag = "3")]
    revokes: bool,
}

pub(super) async fn queue(tx: &mut Tx, stored: &Stored, delay: Duration, revokes: bool) -> Result<()> {
    let unused = Unused { row_id: stored.row.to_string(), secret_id: stored.id.to_string(), revokes };
    REMOVALS.push_after(tx, delay, [unused]).await
}

/// Wipes the secrets whose time in memory is over. It needs no store, so no outage holds it up.
pub struct Expiry(pub Broker);

impl Job for Expiry {
    const NAME: &'static str = "secret expiry";

    async fn round(&mut self) -> Result<()> {
        self.0.waiting.expire();
        self.0.secrets.held().retain(|_, held| held.stored.replica.is_some() || held.since.elapsed() < GRACE);
        rest(Duration::from_millis(250)).await
    }
}

/// Removes the secrets that no row names.
pub struct Removal(pub Broker);

impl Job for Removal {
    const NAME: &'static str = "secret removal";

    async fn round(&mut self) -> Result<()> {
        let keeper = &self.0.secrets;
        let mut due = Vec::new();
        for held in
            keeper.held().values_mut().filter(|held| held.stored.replica.is_some() && held.since.elapsed() >= GRACE)
        {
            held.since = tokio::time::Instant::now();
            due.push(held.stored.clone());
        }
        for stored in due {
            remove_unless_named(keeper, &stored).await?;
        }
        let Some(claimed) = REMOVALS.next(&keeper.db).await? else { return Ok(()) };
        let remove = async {
            let row = ids::parse("row_id", &claimed.item.row_id)?;
            let id = ids::parse("secret_id", &claimed.item.secret_id)?;
            let stored = Stored { tenant: claimed.tenant, row, id, replica: None };
            if claimed.item.revokes && !keeper.is_named(&stored).await? {
                super::revoke_stored(&self.0, &stored).await?;
            }
            remove_unless_named(keeper, &stored).await?;
            Ok(Next::Done)
        };
        REMOVALS.attempt(&keeper.db, &claimed, remove).await
    }
}

async fn remove_unless_named(keeper: &Keeper, stored: &Stored) -> Result<()> {
    if keeper.is_named(stored).await? { Ok(()) } else { keeper.remove(stored).await }
}

impl Stored {
    /// Whether a credential's, an application's or a binding's row refers to this secret.
    pub async fn is_named(&self, tx: &mut Tx) -> Result<bool> {
        let found = sql::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2 AND secret_id = $3 FOR SHARE)
                   OR EXISTS (SELECT FROM credential_broker.applications WHERE tenant_id = $1 AND id = $2 AND secret_id = $3) AS "found!""#,
            self.tenant,
            self.row,
            self.id,
        );
        Ok(found.fetch_one(&mut **tx).await?)
    }
}
