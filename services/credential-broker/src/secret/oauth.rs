//! Gets tokens from an OAuth 2 token endpoint, and tells a refusal from an outage.

use std::fmt;

use chrono::{TimeDelta, Utc};
use custody_proto::{
    credential_broker::v1::{self as pb, secret::Kind},
    timestamp,
};
use custody_runtime::{Error, Result};
use http::StatusCode;
use serde_json::Value;
use zeroize::Zeroizing;

use super::{
    Secret, check,
    issuer::{self, Ask, Client},
    text,
};
use crate::Broker;

/// The lifetime of a token whose issuer gives none, if another can be had.
const ASSUMED_SECONDS: f64 = 900.0;
const LONGEST_SECONDS: f64 = 1e9;

/// What an issuer refused.
#[derive(Clone, Copy, PartialEq)]
pub enum Refused {
    /// The refresh token or the code. Asking with it again cannot help.
    Grant,
    Client,
    Other,
}

/// The error codes of the standards, Entra, GitHub and Slack that refuse a credential. They are the only text from an issuer
/// that may appear in our messages.
const REFUSALS: [(&str, Refused); 23] = [
    ("invalid_grant", Refused::Grant),
    ("bad_refresh_token", Refused::Grant),
    ("bad_verification_code", Refused::Grant),
    ("invalid_refresh_token", Refused::Grant),
    ("invalid_code", Refused::Grant),
    ("token_revoked", Refused::Grant),
    ("token_expired", Refused::Grant),
    ("invalid_auth", Refused::Grant),
    ("account_inactive", Refused::Grant),
    ("interaction_required", Refused::Grant),
    ("consent_required", Refused::Grant),
    ("login_required", Refused::Grant),
    ("invalid_client", Refused::Client),
    ("incorrect_client_credentials", Refused::Client),
    ("invalid_client_id", Refused::Client),
    ("bad_client_secret", Refused::Client),
    ("unauthorized_client", Refused::Client),
    ("access_denied", Refused::Other),
    ("invalid_scope", Refused::Other),
    ("invalid_target", Refused::Other),
    ("redirect_uri_mismatch", Refused::Other),
    ("unsupported_grant_type", Refused::Other),
    ("invalid_dpop_proof", Refused::Other),
];
/// The error codes that say to try later, whatever status they come with.
const OUTAGES: [&str; 5] = ["server_error", "temporarily_unavailable", "slow_down", "internal_error", "ratelimited"];

pub struct Refusal {
    pub of: Refused,
    word: String,
}

impl Refusal {
    /// Returns `None` unless the issuer itself says no. A firewall's 403 has no error code, and an issuer that sends
    /// errors with 200 sends its own faults that way too.
    fn new(status: StatusCode, error: &Value) -> Option<Self> {
        if status.is_server_error() || OUTAGES.iter().any(|word| error == word) {
            return None;
        }
        let (word, of) = match (REFUSALS.into_iter().find(|(word, _)| error == word), status.as_u16()) {
            (Some(known), _) => known,
            (None, 401) => (status.as_str(), Refused::Client),
            (None, 400) if !error.is_null() => (status.as_str(), Refused::Other),
            _ => return None,
        };
        Some(Self { of, word: word.to_owned() })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.of == Refused::Client { "client" } else { "grant" };
        write!(formatter, "the token endpoint refused the {what} ({})", self.word)
    }
}

impl Client {
    /// Asks for new tokens, and returns the secret with them. If the answer has a usable refresh token and no usable
    /// access token, the result has no access token. The new refresh token must be kept all the same, since the old one
    /// may be spent.
    pub async fn exchange(&self, broker: &Broker, ask: Ask<'_>) -> Result<Result<Secret, Refusal>> {
        let (status, answer) = self.ask(broker, ask, issuer::PATIENCE).await?;

        let mut bundle = self.secret.open()?;
        let is_connection = bundle.connection.is_some();
        let Some(Kind::Oauth(client)) = &mut bundle.secret.kind else {
            return Err(Error::internal("a secret changed its kind"));
        };
        let usable = |token: Option<Zeroizing<String>>| {
            token
                .filter(|token| status.is_success() && check::token("", token).is_ok())
                .map(|token| pb::SecretText::from(token.as_str()))
        };
        let is_bound = answer.token_type.as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("dpop"));
        let access = usable(answer.access_token);
        let rotated = usable(answer.refresh_token).filter(|_| is_connection || !text(&client.refresh_token).is_empty());
        if access.is_none() && rotated.is_none() {
            let outage = || issuer::unreachable(&format!("it answered {status} with no token"));
            return Refusal::new(status, &answer.error).map(Err).ok_or_else(outage);
        }
        client.refresh_token = rotated.or(client.refresh_token.take());
        let assumed = if is_connection && client.refresh_token.is_none() { LONGEST_SECONDS } else { ASSUMED_SECONDS };
        let stated = answer.expires_in.as_f64().or_else(|| answer.expires_in.as_str()?.parse().ok());
        // Issuers give 0 or -1 for a token that does not expire.
        let seconds = stated.filter(|seconds| *seconds > 0.0).unwrap_or(assumed).min(LONGEST_SECONDS);
        // The token counts as expired a little early, so that it does not expire on its way to a server.
        let lifetime = TimeDelta::milliseconds(((seconds - (seconds / 10.0).min(30.0)) * 1000.0) as i64);
        client.access_token = access.filter(|_| is_bound || !client.dpop);
        client.access_expire_time = Some(timestamp(Utc::now() + lifetime));
        Secret::seal(&bundle).map(Ok)
    }
}
