//! Secrets. Between uses a secret is kept in locked memory, which is never swapped out. The copies that one step of
//! work makes are wiped when that step ends.

mod check;
mod dpop;
mod keeper;
mod locked;
mod oauth;
mod removal;
mod renewal;
mod vault;

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use custody_openapi::encode_component;
use custody_proto::credential_broker::v1::{self as pb, SecretText, secret::Kind};
use custody_runtime::{Error, Reason, Result};
use prost::Message;
use zeroize::Zeroizing;

pub use self::{
    dpop::{Nonces, Prover},
    keeper::{Keeper, Stored, lost},
    locked::Locked,
    removal::{Expiry, REMOVALS, Removal},
    renewal::{InHand, replaced},
    vault::{Settings as VaultSettings, Vault},
};

/// The shortest secret that is accepted. A shorter one would be found in every reply.
const LEAST_BYTES: usize = 4;
/// API keys are at least this long, so a user name of this length may really be a key.
const KEY_BYTES: usize = 16;

/// A secret in locked memory. It cannot be printed or serialized, and is wiped when its last clone is dropped.
#[derive(Clone)]
pub struct Secret(Arc<Locked>);

/// A secret, decoded for one step of work. Vault stores this protobuf encoding, so the field tags must never change.
#[derive(Message)]
pub struct Bundle {
    #[prost(message, required, tag = "1")]
    pub secret: pb::Secret,
    /// The private key for DPoP, as PKCS #8 in base64.
    #[prost(message, optional, tag = "2")]
    pub dpop_key: Option<SecretText>,
}

impl Secret {
    pub fn parse(secret: Option<pb::Secret>) -> Result<Self> {
        let secret = secret.unwrap_or_default();
        check::secret(&secret)?;
        let wants_key = matches!(&secret.kind, Some(Kind::Oauth(client)) if client.dpop);
        Self::seal(&Bundle { secret, dpop_key: wants_key.then(dpop::new_key).transpose()? })
    }

    fn seal(bundle: &Bundle) -> Result<Self> {
        let mut locked = Locked::zeroed(bundle.encoded_len())?;
        bundle.encode(&mut locked.as_mut()).map_err(|_| Error::internal("a secret outgrew its length"))?;
        Ok(Self(Arc::new(locked)))
    }

    pub fn open(&self) -> Result<Bundle> {
        Bundle::decode(&**self.0).map_err(|_| damaged())
    }

    pub fn kind(&self) -> Result<pb::SecretKind> {
        Ok(match self.open()?.secret.kind {
            None => pb::SecretKind::Unspecified,
            Some(Kind::Bearer(_)) => pb::SecretKind::Bearer,
            Some(Kind::Basic(_)) => pb::SecretKind::Basic,
            Some(Kind::ApiKey(_)) => pb::SecretKind::ApiKey,
            Some(Kind::Oauth(_)) => pb::SecretKind::Oauth,
            Some(Kind::ClientCertificate(_)) => pb::SecretKind::ClientCertificate,
        })
    }
}

impl Bundle {
    /// Returns the secret's token. It is also used for any parameter of the operation that asks for the same credential
    /// as the security scheme.
    pub fn token(&self) -> Option<&str> {
        match self.secret.kind.as_ref()? {
            Kind::Bearer(token) => Some(&token.value),
            Kind::ApiKey(key) => Some(text(&key.key)),
            Kind::Oauth(client) => Some(text(&client.access_token)),
            Kind::Basic(_) | Kind::ClientCertificate(_) => None,
        }
    }

    /// Returns every value that must be kept out of a reply.
    pub fn values(&self) -> Vec<Zeroizing<Vec<u8>>> {
        let token = self.token().unwrap_or_default();
        // A key may come with a prefix such as `Bot `, and be echoed without it.
        let mut values = vec![vec![token], vec![token.split_once(' ').unwrap_or_default().1]];
        // The token is also sent escaped for a URL or for JSON, and a reply may echo those forms in base64.
        let in_url = Zeroizing::new(encode_component(token));
        let mut in_header = Zeroizing::new(String::new());
        let in_json = Zeroizing::new(serde_json::to_string(token).unwrap_or_default());
        values.extend(
            [&in_url, &in_json[1..in_json.len() - 1]].into_iter().filter(|form| *form != token).map(|form| vec![form]),
        );
        match &self.secret.kind {
            Some(Kind::Basic(basic)) => {
                let username = text(&basic.username);
                let password = text(&basic.password);
                BASE64_STANDARD_NO_PAD
                    .encode_string(Zeroizing::new([username, ":", password].concat()), &mut in_header);
                values.extend([vec![username, ":", password], vec![password], vec![&in_header]]);
                // Some APIs take the key as the user name, with no password or a fixed word.
                let is_key = username.len() >= KEY_BYTES && password.len() < KEY_BYTES && !username.contains('@');
                values.extend((is_key || password.len() < LEAST_BYTES).then(|| vec![username]));
            }
            Some(Kind::Oauth(client)) => {
                values.extend([vec![text(&client.client_secret)], vec![text(&client.refresh_token)]])
            }
            _ => {}
        }
        let values = values.into_iter().map(|parts| Zeroizing::new(parts.concat().into_bytes()));
        values.filter(|value| value.len() >= LEAST_BYTES).collect()
    }

    fn oauth(&self) -> Option<&pb::OAuth> {
        if let Some(Kind::Oauth(client)) = &self.secret.kind { Some(client) } else { None }
    }
}

/// Returns a secret's text, or the empty string if it is not set.
pub fn text(secret: &Option<SecretText>) -> &str {
    secret.as_ref().map_or("", |secret| &secret.value)
}

pub fn damaged() -> Error {
    needed("the stored secret is damaged")
}

pub fn needed(cause: &str) -> Error {
    Error::new(Reason::CredentialNeeded, format!("{cause}; enter it again"))
}

/// Makes a header's value, whose bytes are wiped once the HTTP client has let go of them.
pub fn header_value(parts: &[&[u8]]) -> Result<http::HeaderValue> {
    let value = http::HeaderValue::from_maybe_shared(bytes::Bytes::from_owner(Zeroizing::new(parts.concat())));
    let mut value =
        value.map_err(|_| Error::invalid("a header's value", "must hold no line break or control character"))?;
    value.set_sensitive(true);
    Ok(value)
}

/// Makes the value of an `Authorization` header for HTTP Basic.
pub fn basic(username: &str, password: &str) -> Result<http::HeaderValue> {
    use base64::{Engine, prelude::BASE64_STANDARD};
    let pair = Zeroizing::new([username, ":", password].concat());
    header_value(&[b"Basic ", Zeroizing::new(BASE64_STANDARD.encode(&*pair)).as_bytes()])
}
