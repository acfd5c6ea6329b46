//! Revokes a connection's tokens at their issuer (RFC 7009).
//!
//! An issuer that is down must not keep a secret in Vault, or hold up an erasure. So the secret is removed whatever the
//! issuer says, and further tries are made from memory.

use std::time::Duration;

use custody_runtime::{Reason, Result, background::detach, input::ids::TenantId};
use http::StatusCode;
use tokio::sync::Semaphore;

use super::{
    Secret, Stored,
    issuer::{Ask, Client},
};
use crate::{Broker, application};

const PATIENCE: Duration = Duration::from_secs(4);
/// The pauses before each further try, in seconds. They add up to about ten minutes.
const PAUSES: [u64; 6] = [2, 8, 30, 60, 200, 300];
/// Bounds the locked memory that secrets take while they wait for another try.
static WAITING: Semaphore = Semaphore::const_new(256);

#[derive(Clone, Copy, PartialEq)]
pub enum Revocation {
    NotOffered,
    Done,
    Refused,
    Unanswered,
}

/// Revokes the tokens that Vault has for a connection. It fails only if a store cannot be read.
pub async fn revoke_stored(broker: &Broker, stored: &Stored) -> Result<Revocation> {
    let mut outcome = Revocation::NotOffered;
    let mut revoked_version = 0;
    // A renewal that was under way may store new tokens meanwhile.
    loop {
        match broker.secrets.vault()?.read(stored).await {
            Ok(Some((secret, version))) if version > revoked_version => {
                revoked_version = version;
                outcome = revoke(broker, stored.tenant, secret).await?;
            }
            Err(error) if error.reason() != Reason::CredentialNeeded => return Err(error),
            _ => return Ok(outcome),
        }
    }
}

pub async fn revoke(broker: &Broker, tenant: TenantId, secret: Secret) -> Result<Revocation> {
    let Some(connection) = secret.open()?.connection.filter(|connection| !connection.revocation_url.is_empty()) else {
        return Ok(Revocation::NotOffered);
    };
    // Without its application's secret, an issuer may still take the request.
    let application = application::secret(broker, tenant, connection.application()?).await?;
    let client = Client { secret, application };
    let outcome = client.revoke(broker).await?;
    if outcome != Revocation::Done {
        crate::counters::FAILED_REVOCATIONS.add(1);
    }
    if let (Revocation::Unanswered, Ok(place)) = (outcome, WAITING.try_acquire()) {
        let broker = broker.clone();
        detach(async move {
            let _place = place;
            for seconds in PAUSES {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                if !matches!(client.revoke(&broker).await, Ok(Revocation::Unanswered)) {
                    break;
                }
            }
        });
    }
    Ok(outcome)
}

impl Client {
    /// Revokes both tokens, since an issuer need not end an access token with its refresh token. The answer about the
    /// longer-lived one is the outcome: an issuer may refuse the other because it has just ended it.
    async fn revoke(&self, broker: &Broker) -> Result<Revocation> {
        let can_refresh = self.secret.open()?.can_refresh();
        let first = if can_refresh { Ask::RevokeRefreshToken } else { Ask::RevokeAccessToken };
        let outcome = match self.ask(broker, first, PATIENCE).await {
            Ok((status, answer)) if status.is_success() && answer.error.is_null() => Revocation::Done,
            Ok((status, _)) if !status.is_server_error() && status != StatusCode::TOO_MANY_REQUESTS => {
                Revocation::Refused
            }
            _ => return Ok(Revocation::Unanswered),
        };
        if can_refresh {
            drop(self.ask(broker, Ask::RevokeAccessToken, PATIENCE).await);
        }
        Ok(outcome)
    }
}
