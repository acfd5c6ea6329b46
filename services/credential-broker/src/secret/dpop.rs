//! DPoP (RFC 9449): each request proves that it comes from the holder of a key, which never leaves the broker.

use std::time::Duration;

use aws_lc_rs::{
    digest::{SHA256, digest},
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use custody_proto::credential_broker::v1::SecretText;
use custody_runtime::{Error, Result};
use moka::future::Cache;
use reqwest::{Request, Response};
use serde_json::json;
use url::{Position, Url};
use uuid::Uuid;
use zeroize::Zeroizing;

use super::{Bundle, header_value};
use crate::egress::address;

const NONCE_BYTES: usize = 1024;

pub fn new_key() -> Result<SecretText> {
    let key = EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new())
        .map_err(|_| Error::internal("no key can be made"))?;
    Ok(BASE64.encode(key).into())
}

/// The latest nonce that each origin gave for each public key.
pub struct Nonces(Cache<(Vec<u8>, String), String>);

impl Default for Nonces {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(10_000).time_to_live(Duration::from_secs(3600)).build())
    }
}

/// Signs a proof for each request to one URL.
pub struct Prover {
    key: EcdsaKeyPair,
    url: Url,
    /// The hash of the access token that goes with the requests.
    token_hash: Option<String>,
}

impl Prover {
    /// Returns `None` if the secret has no DPoP key.
    pub fn new(bundle: &Bundle, url: &Url, token: Option<&str>) -> Result<Option<Self>> {
        let Some(encoded) = &bundle.dpop_key else { return Ok(None) };
        let document = BASE64.decode(&encoded.value).map(Zeroizing::new).unwrap_or_default();
        let key = EcdsaKeyPair::from_pkcs8(&ES256, &document).map_err(|_| super::damaged())?;
        let token_hash = token.map(|token| BASE64.encode(digest(&SHA256, token.as_bytes())));
        Ok(Some(Self { key, url: url.clone(), token_hash }))
    }

    pub async fn prove(&self, nonces: &Nonces, request: &mut Request) -> Result<()> {
        // An uncompressed point: a tag, and then x and y.
        let (x, y) = self.key.public_key().as_ref()[1..].split_at(32);
        let jwk = json!({ "kty": "EC", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y) });
        let mut claims = json!({
            "jti": Uuid::new_v4(),
            "htm": request.method().as_str(),
            "htu": self.url[..Position::AfterPath],
            "iat": chrono::Utc::now().timestamp(),
        });
        for (name, value) in [("ath", self.token_hash.clone()), ("nonce", nonces.0.get(&self.nonce_key()).await)] {
            if let Some(value) = value {
                claims[name] = value.into();
            }
        }
        let header = json!({ "typ": "dpop+jwt", "alg": "ES256", "jwk": jwk });
        let signed = [header, claims].map(|part| BASE64.encode(part.to_string())).join(".");
        let signature = self
            .key
            .sign(&SystemRandom::new(), signed.as_bytes())
            .map_err(|_| Error::internal("a proof cannot be signed"))?;
        request
            .headers_mut()
            .insert("dpop", header_value(&[signed.as_bytes(), b".", BASE64.encode(signature).as_bytes()])?);
        Ok(())
    }

    /// Keeps the nonce that the response gives, if it gives one.
    pub async fn learn(&self, nonces: &Nonces, response: &Response) {
        let nonce = response.headers().get("dpop-nonce").and_then(|value| value.to_str().ok());
        if let Some(nonce) = nonce.filter(|nonce| nonce.len() <= NONCE_BYTES) {
            nonces.0.insert(self.nonce_key(), nonce.to_owned()).await;
        }
    }

    /// Returns the key under which nonces are cached. A token endpoint's nonces are kept apart from an API's, even at
    /// the same origin.
    fn nonce_key(&self) -> (Vec<u8>, String) {
        let server = if self.token_hash.is_some() { address::origin_of(&self.url) } else { self.url.to_string() };
        (self.key.public_key().as_ref().to_vec(), server)
    }
}
