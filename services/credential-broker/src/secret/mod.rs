//! Secrets. Between uses a secret is kept in locked memory, which is never swapped out. The copies that one step of
//! work makes are wiped when that step ends.

mod bundle;
mod check;
mod dpop;
mod issuer;
mod keeper;
mod lease;
mod locked;
mod oauth;
mod removal;
mod renewal;
mod revocation;
mod vault;

use std::sync::Arc;

use custody_proto::credential_broker::v1::{self as pb, SecretText, secret::Kind};
use custody_runtime::{Error, Reason, Result};
use prost::Message;
use zeroize::Zeroizing;

pub use self::{
    bundle::{ApplicationKeys, Bundle, Connection},
    check::token as check_token,
    dpop::{Nonces, Prover},
    issuer::{Ask, Client, Code},
    keeper::{Keeper, Stored, lost},
    lease::{Lease, replaced},
    locked::Locked,
    oauth::{Refusal, Refused},
    removal::{Expiry, REMOVALS, Removal},
    renewal::InHand,
    revocation::{Revocation, revoke, revoke_stored},
    vault::{Settings as VaultSettings, Vault},
};

/// The shortest secret that is accepted. A shorter one would be found in every reply.
const LEAST_BYTES: usize = 4;
/// The end of every message that asks for a secret again.
pub const ENTER_AGAIN: &str = "; enter it again";

/// A secret in locked memory. It cannot be printed or serialized, and is wiped when its last clone is dropped.
#[derive(Clone)]
pub struct Secret(Arc<Locked>);

impl Secret {
    pub fn parse(secret: Option<pb::Secret>) -> Result<Self> {
        let secret = secret.unwrap_or_default();
        check::secret(&secret)?;
        let wants_key = matches!(&secret.kind, Some(Kind::Oauth(client)) if client.dpop);
        Self::seal(&Bundle { secret, dpop_key: wants_key.then(dpop::new_key).transpose()?, ..Default::default() })
    }

    pub fn seal(bundle: &Bundle) -> Result<Self> {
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

/// Returns a secret's text, or the empty string if it is not set.
pub fn text(secret: &Option<SecretText>) -> &str {
    secret.as_ref().map_or("", |secret| &secret.value)
}

pub fn damaged() -> Error {
    needed("the stored secret is damaged")
}

pub fn lapsed() -> Error {
    needed("the issuer has ended the credential's grant")
}

pub fn needed(cause: impl std::fmt::Display) -> Error {
    Error::new(Reason::CredentialNeeded, format!("{cause}{ENTER_AGAIN}"))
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
