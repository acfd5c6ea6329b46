//! Keeps an OAuth client's access token fresh. When calls on any number of replicas find the token stale, only one of
//! them asks for a new token, and no call uses the new token until it is stored.

use std::time::Duration;

use chrono::Utc;
use custody_proto::date_time;
use custody_runtime::{Error, Result, background::Task, store::sql};

use super::{Ask, Client, Lease, Refused, Secret, Stored, lapsed, needed, revocation, text};
use crate::{
    Broker,
    application::{self, Application},
};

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
            None => {
                let client = Client { secret: self.secret.clone(), application: None };
                client.exchange(broker, Ask::Renewal).await?.map_err(needed)?
            }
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
    let Some(mut lease) = Lease::try_take(&broker, &stored).await? else { return Ok(None) };
    let renewal = async {
        if lease.is_lapsed {
            return Err(lapsed());
        }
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
        let renewed = exchange(&broker, &stored, latest, &mut lease).await?;
        crate::counters::TOKEN_RENEWALS.add(1);
        if store(&broker, &stored, &renewed, version + 1, &mut lease).await? {
            return Ok(Some(renewed));
        }
        if is_forgotten(&broker, &stored).await? {
            revocation::revoke(&broker, stored.tenant, renewed).await?;
        }
        Ok(None)
    };
    let outcome = renewal.await;
    lease.release().await;
    outcome
}

async fn exchange(broker: &Broker, stored: &Stored, secret: Secret, lease: &mut Lease<'_>) -> Result<Secret> {
    let can_refresh = secret.open()?.can_refresh();
    let application_id = secret.open()?.connection.map(|connection| connection.application()).transpose()?;
    let mut client = Client { secret, application: None };
    if let Some(id) = application_id {
        // Without a refresh token, the request would be for the application's own identity.
        if !can_refresh {
            return Err(needed("the access token is no longer accepted, and the issuer gave no refresh token"));
        }
        let secret = application::secret(broker, stored.tenant, id).await?;
        client.application = Some(secret.ok_or_else(application::secret_lost)?);
    }
    let refusal = match client.exchange(broker, Ask::Renewal).await? {
        Ok(renewed) => return Ok(renewed),
        Err(refusal) => refusal,
    };
    lease.is_lapsed = refusal.of == Refused::Grant && can_refresh;
    if let Some(id) = application_id.filter(|_| refusal.of == Refused::Client) {
        let application = Application::find(&mut broker.db.begin(stored.tenant).await?, id).await?;
        application.map_or(Ok(()), |application| application.needs_administrator(&refusal))?;
        lease.is_lapsed = true;
    }
    Err(needed(refusal))
}

/// Returns false if the secret has changed since `version`, or is gone.
async fn store(broker: &Broker, stored: &Stored, secret: &Secret, version: u64, lease: &mut Lease<'_>) -> Result<bool> {
    for _ in 1..STORE_TRIES {
        if let Ok(written) = broker.secrets.update(stored, secret, version).await {
            return Ok(written);
        }
        lease.extend().await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    broker.secrets.update(stored, secret, version).await
}

async fn is_forgotten(broker: &Broker, stored: &Stored) -> Result<bool> {
    let found = sql::query!(
        "SELECT id FROM credential_broker.credentials WHERE tenant_id = $1 AND id = $2",
        stored.tenant,
        stored.row
    );
    Ok(found.fetch_optional(&mut *broker.db.begin(stored.tenant).await?).await?.is_none())
}
