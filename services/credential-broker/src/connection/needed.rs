//! The errors that tell a caller how to connect.

use custody_runtime::{Error, Reason, call::caller::Principal};
use uuid::Uuid;

use crate::secret;

/// How the member of a call would connect.
#[derive(Clone, Copy)]
pub struct Connect {
    source: Uuid,
    /// The connection that the call uses, if it has one.
    credential: Option<Uuid>,
    is_claim: bool,
}

impl Connect {
    pub fn new(principal: &Principal, source: Uuid, credential: Option<Uuid>) -> Self {
        Self { source, credential, is_claim: matches!(principal, Principal::Claim(_)) }
    }

    /// Returns the error for a call that has no connection, or whose connection lacks `scopes`.
    pub fn lacking(&self, scopes: &[String]) -> Error {
        let cause = match self.credential {
            None => "the source needs the member's account",
            Some(_) => "the member's connection lacks a scope",
        };
        self.error(Reason::ConnectionNeeded, cause, scopes)
    }

    /// Rewords a request to enter a secret again, which a member cannot do for a connection.
    pub fn explain(connect: Option<Self>, error: Error) -> Error {
        let message = error.to_string();
        match (connect.filter(|it| it.credential.is_some()), message.strip_suffix(secret::ENTER_AGAIN)) {
            (Some(connect), Some(cause)) => connect.error(Reason::CredentialNeeded, cause, &[]),
            _ => error,
        }
    }

    fn error(&self, reason: Reason, cause: &str, scopes: &[String]) -> Error {
        let source = self.source;
        let options = String::from_iter(scopes.iter().map(|scope| format!(" --scope {scope}")));
        let grant =
            if self.is_claim && self.credential.is_none() { ", and name it in the next run's grant" } else { "" };
        let how = format!("connect with StartConnection or `custody credential connect {source}{options}`{grant}");
        let mut error = Error::new(reason, format!("{cause}; {how}")).with("source_id", source);
        if let Some(credential) = self.credential {
            error = error.with("credential_id", credential.urn());
        }
        if scopes.is_empty() { error } else { error.with("scopes", scopes.join(" ")) }
    }
}
