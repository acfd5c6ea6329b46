//! A secret's parts. Vault stores their protobuf encoding, so the field tags must never change.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use custody_openapi::encode_component;
use custody_proto::credential_broker::v1::{self as pb, SecretText, secret::Kind};
use custody_runtime::Result;
use prost::Message;
use uuid::Uuid;
use zeroize::Zeroizing;

use super::{LEAST_BYTES, damaged, text};

/// API keys are at least this long, so a user name of this length may really be a key.
const KEY_BYTES: usize = 16;

/// A secret, decoded for one step of work.
#[derive(Message)]
pub struct Bundle {
    #[prost(message, required, tag = "1")]
    pub secret: pb::Secret,
    /// The private key for DPoP, as PKCS #8 in base64.
    #[prost(message, optional, tag = "2")]
    pub dpop_key: Option<SecretText>,
    /// Set if `secret` has the tokens of a connection.
    #[prost(message, optional, tag = "3")]
    pub connection: Option<Connection>,
    /// Set in the secret of an application, which has nothing else.
    #[prost(message, optional, tag = "4")]
    pub application: Option<ApplicationKeys>,
}

#[derive(Message)]
pub struct Connection {
    #[prost(string, tag = "1")]
    pub application_id: String,
    /// Empty if the issuer offers no revocation.
    #[prost(string, tag = "2")]
    pub revocation_url: String,
}

impl Connection {
    pub fn application(&self) -> Result<Uuid> {
        self.application_id.parse().map_err(|_| damaged())
    }
}

#[derive(Message)]
pub struct ApplicationKeys {
    #[prost(message, optional, tag = "1")]
    pub client_secret: Option<SecretText>,
    /// The key from which each consent's PKCE verifier is derived.
    #[prost(message, required, tag = "2")]
    pub consent_key: SecretText,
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
        let mut values = Vec::new();
        let mut add = |value: &str| values.push(Zeroizing::new(value.as_bytes().to_vec()));
        for token in self.token().into_iter().chain(self.secret.further_keys.iter().map(|key| text(&key.key))) {
            add(token);
            // A key may come with a prefix such as `Bot `, and be echoed without it.
            add(token.split_once(' ').unwrap_or_default().1);
            // The token is also sent escaped for a URL or for JSON, and a reply may echo those forms in base64.
            let in_url = Zeroizing::new(encode_component(token));
            let in_json = Zeroizing::new(serde_json::to_string(token).unwrap_or_default());
            for form in [&in_url, &in_json[1..in_json.len() - 1]].into_iter().filter(|form| *form != token) {
                add(form);
            }
        }
        match &self.secret.kind {
            Some(Kind::Basic(basic)) => {
                let username = text(&basic.username);
                let password = text(&basic.password);
                let pair = Zeroizing::new([username, ":", password].concat());
                for value in [&pair, password, &Zeroizing::new(BASE64_STANDARD_NO_PAD.encode(&pair))] {
                    add(value);
                }
                // Some APIs take the key as the user name, with no password or a fixed word.
                let is_key = username.len() >= KEY_BYTES && password.len() < KEY_BYTES && !username.contains('@');
                if is_key || password.len() < LEAST_BYTES {
                    add(username);
                }
            }
            Some(Kind::Oauth(client)) => {
                add(text(&client.client_secret));
                add(text(&client.refresh_token));
            }
            _ => {}
        }
        values.retain(|value| value.len() >= LEAST_BYTES);
        values
    }

    pub fn oauth(&self) -> Option<&pb::OAuth> {
        if let Some(Kind::Oauth(client)) = &self.secret.kind { Some(client) } else { None }
    }

    pub fn can_refresh(&self) -> bool {
        self.oauth().is_some_and(|client| !text(&client.refresh_token).is_empty())
    }
}
