//! Asks an OAuth 2 token endpoint for an access token.

use std::time::Duration;

use bytes::Bytes;
use chrono::{TimeDelta, Utc};
use custody_openapi::encode_component;
use custody_proto::{
    credential_broker::v1::{self as pb, secret::Kind},
    timestamp,
};
use custody_runtime::{Error, Reason, Result};
use http::{HeaderValue, Method, StatusCode, header};
use reqwest::Request;
use serde::Deserialize;
use serde_json::Value;
use url::Url;
use zeroize::Zeroizing;

use super::{Prover, Secret, basic, check, needed, text};
use crate::{Broker, egress};

pub const PATIENCE: Duration = Duration::from_secs(20);
const ANSWER_BYTES: usize = 64 << 10;
/// The lifetime of a token whose issuer gives none.
const ASSUMED_SECONDS: f64 = 900.0;
/// These error codes are the only text from an issuer that may appear in our messages.
const REFUSALS: [&str; 6] = [
    "invalid_grant",
    "invalid_client",
    "invalid_scope",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_dpop_proof",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Answer {
    access_token: Option<Zeroizing<String>>,
    refresh_token: Option<Zeroizing<String>>,
    token_type: Value,
    /// Some issuers give the number as text.
    expires_in: Value,
    error: Value,
}

/// Asks for new tokens, and returns the secret with them. If the answer has a usable refresh token and no usable access
/// token, the result has no access token. The new refresh token must be kept all the same, since the old one may be
/// spent.
pub async fn exchange(broker: &Broker, secret: &Secret) -> Result<Secret> {
    let asked = tokio::time::timeout(PATIENCE, ask(broker, secret)).await;
    let (status, answer) = asked.unwrap_or_else(|_| Err(unreachable("it did not answer in time")))?;

    let mut bundle = secret.open()?;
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
    let rotated = usable(answer.refresh_token).filter(|_| !text(&client.refresh_token).is_empty());
    if access.is_none() && rotated.is_none() {
        let refused = matches!(status.as_u16(), 400 | 401 | 403) || status.is_success() && !answer.error.is_null();
        let word = REFUSALS.into_iter().find(|word| answer.error == *word).unwrap_or(status.as_str());
        return Err(if refused {
            needed(&format!("the token endpoint refused the credential ({word})"))
        } else {
            unreachable(&format!("it answered {status} with no token"))
        });
    }
    let stated = answer.expires_in.as_f64().or_else(|| answer.expires_in.as_str()?.parse().ok());
    let seconds = stated.filter(|seconds| seconds.is_finite()).unwrap_or(ASSUMED_SECONDS).clamp(0.0, 1e9);
    // The token counts as expired a little early, so that it does not expire on its way to a server.
    let lifetime = TimeDelta::milliseconds(((seconds - (seconds / 10.0).min(30.0)) * 1000.0) as i64);
    client.access_token = access.filter(|_| is_bound || !client.dpop);
    client.access_expire_time = Some(timestamp(Utc::now() + lifetime));
    client.refresh_token = rotated.or(client.refresh_token.take());
    Secret::seal(&bundle)
}

async fn ask(broker: &Broker, secret: &Secret) -> Result<(StatusCode, Answer)> {
    let mut may_repeat = true;
    loop {
        let (mut request, prover) = request(secret)?;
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
        let answer: Answer = serde_json::from_slice(&Zeroizing::new(body.unwrap_or_default())).unwrap_or_default();
        if answer.error != "use_dpop_nonce" || !std::mem::take(&mut may_repeat) {
            return Ok((status, answer));
        }
    }
}

fn request(secret: &Secret) -> Result<(Request, Option<Prover>)> {
    let bundle = secret.open()?;
    let client = bundle.oauth().ok_or_else(|| Error::internal("a secret changed its kind"))?;
    let url = Url::parse(&client.token_url).map_err(|_| super::damaged())?;
    let client_secret = text(&client.client_secret);
    let refresh_token = text(&client.refresh_token);
    let scope = client.scopes.join(" ");
    let encoded = |value| Zeroizing::new(encode_component(value));

    let mut request = Request::new(Method::POST, url.clone());
    let mut fields = match refresh_token {
        "" => vec![("grant_type=", "client_credentials"), ("&audience=", &client.audience)],
        _ => vec![("grant_type=", "refresh_token"), ("&refresh_token=", refresh_token)],
    };
    fields.push(("&scope=", &scope));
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

fn unreachable(cause: &str) -> Error {
    Error::new(
        Reason::DestinationUnreachable,
        format!("the token endpoint gave no token, so the call was not sent: {cause}"),
    )
}
