//! Acts on a server's refusal of a call's token, or of a call that had none.

use custody_proto::credential_broker::v1::SecretKind;
use custody_runtime::{Reason, Result, call::deadline};
use http::{StatusCode, header};
use rmcp::transport::auth::WWWAuthenticateParams;

use super::Answer;
use crate::{Broker, connection::Connect, secret::InHand};

/// The most that the scopes of a challenge may take in an error.
const SCOPES_BYTES: usize = 1024;

impl Answer {
    /// Fails if the member must connect or enter a secret before another call can succeed. If the server refused an
    /// OAuth token, this returns the secret with a new one, which the caller's next try has too.
    pub async fn check_authorization(&self, broker: &Broker) -> Result<Option<InHand>> {
        if !matches!(self.response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Ok(None);
        }
        if let Some(connect) = &self.connect {
            let challenge = self.challenge()?;
            if challenge.is_insufficient_scope() || self.rejects_token && self.hand.is_none() {
                return Err(connect.lacking(&scopes(&challenge)));
            }
        }
        let Some(mut hand) = self.hand.clone().filter(|hand| self.rejects_token && hand.stored.is_some()) else {
            return Ok(None);
        };
        if hand.secret.kind()? != SecretKind::Oauth {
            return Ok(None);
        }
        match deadline::until(deadline::current(), hand.renew(broker)).await {
            Ok(()) => Ok(Some(hand)),
            Err(error) if matches!(error.reason(), Reason::CredentialNeeded | Reason::ApplicationNeeded) => {
                Err(Connect::explain(self.connect, error))
            }
            Err(_) => Ok(None),
        }
    }

    fn challenge(&self) -> Result<WWWAuthenticateParams> {
        let challenges = self.response.headers().get_all(header::WWW_AUTHENTICATE).iter();
        let challenges = Vec::from_iter(challenges.map(|value| value.as_bytes())).join(&b", "[..]);
        let challenges = super::needles(self.hand.as_ref())?.scrub(&challenges);
        Ok(WWWAuthenticateParams::parse(&String::from_utf8_lossy(&challenges), self.response.url()))
    }
}

/// Returns the scopes that a challenge asks for. They are a server's text, and an error shows them in a command. So
/// only those are kept that a shell takes as one plain word.
fn scopes(challenge: &WWWAuthenticateParams) -> Vec<String> {
    let is_plain = |scope: &&str| {
        scope.starts_with(|letter: char| letter.is_ascii_alphanumeric())
            && scope.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:/@+=,".contains(&byte))
    };
    let asked = challenge.scope.as_deref().filter(|scopes| scopes.len() <= SCOPES_BYTES);
    asked.unwrap_or_default().split_whitespace().filter(is_plain).map(String::from).collect()
}
