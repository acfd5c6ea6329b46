//! The only form in which text leaves for an embedding provider.

use custody_redact::without_markers;
use custody_runtime::input::redaction::{Provider, Redacted};

/// Text that has been redacted at the `provider` boundary, with the redaction markers then removed.
#[derive(Clone)]
pub struct Outgoing(String);

impl Outgoing {
    pub fn new(redacted: &Redacted<Provider>) -> Self {
        Self(without_markers(redacted.as_str()).into_owned())
    }

    /// Returns a fixed text that every provider accepts.
    pub fn trial() -> Self {
        Self("A trial.".to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Drops the second half of the text.
    pub fn halve(&mut self) {
        self.0.truncate(self.0.floor_char_boundary(self.0.len() / 2));
    }
}
