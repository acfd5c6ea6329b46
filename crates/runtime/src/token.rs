//! The secret of a claim. It prints as a placeholder, cannot be serialized, and is wiped on drop.

use custody_proto::journal::v1::ClaimToken;
use secrecy::{ExposeSecret, SecretString};

/// So that a scanner, and our own redaction, can tell one on sight.
const PREFIX: &str = "custody_claim_";

#[derive(Clone, Debug)]
pub struct Token(SecretString);

impl Token {
    pub fn random() -> Self {
        Self::shown(format!("{PREFIX}{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>()))
    }

    /// Only the journal can say whether it is one.
    pub(crate) fn shown(value: String) -> Self {
        Self(value.into())
    }

    /// All that is stored of it. The token is 256 random bits, so a fast hash is enough.
    pub fn digest(&self) -> [u8; 32] {
        blake3::hash(self.0.expose_secret().as_bytes()).into()
    }

    /// For the worker that has claimed, or for the journal.
    pub fn reveal(&self) -> ClaimToken {
        ClaimToken { value: self.0.expose_secret().to_owned() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_token_nor_its_message_prints_it() {
        let token = Token::random();
        assert!(token.reveal().value.starts_with(PREFIX));
        assert!(!format!("{token:?} {:?}", token.reveal()).contains(PREFIX));
    }
}
