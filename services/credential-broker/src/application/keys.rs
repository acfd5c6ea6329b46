//! An application's secret: that of its client, and the key from which PKCE verifiers are derived.

use aws_lc_rs::hmac;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use custody_proto::credential_broker::v1::{self as pb, SecretText, secret::Kind};
use custody_runtime::{Error, Reason, Result, call::token::Token, input::ids::TenantId};
use uuid::Uuid;
use zeroize::Zeroizing;

use super::Application;
use crate::{
    Broker,
    secret::{ApplicationKeys, Bundle, Client, Connection, Secret},
};

/// Makes an application's secret. It keeps the key of `old`, so that consents which are under way survive a rotation.
pub(super) fn seal(client_secret: Option<SecretText>, old: Option<&Secret>) -> Result<Secret> {
    let old = old.map(Secret::open).transpose()?.and_then(|bundle| bundle.application);
    let consent_key = old.map_or_else(|| Token::random("key").reveal().into(), |keys| keys.consent_key);
    Secret::seal(&Bundle { application: Some(ApplicationKeys { client_secret, consent_key }), ..Default::default() })
}

/// Returns an application's current secret, or `None` if the application is deleted or Vault has lost the secret.
pub async fn secret(broker: &Broker, tenant: TenantId, id: Uuid) -> Result<Option<Secret>> {
    let mut missing = None;
    // A rotation may destroy the secret between the two reads, and the row then names another.
    loop {
        let found = Application::find(&mut broker.db.begin(tenant).await?, id).await?;
        let Some(application) = found.filter(|application| Some(application.secret_id) != missing) else {
            return Ok(None);
        };
        match broker.secrets.get(&application.stored(tenant)).await {
            Err(error) if matches!(error.reason(), Reason::CredentialNeeded | Reason::CredentialReplaced) => {
                missing = Some(application.secret_id)
            }
            secret => return secret.map(Some),
        }
    }
}

impl Application {
    /// Returns the client of a new connection, which has no token yet. `keys` is the application's secret.
    pub(crate) fn client(&self, keys: Secret, resource: Option<&str>) -> Result<Client> {
        let client = pb::OAuth {
            token_url: self.token_url.clone(),
            client_id: self.client_id.clone(),
            secret_in_body: self.secret_in_body,
            resource: resource.unwrap_or_default().to_owned(),
            ..Default::default()
        };
        let connection = Connection {
            application_id: self.id.to_string(),
            revocation_url: self.revocation_url.clone().unwrap_or_default(),
        };
        let secret = pb::Secret { kind: Some(Kind::Oauth(client)), further_keys: Vec::new() };
        let secret = Secret::seal(&Bundle { secret, connection: Some(connection), ..Default::default() })?;
        Ok(Client { secret, application: Some(keys) })
    }
}

pub fn secret_lost() -> Error {
    let remedy = "the application is deleted, or Vault no longer has its secret; have an administrator rotate the \
                  secret, or register the application again";
    Error::new(Reason::ApplicationNeeded, remedy)
}

/// Returns a consent's PKCE verifier. It is derived from the state, so that any replica can finish the consent and no
/// store has it.
pub fn verifier(application: &Secret, state: &Token) -> Result<Zeroizing<String>> {
    let keys = application.open()?.application.ok_or_else(secret_lost)?;
    let key = hmac::Key::new(hmac::HMAC_SHA256, keys.consent_key.value.as_bytes());
    Ok(Zeroizing::new(BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(&key, &state.digest()))))
}
