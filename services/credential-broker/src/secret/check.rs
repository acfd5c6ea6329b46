//! Refuses a secret that could not be sent in a request, or could not be removed from replies. No error message quotes
//! the secret.

use custody_openapi::headers;
use custody_proto::credential_broker::v1::{self as pb, KeyPlace, secret::Kind};
use custody_runtime::{Error, Result};
use prost::Message;

use super::{LEAST_BYTES, text};
use crate::egress::{self, address};

const SECRET_BYTES: usize = 32 << 10;
const FURTHER_KEYS: usize = 4;
const TOKEN_BYTES: usize = 8 << 10;

pub fn secret(secret: &pb::Secret) -> Result<()> {
    if secret.encoded_len() > SECRET_BYTES {
        return Err(Error::invalid("secret", "must be at most 32 KiB"));
    }
    if secret.further_keys.len() > FURTHER_KEYS || secret.further_keys.iter().any(|key| key.name.is_empty()) {
        let problem = format!("must be at most {FURTHER_KEYS}, each with its place and name");
        return Err(Error::invalid("secret.further_keys", problem));
    }
    secret.further_keys.iter().try_for_each(|key| api_key("secret.further_keys", key))?;
    match secret.kind.as_ref().ok_or_else(|| Error::invalid("secret", "is required"))? {
        Kind::Bearer(bearer) => token("secret.bearer", &bearer.value),
        Kind::Basic(given) => basic(text(&given.username), text(&given.password)),
        Kind::ApiKey(key) => api_key("secret.api_key", key),
        Kind::Oauth(client) => oauth(client),
        Kind::ClientCertificate(pair) => {
            egress::identity(pair.chain.as_bytes(), text(&pair.key).as_bytes()).map(drop).ok_or_else(|| {
                Error::invalid(
                    "secret.client_certificate",
                    "must be a PEM chain, and the unencrypted PEM key of its first certificate",
                )
            })
        }
    }
}

pub fn token(field: &str, value: &str) -> Result<()> {
    // A server would trim the spaces, and might then echo the trimmed value, which would not be recognized as the
    // secret.
    if value.trim() != value {
        return Err(Error::invalid(field, "must have no space or line break at either end"));
    }
    phrase(field, value, LEAST_BYTES)
}

fn phrase(field: &str, value: &str, least: usize) -> Result<()> {
    if (least..=TOKEN_BYTES).contains(&value.len()) && !value.contains(char::is_control) {
        return Ok(());
    }
    Err(Error::invalid(field, format!("must be {least} bytes to 8 KiB, with no control character")))
}

fn basic(username: &str, password: &str) -> Result<()> {
    if username.contains(':') {
        return Err(Error::invalid("secret.basic.username", "must have no colon"));
    }
    phrase("secret.basic.username", username, if password.len() < LEAST_BYTES { LEAST_BYTES } else { 0 })?;
    phrase("secret.basic.password", password, 0)
}

fn api_key(field: &str, key: &pb::ApiKey) -> Result<()> {
    token(&format!("{field}.key"), text(&key.key))?;
    let is_word = http::HeaderName::try_from(&key.name).is_ok();
    let fits = match KeyPlace::try_from(key.place) {
        Ok(KeyPlace::Unspecified) => key.name.is_empty(),
        Ok(KeyPlace::Header) => {
            key.name.eq_ignore_ascii_case("authorization")
                || is_word && !headers::is_the_brokers(&key.name) && !headers::is_forbidden(&key.name)
        }
        Ok(KeyPlace::Query) => !key.name.is_empty(),
        Ok(KeyPlace::Cookie) => is_word,
        Err(_) => false,
    };
    let problem =
        "must name a header, query parameter or cookie that a key can go in, and be given together with `place`";
    if fits { Ok(()) } else { Err(Error::invalid(format!("{field}.name"), problem)) }
}

fn oauth(client: &pb::OAuth) -> Result<()> {
    address::url("secret.oauth.token_url", &client.token_url)?;
    phrase("secret.oauth.client_id", &client.client_id, 1)?;
    let values = [
        ("client_secret", &client.client_secret),
        ("refresh_token", &client.refresh_token),
        ("access_token", &client.access_token),
    ];
    for (field, value) in values.into_iter().filter(|(_, value)| !text(value).is_empty()) {
        token(&format!("secret.oauth.{field}"), text(value))?;
    }
    if text(&client.client_secret).is_empty() && text(&client.refresh_token).is_empty() {
        return Err(Error::invalid("secret.oauth", "must have a client secret or a refresh token"));
    }
    let has_token = !text(&client.access_token).is_empty();
    if has_token != client.access_expire_time.is_some() || has_token && client.dpop {
        return Err(Error::invalid(
            "secret.oauth.access_token",
            "must come with access_expire_time, and not with dpop",
        ));
    }
    Ok(())
}
