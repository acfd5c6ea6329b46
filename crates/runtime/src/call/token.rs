//! A secret token, for a claim or for a call that is reserved at the broker. It prints as a placeholder, cannot be
//! serialized, and is wiped on drop.

use secrecy::{ExposeSecret, SecretString};

#[derive(Clone, Debug)]
pub struct Token(SecretString);

impl Token {
    /// Generates a token. Its prefix lets a secret scanner, and our own redaction, recognize it.
    pub fn random(kind: &str) -> Self {
        Self::shown(format!("custody_{kind}_{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>()))
    }

    /// Wraps a token that a caller presented. It is not verified: only its issuer can do that.
    pub fn shown(value: String) -> Self {
        Self(value.into())
    }

    /// Returns the hash that is stored in place of the token. The token is 256 random bits, so a fast hash is enough.
    pub fn digest(&self) -> [u8; 32] {
        blake3::hash(self.0.expose_secret().as_bytes()).into()
    }

    /// Returns the secret itself, which may be sent only to the token's holder or its issuer.
    pub fn reveal(&self) -> String {
        self.0.expose_secret().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_token_nor_its_message_prints_it() {
        let token = Token::random("claim");
        let message = custody_proto::journal::v1::ClaimToken { value: token.reveal() };
        assert!(message.value.starts_with("custody_claim_"));
        assert!(!format!("{token:?} {message:?}").contains("custody_claim_"));
    }
}
