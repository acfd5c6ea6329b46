//! Keeps an OAuth client's access token fresh. When calls on any number of replicas find the token stale, only one of
//! them asks for a new token, and no call uses the new token until it is stored.

use std::time::Duration;

use chrono::{DateTime, Utc};
use custody_proto::date_time;
use custody_runtime::{Error, Reason, Result, background::Task, store::sql};

use super::{Secret, Stored, needed, oauth, text};
use crate::Broker;

const LEASE: Duration = oauth::PATIENCE.saturating_mul(2);
/// How often to try storing renewed tokens, a second apart. A rotated refresh token exists nowhere else, so it is not
/// given up lightly.
const STORE_TRIES: usize = 3600;

/// The secret of one call.
#[derive(Clone)]
pub struct InHand {
    pub secret: Secret,
    /// Where the secret is kept, or `None` if the member entered it for this call.
    pub stored: Option<Stored>,
}

impl InHand {
    pub async fn get(broker: &Broker, stored: Stored) -> Result<Self> {
        Ok(Self { secret: broker.secrets.get(&stored).await?, stored: Some(stored) })
    }

    pub fn is_stale(&self) -> Result<bool> {
        is_stale(&self.secret)
    }

    /// Replaces the access token with a fresh one.
    pub async fn renew(&mut self, broker: &Broker) -> Result<()> {
        self.secret = match &self.stored {
            None => oauth::exchange(broker, &self.secret).await?,
            Some(stored) => loop {
                // The renewal runs as a task, so that it finishes even if the caller hangs up.
                let attempt = Task::start(try_renewal(broker.clone(), stored.clone(), self.secret.clone()));
                match attempt.result().await? {
                    Some(renewed) => break renewed,
                    None => tokio::time::sleep(Duration::from_millis(50)).await,
                }
            },
        };
        if self.secret.open()?.token() == Some("") {
            return Err(needed("the token endpoint gave no access token of the kind that `dpop` asks for"));
        }
        Ok(())
    }
}

fn is_stale(secret: &Secret) -> Result<bool> {
    Ok(secret.open()?.oauth().is_some_and(|client| {
        let expiry = client.access_expire_time.and_then(date_time);
        text(&client.access_token).is_empty() || expiry.is_none_or(|expiry| expiry <= Utc::now())
    }))
}

/// Renews a stored secret, or returns what another call has renewed. Returns `None` while another call holds the lease,
/// or while Vault has yet to show the latest version.
async fn try_renewal(broker: Broker, stored: Stored, old: Secret) -> Result<Option<Secret>> {
    let supersedes =
        |latest: &Secret| Ok::<_, Error>(!is_stale(latest)? && latest.open()?.token() != old.open()?.token());
    let (latest, _) = broker.secrets.latest(&stored).await?;
    if supersedes(&latest)? {
        return Ok(Some(latest));
    }
    let Some(mut lease) = move_lease(&broker, &stored, None, LEASE).await? else { return Ok(None) };
    let renewal = async {
        let (latest, version) = broker.secrets.latest(&stored).await?;
        if supersedes(&latest)? {
            return Ok(Some(latest));
        }
        // A Vault standby node can answer a read with an old version, whose refresh token is spent. So the secret is
        // first written back unchanged: only the active node accepts writes, and it accepts this one only if `version`
        // is the latest.
        if !broker.secrets.update(&stored, &latest, version).await? {
            return Ok(None);
        }
        let renewed = oauth::exchange(&broker, &latest).await?;
        let version = version + 1;
        crate::counters::TOKEN_RENEWALS.add(1);
        for _ in 1..STORE_TRIES {
            if let Ok(written) = broker.secrets.update(&stored, &renewed, version).await {
                return Ok(written.then_some(renewed));
            }
            lease = move_lease(&broker, &stored, Some(lease), LEASE).await.ok().flatten().unwrap_or(lease);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Ok(broker.secrets.update(&stored, &renewed, version).await?.then_some(renewed))
    };
    let outcome = renewal.await;
    // If this fails, the lease lapses.
    drop(move_lease(&broker, &stored, Some(lease), Duration::ZERO).await);
    outcome
}

/// Takes or extends the lease on renewing a secret, if it is free or is `ours`. Returns its new end, which also
/// identifies its holder.
async fn move_lease(
    broker: &Broker,
    stored: &Stored,
    ours: Option<DateTime<Utc>>,
    length: Duration,
) -> Result<Option<DateTime<Utc>>> {
    let mut tx = broker.db.begin(stored.tenant).await?;
    let moved = sql::query_scalar!(
        r#"UPDATE credential_broker.credentials SET renewal_time = clock_timestamp() + make_interval(secs => $5)
           WHERE tenant_id = $1 AND id = $2 AND secret_id = $3
             AND (renewal_time IS NULL OR renewal_time <= clock_timestamp() OR renewal_time = $4)
           RETURNING renewal_time AS "renewal_time!""#,
        stored.tenant,
        stored.row,
        stored.id,
        ours,
        length.as_secs_f64(),
    );
    let moved = moved.fetch_optional(&mut *tx).await?;
    if moved.is_none() && !stored.is_named(&mut tx).await? {
        return Err(replaced());
    }
    tx.commit().await.map(|()| moved)
}

pub fn replaced() -> Error {
    Error::new(
        Reason::CredentialReplaced,
        "the credential was replaced or forgotten just now, so nothing was sent; call again",
    )
}
