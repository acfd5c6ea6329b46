//! Sends a form to an OAuth issuer as its client, and reads the answer.

use std::time::Duration;

use bytes::Bytes;
use custody_openapi::encode_component;
use custody_runtime::{Error, Reason, Result};
use http::{HeaderValue, Method, StatusCode, header};
use reqwest::Request;
use serde::Deserialize;
use serde_json::Value;
use url::Url;
use zeroize::Zeroizing;

use super::{Prover, Secret, basic, text};
use crate::{Broker, egress};

pub const PATIENCE: Duration = Duration::from_secs(20);
const ANSWER_BYTES: usize = 64 << 10;

/// An OAuth client, with any tokens that it has.
#[derive(Clone)]
pub struct Client {
    pub secret: Secret,
    /// For a connection, the secret of its application. That has the client's secret, so that it is rotated in one
    /// place.
    pub application: Option<Secret>,
}

/// What a member's consent gave, and the proof that this broker asked for it.
pub struct Code {
    pub code: Zeroizing<String>,
    pub verifier: Zeroizing<String>,
    pub redirect_uri: String,
}

#[derive(Clone, Copy)]
pub enum Ask<'a> {
    /// For tokens, by the refresh token or else by the client's own credentials.
    Renewal,
    Code(&'a Code),
    RevokeRefreshToken,
    RevokeAccessToken,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    pub access_token: Option<Zeroizing<String>>,
    pub refresh_token: Option<Zeroizing<String>>,
    pub token_type: Value,
    /// Some issuers give the number as text.
    pub expires_in: Value,
    pub error: Value,
}

impl Client {
    pub(super) async fn ask(&self, broker: &Broker, ask: Ask<'_>, patience: Duration) -> Result<(StatusCode, Answer)> {
        let asked = tokio::time::timeout(patience, self.send(broker, ask)).await;
        asked.unwrap_or_else(|_| Err(unreachable("it did not answer in time")))
    }

    async fn send(&self, broker: &Broker, ask: Ask<'_>) -> Result<(StatusCode, Answer)> {
        let mut may_repeat = true;
        loop {
            let (mut request, prover) = self.request(ask)?;
            let way = broker.egress.current().way(request.url(), false).map_err(at_the_issuer)?;
            if let Some(prover) = &prover {
                prover.prove(&broker.nonces, &mut request).await?;
            }
            let response = way.send(request, PATIENCE).await.map_err(at_the_issuer)?;
            if let Some(prover) = &prover {
                prover.learn(&broker.nonces, &response).await;
            }
            let status = response.status();
            let body = egress::whole(response, ANSWER_BYTES).await.map_err(at_the_issuer)?;
            let body = Zeroizing::new(body.unwrap_or_default());
            // Some issuers answer with a form, whatever they were asked for.
            let answer: Answer =
                serde_json::from_slice(&body).or_else(|_| serde_urlencoded::from_bytes(&body)).unwrap_or_default();
            if answer.error != "use_dpop_nonce" || !std::mem::take(&mut may_repeat) {
                return Ok((status, answer));
            }
        }
    }

    fn request(&self, ask: Ask<'_>) -> Result<(Request, Option<Prover>)> {
        let bundle = self.secret.open()?;
        let client = bundle.oauth().ok_or_else(|| Error::internal("a secret changed its kind"))?;
        let keys = self.application.as_ref().map(Secret::open).transpose()?.and_then(|bundle| bundle.application);
        let client_secret = text(keys.as_ref().map_or(&client.client_secret, |keys| &keys.client_secret));
        let refresh_token = text(&client.refresh_token);
        let scope = client.scopes.join(" ");

        let mut fields = match ask {
            Ask::Renewal if refresh_token.is_empty() => {
                vec![("grant_type=", "client_credentials"), ("&audience=", &client.audience)]
            }
            Ask::Renewal => vec![("grant_type=", "refresh_token"), ("&refresh_token=", refresh_token)],
            Ask::Code(code) => vec![
                ("grant_type=", "authorization_code"),
                ("&code=", code.code.as_str()),
                ("&code_verifier=", code.verifier.as_str()),
                ("&redirect_uri=", &code.redirect_uri),
            ],
            Ask::RevokeRefreshToken => vec![("token=", refresh_token), ("&token_type_hint=", "refresh_token")],
            Ask::RevokeAccessToken => {
                vec![("token=", text(&client.access_token)), ("&token_type_hint=", "access_token")]
            }
        };
        let url = match (ask, &bundle.connection) {
            (Ask::RevokeRefreshToken | Ask::RevokeAccessToken, Some(connection)) => &connection.revocation_url,
            _ => {
                fields.extend([("&scope=", &*scope), ("&resource=", &client.resource)]);
                &client.token_url
            }
        };
        let url = Url::parse(url).map_err(|_| super::damaged())?;
        let encoded = |value| Zeroizing::new(encode_component(value));
        let mut request = Request::new(Method::POST, url.clone());
        if client.secret_in_body || client_secret.is_empty() {
            fields.extend([("&client_id=", &*client.client_id), ("&client_secret=", client_secret)]);
        } else {
            request
                .headers_mut()
                .insert(header::AUTHORIZATION, basic(&encoded(&client.client_id), &encoded(client_secret))?);
        }
        let fields = Vec::from_iter(
            fields.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name, encoded(value))),
        );
        let form = Vec::from_iter(fields.iter().flat_map(|(name, value)| [*name, value.as_str()])).concat();
        *request.body_mut() = Some(Bytes::from_owner(Zeroizing::new(form)).into());
        request.headers_mut().extend([
            (header::CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded")),
            (header::ACCEPT, HeaderValue::from_static("application/json")),
        ]);
        Ok((request, Prover::new(&bundle, &url, None)?))
    }
}

/// Rewords an error from the token endpoint. Whatever became of that request, the call that needed the token was not
/// sent.
fn at_the_issuer(error: Error) -> Error {
    match error.reason() {
        Reason::EgressRefused => {
            Error::new(Reason::EgressRefused, format!("the token endpoint may not be called: {error}"))
        }
        _ => unreachable(&error.to_string()),
    }
}

pub(super) fn unreachable(cause: &str) -> Error {
    Error::new(
        Reason::DestinationUnreachable,
        format!("the token endpoint gave no token, so nothing else was sent: {cause}"),
    )
}
